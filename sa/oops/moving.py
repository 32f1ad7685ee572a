"""Reading Java objects from a live VM, whose collector may move them at any moment."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from sa.errors import Damaged, SaError
from sa.hotspot.vm import HotSpot, VmRecord
from sa.types import integer

T = TypeVar("T")
_RUNNING_ATTEMPTS = 2
_DEADLINE = 30.0  # seconds to wait for a collection to end
_POLL = 0.001


class CollectedHeap(VmRecord, ctype="CollectedHeap"):
    collections = integer("_total_collections")
    is_collecting = integer("_is_stw_gc_active", "_is_gc_active")


class CollectionState(NamedTuple):
    collections: int
    is_collecting: bool  # inside a collection's pause, when objects are half moved


def undisturbed(vm: HotSpot, read: Callable[[], T]) -> T:
    """The result of a `read` that no collection overlapped. It pauses only if it keeps failing.

    `read` may run several times, and must find its objects anew from the VM's roots each time.
    """
    if not vm.target.is_live:
        return read()
    for _ in range(_RUNNING_ATTEMPTS):
        before = collection_state(vm)
        try:
            result = read()
        except Damaged:
            continue
        if collection_state(vm) == before and not before.is_collecting:
            return result
    with paused_between_collections(vm, _DEADLINE):
        if not is_collecting(vm):
            return read()
    raise SaError(
        f"{vm.target.name} is in a garbage collection that does not end",
        "Try again when it has finished. If it is stopped, let it continue first.",
    )


@contextmanager
def paused_between_collections(vm: HotSpot, patience: float) -> Iterator[None]:
    """Or inside one, if that lasts for more than these seconds or the VM is held already."""
    deadline = time.monotonic() + (patience if vm.target.is_running else 0)
    while True:
        is_late = time.monotonic() >= deadline
        if is_late or not is_collecting(vm):
            with vm.target.paused():
                if is_late or not is_collecting(vm):
                    yield
                    return
        time.sleep(_POLL)


def watch_objects(vm: HotSpot) -> Callable[[], bool]:
    """A test of whether all addresses of objects that are read from now on are still good.

    ZGC and Shenandoah move objects, and hand out their memory again, while the program runs.
    """
    before = collection_state(vm)
    if vm.flags.get("UseZGC"):
        concurrent = _watch_zgc(vm)
    else:
        concurrent = _watch_shenandoah(vm) if vm.flags.get("UseShenandoahGC") else lambda: True
    return lambda: not before.is_collecting and collection_state(vm) == before and concurrent()


def _watch_zgc(vm: HotSpot) -> Callable[[], bool]:
    from sa.hotspot.layouts.zgc import zgc

    before = zgc(vm).relocation
    return lambda: zgc(vm).relocation == before


def _watch_shenandoah(vm: HotSpot) -> Callable[[], bool]:
    from sa.oops.shenandoah import shenandoah_regions

    emptied = [vm.types.constant(f"ShenandoahHeapRegion::_{x}") for x in ("cset", "pinned_cset")]
    before = shenandoah_regions(vm)
    return lambda: all(
        old.top <= new.top and (old.state not in emptied or new.state in emptied)
        for old, new in zip(before, shenandoah_regions(vm), strict=False)
    )


def collection_state(vm: HotSpot) -> CollectionState:
    heap = CollectedHeap(vm, vm.static("Universe::_collectedHeap"))
    return CollectionState(heap.collections, bool(heap.is_collecting))


def is_collecting(vm: HotSpot) -> bool:
    return collection_state(vm).is_collecting
