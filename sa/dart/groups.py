"""Isolate groups, and reading one while its collector may move objects.

The collector counts each collection before it moves anything, and again when it is done. A read is
believed only if those counts show that nothing it touched can have moved.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from sa.dart.heap import Heap
from sa.dart.records import Group, GroupSource, HeapStatistics
from sa.errors import Damaged, incomplete
from sa.schema import json_form
from sa.target.steady import until_steady, while_paused
from sa.types import Image

T = TypeVar("T")

_MAX_GROUPS = 1 << 16
_SCAVENGE = 0
_TRIES_WITHOUT_PAUSE = 2
_PATIENCE_SECONDS = 10
_VM_OWN_GROUP = "vm-isolate"  # holds the VM's shared objects, and runs no Dart code


@json_form(address=None)
class IsolateGroup(NamedTuple):
    """Isolates that share a heap, and with it their functions, code and counters."""

    number: int  # from 1, in order of creation among those that live
    name: str  # the URI of its script
    is_system: bool  # the VM's compiler or service, not the program
    address: int


class DartCollections(NamedTuple):
    """How many have ended, and which kind is under way."""

    scavenges: int
    old: int
    in_scavenge: bool
    in_old: bool


def all_groups(vm: Image) -> list[Group]:
    """The list is circular, and its link is the first word of each group."""
    head = vm.static("IsolateGroup::groups_")
    addresses: dict[int, None] = {}
    at = vm.target.word(head)
    while at != head:
        if at in addresses or len(addresses) == _MAX_GROUPS:
            raise Damaged(f"the list of isolate groups loops, or is longer than {_MAX_GROUPS}")
        addresses[at] = None
        at = vm.target.word(at)
    return [Group(vm, address) for address in addresses]


def isolate_groups(vm: Image) -> list[IsolateGroup]:
    read = partial(_describe_groups, vm)  # a group may end under the walk
    return until_steady(
        vm.target, read, attempts=1, otherwise=lambda: while_paused(vm.target, read)
    )


def collections(group: Group) -> DartCollections:
    # The counts of ended collections are read last. Then a collection that was under way before
    # this call is either counted there, or was under way throughout the first reading.
    first, last = HeapStatistics(group.vm, group.heap), HeapStatistics(group.vm, group.heap)
    begun, is_scavenge = first.begun, first.last_type == _SCAVENGE
    under_way = begun - last.scavenges - last.old_collections
    if under_way > 1 or min(last.scavenges, last.old_collections) < 0:
        raise Damaged("the counts of collections contradict each other")
    busy = under_way == 1
    return DartCollections(
        last.scavenges, last.old_collections, busy and is_scavenge, busy and not is_scavenge
    )


def read_steadily(vm: Image, group: IsolateGroup, read: Callable[[Heap], list[T]]) -> list[T]:
    """What `read` gives on an attempt that no collection disturbed; nothing if the group ends."""

    def read_paused() -> tuple[list[T], int]:
        with between_collections(vm, group):
            return _attempt(vm, group, read)

    try:
        found, lost = until_steady(
            vm.target,
            lambda: _attempt(vm, group, read),
            lambda attempt: not attempt[1],  # else an object may have been caught half made
            attempts=_TRIES_WITHOUT_PAUSE,
        )
    except Damaged:
        if not vm.target.is_live:
            raise
        found, lost = until_steady(vm.target, read_paused, attempts=1)
    if lost:
        incomplete(f"{lost} objects of isolate group {group.name} are unreadable or damaged")
    return found


@contextmanager
def between_collections(
    vm: Image, group: IsolateGroup | None = None, *, patient: bool = False
) -> Iterator[None]:
    """Pause a live VM at a moment when this group, or every group, is not collecting."""

    def is_collecting() -> bool:
        wanted = (each for each in all_groups(vm) if not group or each.address == group.address)
        states = (collections(each) for each in wanted if each.heap)
        return vm.target.is_live and any(state.in_scavenge or state.in_old for state in states)

    def seems_quiet() -> bool:
        try:
            return not is_collecting()
        except Damaged:  # seen while it ran; the pause will tell
            return True

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if seems_quiet():
            with vm.target.paused(patient=patient):
                if not is_collecting():
                    yield
                    return
        time.sleep(0.001)
    raise Damaged(
        f"{vm.target.name} has been collecting garbage for {_PATIENCE_SECONDS} seconds",
        "Try again; if the process is stopped, let it run on first.",
    )


def _attempt(
    vm: Image, group: IsolateGroup, read: Callable[[Heap], list[T]]
) -> tuple[list[T], int]:
    if not _is_alive(vm, group):
        return [], 0
    heap = Heap(vm, Group(vm, group.address))
    before = collections(heap.group)
    if before.in_old:
        raise _moving(group)
    found = read(heap)
    after = collections(heap.group)
    # A scavenge moves young objects only, and the JIT's objects are nearly always old.
    young_moved = after.in_scavenge or after.scavenges != before.scavenges
    if after.in_old or after.old != before.old or (young_moved and heap.met_young):
        raise _moving(group)
    return (found, heap.lost) if _is_alive(vm, group) else ([], 0)


def _moving(group: IsolateGroup) -> Damaged:
    return Damaged(
        f"the collector was moving the objects of isolate group {group.name}",
        "Take another core, or read the running process.",
    )


def _is_alive(vm: Image, group: IsolateGroup) -> bool:
    return any(
        each.address == group.address and each.name == group.name for each in _describe_groups(vm)
    )


def _describe_groups(vm: Image) -> list[IsolateGroup]:
    found: list[IsolateGroup] = []
    for group in all_groups(vm):
        uri = vm.target.word(group.source)  # the first member of the source
        name = vm.target.c_string(uri) if uri else _VM_OWN_GROUP
        if name != _VM_OWN_GROUP and group.heap and group.object_store:
            is_system = bool(GroupSource(vm, group.source).is_system)
            found.append(IsolateGroup(len(found) + 1, name, is_system, group.address))
    return found
