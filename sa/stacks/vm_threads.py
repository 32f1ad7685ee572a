"""The VM's own threads that run no Java code, such as the collector's."""

from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.layouts.probing import rows_at
from sa.hotspot.layouts.thread_dump import activity_of
from sa.hotspot.layouts.thread_names import vm_thread_name
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.stacks.results import ThreadStack
from sa.target.base import NativeThread
from sa.target.memory import WORD

_DEPTHS = (1 << 11, 1 << 15)  # bytes of stack to search: for one that sleeps, and for one at work
_MAX_STACK = 1 << 32


def vm_threads(vm: HotSpot, natives: list[NativeThread]) -> list[ThreadStack]:
    """The threads that the VM started and that are no Java threads. They have no frames."""
    records: dict[int, JavaThread] = {}
    for depth in _DEPTHS:
        pointers = {it.tid: it.registers.sp for it in natives if it.registers}
        records |= _on_stacks(vm, {k: sp for k, sp in pointers.items() if k not in records}, depth)
    threads = []
    for tid, record in sorted(records.items()):
        thread = ThreadStack(vm_thread_name(vm, record.address), "native", tid=tid)
        thread.address = record.address
        thread.activity = activity_of(vm, record.raw(JavaThread.os_thread))
        threads.append(thread)
    return threads


def _on_stacks(vm: HotSpot, pointers: dict[int, int], depth: int) -> dict[int, JavaThread]:
    """The Thread of each stack pointer, by thread id. The first frames of a stack point to it."""
    words: set[int] = set()
    for sp in pointers.values():
        data = vm.target.peek(sp & ~7, depth)
        words.update(memoryview(data[: len(data) & ~7]).cast("Q"))
    base_at = JavaThread.offset_of(vm, JavaThread.stack_base)
    found, sps = {}, list(pointers.values())
    for slot, (base,) in rows_at(vm.target, WORD, (word + base_at for word in words)):
        if base % 4096 == 0 and any(0 < base - sp < _MAX_STACK for sp in sps):
            with suppress(Damaged):
                record = JavaThread(vm, slot - base_at)
                if record.stack_size >= _MAX_STACK or not any(map(record.stack_holds, sps)):
                    continue
                if (tid := record.tid) in pointers and record.stack_holds(pointers[tid]):
                    found[tid] = record
    return found
