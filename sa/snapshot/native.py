"""Stacks, and what a snapshot needs of libraries to do without their files."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from sa.errors import Damaged
from sa.hotspot.layouts.thread_names import vm_thread_name
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.snapshot.metadata import column
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import (
    Numbers,
    Spans,
    distinct,
    index_in,
    inside,
    merged,
    numbers,
    sized,
    spans_of,
    within,
)
from sa.target import elf
from sa.target.guards import stack_in_use
from sa.target.memory import PAGE, Span
from sa.target.module import Module
from sa.target.recovery import links

_RED_ZONE = 512  # below the stack pointer, for any processor
_MAX_STACK = 1 << 30
_MAX_DYNAMIC = 1 << 16
_CODE_BEFORE, _CODE_AFTER = 128, 1024  # enough to show a fault, or to find a function's return
_DT_FINI, _PT_PHDR, _PT_GNU_EH_FRAME = 13, 6, 0x6474E550


def stack_regions(vm: HotSpot, recorder: Recorder, threads: Numbers) -> Spans:
    """The part that is in use of every thread's stack. `threads` are the JavaThreads."""
    bases = column(vm, recorder, threads, JavaThread, JavaThread.stack_base)
    sizes = column(vm, recorder, threads, JavaThread, JavaThread.stack_size).clip(0, _MAX_STACK)
    known = sized(np.sort(bases - sizes), sizes[np.argsort(bases - sizes)])
    states = [each.registers for each in recorder.natives if each.registers]
    indexes = index_in(known, numbers(each.sp for each in states)).tolist()
    found = []
    for registers, index in zip(states, indexes, strict=True):
        if span := stack_in_use(recorder, registers, _RED_ZONE):
            found.append((span[0], (int(known[index, 1]) if index >= 0 else span[1]) & -8))
    pointers = np.sort(numbers(each.sp for each in states))
    is_left = np.searchsorted(pointers, bases - sizes) == np.searchsorted(pointers, bases)
    return merged(spans_of([*found, *_interrupted_stacks(vm, recorder, threads[is_left])]))


def _interrupted_stacks(vm: HotSpot, recorder: Recorder, threads: Numbers) -> Iterator[Span]:
    """Of those among `threads` whose signal handler runs on another stack."""
    natives = {each.tid: each.registers for each in recorder.natives}
    for thread in (JavaThread(vm, address) for address in threads.tolist()):
        from sa.stacks.signal_stack import handler_of  # it loads pyelftools

        with suppress(Damaged):
            registers = natives.get(thread.tid or 0)
            handler = handler_of(thread, registers) if registers else None
            if handler and (span := stack_in_use(recorder, handler.interrupted, _RED_ZONE)):
                yield span[0], thread.stack_base & -8


def stack_words(recorder: Recorder, stacks: Spans) -> Numbers:
    """The distinct values in stacks and registers."""
    registers = (each.registers.named.values() for each in recorder.natives if each.registers)
    words = [numbers(value for values in registers for value in values)]
    for start, end in stacks.tolist():
        with suppress(Damaged):
            words.append(np.frombuffer(recorder.read(start, end - start), np.int64))
    return distinct(np.concatenate(words))


def other_threads(vm: HotSpot, recorder: Recorder, candidates: Numbers, java: Numbers) -> Numbers:
    """The VM's threads that run no Java code, with their names. Their stacks point to them."""
    candidates = np.setdiff1d(candidates[candidates % 8 == 0], java, assume_unique=True)
    bases = column(vm, recorder, candidates, JavaThread, JavaThread.stack_base)
    sizes = column(vm, recorder, candidates, JavaThread, JavaThread.stack_size)
    natives = {each.tid: each.registers.sp for each in recorder.natives if each.registers}
    may_be = (bases > 0) & (bases % PAGE == 0) & (sizes > 0) & (sizes < _MAX_STACK)
    found = []
    for address in candidates[may_be].tolist():
        with suppress(Damaged):
            thread = JavaThread(vm, address)
            if (sp := natives.get(thread.tid or 0)) and thread.stack_holds(sp):
                found.append(address)
                vm_thread_name(vm, address)
    return numbers(found)


def variables(module: Module) -> Spans:
    """Its .data and .bss, and the tables that the loader has relocated."""
    loads = (it for it in module.segments if it.type == elf.PT_LOAD and it.flags & elf.PF_W)
    return merged(spans_of(_span(module, each) for each in loads))


def constants(module: Module) -> Spans:
    """Its strings and unwind tables. Where they share a segment with code, they follow .fini."""
    loads = [it for it in module.segments if it.type == elf.PT_LOAD and not it.flags & elf.PF_W]
    code = [_span(module, each) for each in loads if each.flags & elf.PF_X]
    first = min((start for start, _ in code), default=module.base)
    for segment in module.segments:
        if segment.type == elf.PT_DYNAMIC:
            data = module.target.read(module.bias + segment.vaddr, min(segment.memsz, _MAX_DYNAMIC))
            if fini := elf.parse_tags(data).get(_DT_FINI):
                first = fini if fini >= module.base else module.bias + fini
    unwind = [_span(module, it)[0] for it in module.segments if it.type == _PT_GNU_EH_FRAME]
    if any(start < first for start in unwind):  # lld puts constants before the code
        return merged(spans_of(_span(module, it) for it in loads if not it.flags & elf.PF_X))
    return within(spans_of(_span(module, it) for it in loads), spans_of([(first, module.end)]))


def keep_libraries(
    vm: HotSpot, recorder: Recorder, words: Numbers, called: Numbers
) -> list[Module]:
    """Give those whose symbols are needed: `words` of stacks or `called` addresses are in them."""
    used = []
    for module in recorder.modules:
        parts = spans_of((it.start, it.end) for it in module.mappings if "x" in it.permissions)
        pcs = inside(parts, words)
        recorder.keep(spans_of(_headers(module)), public=True)
        if len(pcs) or len(inside(parts, called)) or module.base == vm.libjvm.base:
            used.append(module)
            around = within(sized(pcs - _CODE_BEFORE, _CODE_BEFORE + _CODE_AFTER), parts)
            recorder.keep(around, public=True)
            with suppress(Damaged):
                tables = constants(module) if module.base == vm.libjvm.base else _unwind(module)
                recorder.keep(tables, public=True)
    # The loader's list, by which gdb knows them.
    listed = links(recorder.source, recorder.mappings)
    recorder.keep(spans_of((link.address, link.address + link.size) for link in listed))
    recorder.keep_strings(link.name for link in listed)
    return used


def _headers(module: Module) -> Iterator[Span]:
    yield module.base, module.base + PAGE
    with suppress(Damaged):
        for segment in module.segments:
            if segment.type in (elf.PT_DYNAMIC, elf.PT_NOTE, _PT_PHDR):
                start, end = _span(module, segment)
                yield start, min(end, start + _MAX_DYNAMIC)


def _unwind(module: Module) -> Spans:
    """.eh_frame and its index. The index says where the table starts, and its segment ends it."""
    for segment in module.segments:
        if segment.type == _PT_GNU_EH_FRAME:
            index = _span(module, segment)
            table = index[0] + 4 + module.target.i32(index[0] + 4)
            loads = (_span(module, it) for it in module.segments if it.type == elf.PT_LOAD)
            return spans_of(
                [index, *((table, end) for start, end in loads if start <= table < end)]
            )
    return spans_of(())


def _span(module: Module, segment: elf.Segment) -> Span:
    start = module.bias + segment.vaddr
    return start, start + min(segment.memsz, _MAX_STACK)
