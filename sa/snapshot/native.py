"""What a snapshot needs of stacks, libraries and static data."""

from collections.abc import Iterator
from contextlib import suppress

from sa.code.cache import code_heaps, nmethods
from sa.code.names import code_place
from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.snapshot.recorder import Recorder
from sa.target import elf
from sa.target.base import Target
from sa.target.memory import PAGE, Span
from sa.target.recovery import links

_RED_ZONE = 512  # below the stack pointer, for any processor
_STACK_FOR_GDB = 32 << 10
_NAMED_PARTS = ("Interpreter", "StubRoutines", "MethodHandles")
_MAX_DYNAMIC = 1 << 16


def keep_stacks(recorder: Recorder) -> None:
    """The innermost part of each, so that gdb can show where every thread is."""
    for thread in recorder.threads():
        if thread.registers and (mapping := recorder.mapping_at(sp := thread.registers.sp)):
            recorder.keep(max(sp - _RED_ZONE, mapping.start), min(sp + _STACK_FOR_GDB, mapping.end))


def keep_libraries(recorder: Recorder) -> None:
    """Their headers and the loader's list, by which gdb and sa know them."""
    for module in recorder.modules:
        recorder.keep(module.base, module.base + PAGE)
        with suppress(Damaged):
            for segment in module.segments:
                if segment.type in (elf.PT_DYNAMIC, elf.PT_NOTE):
                    start = module.bias + segment.vaddr
                    recorder.keep(start, start + min(segment.filesz, _MAX_DYNAMIC))
    for link in links(recorder.source, recorder.mappings):
        recorder.keep(link.address, link.address + link.size)
        with suppress(Damaged):
            recorder.c_bytes(link.name)


def keep_statics(vm: HotSpot, recorder: Recorder) -> None:
    for address in vm.types.statics():
        recorder.keep(address, address + 8)


def keep_code_names(vm: HotSpot) -> None:
    """Of blobs, stubs, the interpreter's parts and the functions of libjvm, which code calls."""
    _ = vm.libjvm.symbols
    compiled = {each.address for each in nmethods(vm)}
    for heap in code_heaps(vm):
        for address in heap.blob_names().keys() - compiled:
            with suppress(Damaged):
                place = code_place(vm, address)
                if place and place.kind == "blob" and place.name.startswith(_NAMED_PARTS):
                    for inside in range(place.blob.code_begin, place.blob.code_end, 32):
                        code_place(vm, inside)


def constants(target: Target) -> Iterator[Span]:
    parts = (part for module in target.modules for part in module.mappings)
    return ((part.start, part.end) for part in parts if "w" not in part.permissions)
