"""The VM's own threads that run no Java code, such as the collector's."""

import re
from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.layouts.probing import rows_at, words_at
from sa.hotspot.layouts.thread_dump import activity_of
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.stacks.results import WATCHER, ThreadStack
from sa.target.base import NativeThread
from sa.target.memory import WORD

_NAME = re.compile(r"[A-Za-z][ -~]{2,63}")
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
    # The watcher has its name in its code. Of the few such threads, it alone notes that it sleeps.
    unnamed = [thread for thread in threads if not thread.name]
    if watcher := min(unnamed, key=lambda it: it.activity != "waiting on condition", default=None):
        watcher.name = WATCHER
    return threads


def vm_thread_name(vm: HotSpot, address: int) -> str | None:
    """A NamedThread's name; None for any other Thread, where that word is another field."""
    with suppress(Damaged):
        text = vm.target.word(address + vm.types["NamedThread"]["_name"].offset)
        if words_at(vm.target, text & ~7, 1):
            name = vm.target.c_string(text, 4096)
            return name if _NAME.fullmatch(name) else None
    return None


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
