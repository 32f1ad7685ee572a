"""The virtual threads that no platform thread carries. There may be too many to pause for."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.java_maps import chain, map_keys
from sa.oops.klass import InstanceKlass, Klass, instance_klass_at
from sa.oops.loaders import loaded_classes
from sa.oops.object_batch import ObjectBatch, sparing_the_sound
from sa.oops.objects import JavaObject, static_value
from sa.runtime.java_thread import java_threads
from sa.stacks import thread_objects as bits
from sa.stacks.capture import OWNER, ThreadCopy, Wait
from sa.stacks.continuations import Continuation, copy_continuations
from sa.stacks.results import PARKING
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
        self._vm = vm
        found: list[int] = []
        try:
            found.extend(_virtual_threads(vm, search))
        except Damaged as error:
            self.problem = error.cause
        self._copies = {copy.address: copy for copy in _copies(vm, found)}
        self._restless = _restless(vm, self._copies) if vm.target.is_live else []
        self._awaited = {copy.wait.owner for copy in self._copies.values() if copy.wait}

    def settle(self, platform: list[ThreadCopy]) -> list[ParkedCopy]:
        """The owners of awaited locks are among the few, so that a deadlock is of one moment."""
        copies = self._copies
        for carrier in platform:
            copies.pop(carrier.virtual_thread if carrier.continuation else 0, None)
        pending = {*self._restless, *self._awaited, *(it.wait.owner for it in platform if it.wait)}
        done: set[int] = set()
        while fresh := [each for each in pending - done if each in copies]:
            done.update(fresh)
            again = _copies(self._vm, fresh)
            copies.update(zip(fresh, again, strict=True))
            pending = {copy.wait.owner for copy in again if copy.wait}
        return [each for each in copies.values() if each.status not in (0, bits.TERMINATED)]


def virtual_status(thread: JavaObject) -> int:
    """A virtual thread's state, as a platform thread's threadStatus would have it."""
    return _statuses(thread.vm).get(thread.number("state"), bits.RUNNABLE)


def _copies(vm: HotSpot, addresses: list[int]) -> list[ParkedCopy]:
    def read(addresses: list[int]) -> list[ParkedCopy]:
        threads, known = ObjectBatch(vm, addresses), _statuses(vm)
        statuses = [known.get(state, bits.RUNNABLE) for state in threads.numbers("state", "I")]
        parked = [
            at for at, status in zip(addresses, statuses, strict=True) if status & bits.PARKED
        ]
        waits = _waits(vm, parked).get
        continuations = copy_continuations(vm, threads)
        return list(map(ParkedCopy, addresses, statuses, continuations, map(waits, addresses)))

    def lost(address: int, error: Damaged) -> ParkedCopy:
        return ParkedCopy(address, None, problem=error.cause)

    return sparing_the_sound(read, addresses, lost) if addresses else []


def _waits(vm: HotSpot, threads: list[int]) -> dict[int, Wait]:
    """What `parked_on` gives for each of these threads that has a blocker."""
    blockers = ObjectBatch(vm, threads).refs("parkBlocker")
    batch = ObjectBatch(vm, list(filter(None, blockers)))
    waits = map(partial(Wait, PARKING), batch.addresses, batch.refs(OWNER), batch.slots(OWNER))
    return dict(zip(compress(threads, blockers), waits, strict=True))


def _restless(vm: HotSpot, copies: dict[int, ParkedCopy]) -> list[int]:
    """Those that are mounted, or no longer as they were copied."""

    def state(copy: ParkedCopy) -> object:
        chunks = copy.continuation.chunks if copy.continuation else ()
        return copy.status, copy.wait, [(chunk.low, chunk.data) for chunk in chunks]

    addresses = list(copies)
    carriers = _refs(vm, addresses, "carrierThread", if_damaged=-1)
    return [
        again.address
        for carrier, copy, again in zip(
            carriers, copies.values(), _copies(vm, addresses), strict=True
        )
        if carrier or copy.problem or state(copy) != state(again)
    ]


def _refs(vm: HotSpot, addresses: list[int], field: str, if_damaged: int) -> list[int]:
    return sparing_the_sound(
        lambda some: ObjectBatch(vm, some).refs(field), addresses, lambda *_: if_damaged
    )


def _virtual_thread_class(vm: HotSpot) -> InstanceKlass | None:
    """The class VirtualThread; None unless the program has used it."""
    for base in Klass(vm, vm.well_known_class("Thread")).subclasses():
        if base.internal_name == "java/lang/BaseVirtualThread":
            for klass in base.subclasses():
                found = InstanceKlass(vm, klass.address)
                if found.internal_name == "java/lang/VirtualThread" and found.is_initialized:
                    return instance_klass_at(vm, klass.address)
    return None


def _virtual_threads(vm: HotSpot, search: InstanceSearch | None) -> Iterator[int]:
    if not (klass := _virtual_thread_class(vm)):
        return
    known = _registries(vm)
    known += [] if known else [k for k in loaded_classes(vm) if k.internal_name == _CONTAINERS]
    if not known or not (registry := _static(known[0], "CONTAINER_REGISTRY")):
        return  # no virtual thread has been started
    root = _static(known[0], "ROOT_CONTAINER")
    outside_executors = root and _static(instance_klass_at(vm, root.klass.address), "VTHREADS")
    if not outside_executors and search:
        yield from (each.address for each in search(vm, klass.address))
        return
    containers = filter(None, (JavaObject(vm, each).ref("referent") for each in _keys(registry)))
    pending = [each for container in containers for each in _members(container)]
    pending += _keys(outside_executors) if outside_executors else []
    pending += _subtasks(vm, [at for thread in java_threads(vm) if (at := thread.object_address)])
    seen: set[int] = set()
    while fresh := [each for each in dict.fromkeys(pending) if each not in seen]:
        seen.update(fresh)
        classes = sparing_the_sound(  # a damaged one is taken for virtual, so that it is reported
            lambda some: ObjectBatch(vm, some).class_addresses, fresh, lambda *_: klass.address
        )
        yield from compress(fresh, (each == klass.address for each in classes))
        pending = list(_subtasks(vm, fresh))
    if not outside_executors:
        raise Damaged("the JDK does not list those outside executors (jdk.trackAllThreads)")


def _subtasks(vm: HotSpot, threads: list[int]) -> Iterator[int]:
    """A structured scope is in no registry: only the thread that opened it knows it."""
    # A snapshot may hold only parts of a thread.
    for newest in filter(None, _refs(vm, threads, _SCOPES, if_damaged=0)):
        for scope in chain(JavaObject(vm, newest), "previous"):
            yield from _members(scope)


def _members(container: JavaObject) -> Iterator[int]:
    owner = (container.has("flock") and container.ref("flock")) or container
    for group in (owner.ref(name) for name in _MEMBER_SETS if owner.has(name)):
        yield from _keys(group) if group else ()


def _static(klass: InstanceKlass, name: str) -> JavaObject | None:
    value = static_value(klass, name) if any(each.name == name for each in klass.fields) else None
    return value if isinstance(value, JavaObject) else None


def _keys(key_set: JavaObject) -> list[int]:
    java_map = key_set.ref("map")
    return map_keys(java_map) if java_map else []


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
