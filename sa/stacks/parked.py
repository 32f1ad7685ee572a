"""The virtual threads that no platform thread carries. There may be too many to pause for."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sa.errors import Damaged, Unreadable
from sa.hotspot.vm import HotSpot
from sa.oops.java_maps import map_entries
from sa.oops.klass import InstanceKlass, Klass, instance_klass_at
from sa.oops.loaders import loaded_classes
from sa.oops.objects import JavaObject, static_value
from sa.runtime.java_thread import java_threads
from sa.stacks import thread_objects as bits
from sa.stacks.capture import ThreadCopy, Wait, parked_on
from sa.stacks.continuations import Continuation, copy_continuation
from sa.types import per_vm

_PARKED, _WAITING = bits.PARKED | bits.WAITING, bits.IN_OBJECT_WAIT | bits.WAITING
# VirtualThread numbers its states anew in most releases, so they go by their constants' names.
_STATUSES = {
    "NEW": 0,
    "TERMINATED": bits.TERMINATED,
    "PARKED": _PARKED,
    "TIMED_PARKED": _PARKED | bits.TIMED,
    "WAIT": _WAITING,
    "TIMED_WAIT": _WAITING | bits.TIMED,
    "BLOCKED": bits.BLOCKED,
    "UNBLOCKED": bits.BLOCKED,
}
_CONTAINERS = "jdk/internal/vm/ThreadContainers"
_MEMBER_SETS = ("threads", "virtualThreads")
_SCOPES = "headStackableScopes"
_MAX_SCOPES = 1 << 16


# Walks the heap for the objects of a class. It is needed only where the JDK keeps no list.
InstanceSearch = Callable[[HotSpot, int], list[JavaObject]]


class ParkedCopy(NamedTuple):
    address: int
    status: int | None  # as a platform thread's threadStatus would have it
    continuation: Continuation | None = None
    wait: Wait | None = None
    problem: str | None = None


class ParkedThreads:
    """Made just before the pause, in which `settle` copies again the few that must be exact."""

    def __init__(self, vm: HotSpot, search: InstanceSearch | None) -> None:
        self.problem: str | None = None
        self._objects: dict[int, JavaObject] = {}
        try:
            for found in _virtual_threads(vm, search):
                self._objects[found.address] = found
        except Damaged as error:
            self.problem = error.cause
        self._copies = {address: _copy(found) for address, found in self._objects.items()}
        self._restless = [
            address
            for address, copy in self._copies.items()
            if vm.target.is_live and not _is_at_rest(self._objects[address], copy)
        ]

    def settle(self, platform: list[ThreadCopy]) -> list[ParkedCopy]:
        """The owners of awaited locks are among the few, so that a deadlock is of one moment."""
        copies = self._copies
        for carrier in platform:
            copies.pop(carrier.virtual_thread if carrier.continuation else 0, None)
        waits = [each.wait for each in platform] + [each.wait for each in copies.values()]
        pending = {*self._restless, *(wait.owner for wait in waits if wait)}
        done = set()
        while pending:
            if (address := pending.pop()) in copies and address not in done:
                done.add(address)
                copy = copies[address] = _copy(self._objects[address])
                pending |= {copy.wait.owner} if copy.wait else set()
        return [each for each in copies.values() if each.status not in (0, bits.TERMINATED)]


def virtual_status(thread: JavaObject) -> int:
    """A virtual thread's state, as a platform thread's threadStatus would have it."""
    return _statuses(thread.vm).get(thread.number("state"), bits.RUNNABLE)


def _copy(thread: JavaObject) -> ParkedCopy:
    try:
        status = virtual_status(thread)
        wait = parked_on(thread.vm, thread.address) if status & bits.PARKED else None
        return ParkedCopy(thread.address, status, copy_continuation(thread), wait)
    except Damaged as error:
        return ParkedCopy(thread.address, None, problem=error.cause)


def _is_at_rest(thread: JavaObject, copy: ParkedCopy) -> bool:
    """Whether it is unmounted, and still as it was copied."""
    if copy.problem or thread.ref("carrierThread"):
        return False
    again = _copy(thread)
    before, after = (
        [(chunk.low, chunk.data) for chunk in each.continuation.chunks] if each.continuation else []
        for each in (copy, again)
    )
    return (copy.status, copy.wait, before) == (again.status, again.wait, after)


def _virtual_thread_class(vm: HotSpot) -> InstanceKlass | None:
    """The class VirtualThread; None unless the program has used it."""
    for base in Klass(vm, vm.well_known_class("Thread")).subclasses():
        if base.internal_name == "java/lang/BaseVirtualThread":
            for klass in base.subclasses():
                found = InstanceKlass(vm, klass.address)
                if found.internal_name == "java/lang/VirtualThread" and found.is_initialized:
                    return instance_klass_at(vm, klass.address)
    return None


def _virtual_threads(vm: HotSpot, search: InstanceSearch | None) -> Iterator[JavaObject]:
    if not (klass := _virtual_thread_class(vm)):
        return
    known = _registries(vm)
    known += [] if known else [k for k in loaded_classes(vm) if k.internal_name == _CONTAINERS]
    if not known or not (registry := _static(known[0], "CONTAINER_REGISTRY")):
        return  # no virtual thread has been started
    root = _static(known[0], "ROOT_CONTAINER")
    outside_executors = root and _static(instance_klass_at(vm, root.klass.address), "VTHREADS")
    if not outside_executors and search:
        yield from search(vm, klass.address)
        return
    containers = filter(None, (each.ref("referent") for each in _keys(registry)))
    pending = [each for container in containers for each in _members(container)]
    pending += _keys(outside_executors) if outside_executors else []
    for owner in filter(None, (thread.object for thread in java_threads(vm))):
        pending += _subtasks(owner)
    seen = set()
    while pending:
        if (thread := pending.pop()) not in seen:
            seen.add(thread)
            pending += _subtasks(thread)
            if thread.klass == klass:
                yield thread
    if not outside_executors:
        raise Damaged("the JDK does not list those outside executors (jdk.trackAllThreads)")


def _subtasks(thread: JavaObject) -> Iterator[JavaObject]:
    """A structured scope is in no registry: only the thread that opened it knows it."""
    try:
        scope = thread.ref(_SCOPES) if thread.has(_SCOPES) else None
    except Unreadable:  # a snapshot may hold only parts of a thread
        return
    for _ in range(_MAX_SCOPES):
        if scope is None:
            return
        yield from _members(scope)
        scope = scope.ref("previous")
    raise Damaged(f"the scopes of the thread at {thread.address:#x} form a loop")


def _members(container: JavaObject) -> Iterator[JavaObject]:
    owner = (container.has("flock") and container.ref("flock")) or container
    for group in (owner.ref(name) for name in _MEMBER_SETS if owner.has(name)):
        yield from _keys(group) if group else ()


def _static(klass: InstanceKlass, name: str) -> JavaObject | None:
    value = static_value(klass, name) if any(each.name == name for each in klass.fields) else None
    return value if isinstance(value, JavaObject) else None


def _keys(key_set: JavaObject) -> list[JavaObject]:
    java_map = key_set.ref("map")
    return [key for key, _ in map_entries(java_map) if key] if java_map else []


@per_vm
def _registries(vm: HotSpot) -> list[InstanceKlass]:
    """The class that lists the thread containers, once it has been found."""
    return []


@per_vm
def _statuses(vm: HotSpot) -> dict[object, int]:
    klass = _virtual_thread_class(vm)
    names = {field.name for field in klass.fields if field.is_static} if klass else set()
    return {
        static_value(klass, name): _STATUSES[name] for name in names & _STATUSES.keys() if klass
    }
