"""Finding the virtual threads that no platform thread carries."""

from collections.abc import Iterator

from sa.errors import incomplete
from sa.hotspot.vm import HotSpot
from sa.oops.java_maps import map_entries
from sa.oops.klass import InstanceKlass, Klass, instance_klass_at
from sa.oops.loaders import loaded_classes
from sa.oops.objects import JavaObject, static_value
from sa.runtime.stacks import thread_objects as bits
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


def virtual_thread_class(vm: HotSpot) -> InstanceKlass | None:
    """None unless the program has used it."""
    for base in Klass(vm, vm.well_known_class("Thread")).subclasses():
        if base.internal_name == "java/lang/BaseVirtualThread":
            for klass in base.subclasses():
                found = InstanceKlass(vm, klass.address)
                if found.internal_name == "java/lang/VirtualThread" and found.is_initialized:
                    return instance_klass_at(vm, klass.address)
    return None


def status_of(thread: JavaObject) -> int:
    """As a platform thread's threadStatus would have it."""
    return _statuses(thread.vm).get(thread.number("state"), bits.RUNNABLE)


def virtual_threads(vm: HotSpot) -> list[JavaObject]:
    """Those that have started and not ended, from the sets in which the JDK keeps them."""
    if not (klass := virtual_thread_class(vm)):
        return []
    members = {each for group in _member_sets(vm) for each in _keys(group)}
    return [each for each in members if each.klass == klass]


def _member_sets(vm: HotSpot) -> Iterator[JavaObject]:
    classes = _container_classes(vm)
    if not classes:
        classes |= {
            k.internal_name: k
            for k in loaded_classes(vm)
            if k.internal_name.startswith(_CONTAINERS)
        }
    registry, root = (
        classes.get(_CONTAINERS),
        classes.get(f"{_CONTAINERS}$RootContainer$TrackingRootContainer"),
    )
    if registry is None:
        return
    if root is None:
        incomplete(
            "parked virtual threads outside any executor are missing, since this VM runs "
            "without -Djdk.trackAllThreads=true"
        )
    elif isinstance(direct := static_value(root, "VTHREADS"), JavaObject):
        yield direct
    if isinstance(references := static_value(registry, "CONTAINER_REGISTRY"), JavaObject):
        for container in filter(None, (each.ref("referent") for each in _keys(references))):
            groups = (container.ref(name) for name in _MEMBER_SETS if container.has(name))
            yield from filter(None, groups)
            if container.has("flock") and (flock := container.ref("flock")):
                yield from filter(None, [flock.ref("threads")])


def _keys(key_set: JavaObject) -> list[JavaObject]:
    java_map = key_set.ref("map")
    return [key for key, _ in map_entries(java_map) if key] if java_map else []


@per_vm
def _container_classes(vm: HotSpot) -> dict[str, InstanceKlass]:
    return {}


@per_vm
def _statuses(vm: HotSpot) -> dict[object, int]:
    klass = virtual_thread_class(vm)
    names = {field.name for field in klass.fields if field.is_static} if klass else set()
    return {
        static_value(klass, name): _STATUSES[name] for name in names & _STATUSES.keys() if klass
    }
