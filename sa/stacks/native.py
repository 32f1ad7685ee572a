"""C and C++ frames, and their place among the Java frames."""

from collections.abc import Iterator
from contextlib import suppress

from sa.code.names import code_place
from sa.errors import Damaged
from sa.hotspot.layouts.thread_names import vm_thread_name
from sa.runtime.java_thread import JavaThread
from sa.stacks.capture import ThreadCopy
from sa.stacks.results import JavaFrame, NativeFrame
from sa.stacks.sites import ENTRY, UPCALL, Sites
from sa.stacks.walk import Frame
from sa.target import procfs
from sa.target.demangle import demangle
from sa.target.stack import Cpu
from sa.target.unwind import Unwinder, UnwindStep


class NativeFrames:
    """One serves a whole dump, as most threads have the same native frames."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._target = sites.vm.target
        self._unwinder = Unwinder(self._target)
        self._named: dict[tuple[int, bool], NativeFrame] = {}

    def interleave(
        self,
        copy: ThreadCopy | None,
        frames: list[Frame],
        described: list[tuple[JavaFrame, ...]],
        problems: list[str],
    ) -> Iterator[JavaFrame | NativeFrame]:
        """The Java frames, with the native ones between them.

        `copy` is given if these are the thread's newest frames. Gaps go to `problems`.
        """
        if copy and copy.stack and copy.registers:
            yield from map(self._native, copy.handler.steps if copy.handler else ())
            cpu = Cpu.of(self._target.arch, copy.stack, copy.registers)
            yield from self._up_to_java(cpu, frames[:1], problems)
        elif copy:
            problems.append("its registers are not known, as it could not be stopped")
        for index, (frame, methods) in enumerate(zip(frames, described, strict=True)):
            yield from methods or [self._stub(frame.pc)]
            if frame.site.kind in (ENTRY, UPCALL):
                cpu = Cpu(self._target.arch, frame.stack, frame.pc, {}, {})
                caller = cpu.returned_to(cpu.load(frame.fp + 8), frame.fp + 16, cpu.load(frame.fp))
                yield from self._up_to_java(caller, frames[index + 1 : index + 2], problems)

    def thread_name(self, copy: ThreadCopy) -> tuple[str | None, int | None]:
        """The name of a thread that runs no Java code, and its address if the VM started it."""
        address = self._vm_thread(copy)
        if address and (name := vm_thread_name(self._sites.vm, address)):
            return name, address
        with suppress(OSError):
            if copy.native and copy.native.host_tid:
                return procfs.read_text(f"/proc/{copy.native.host_tid}/comm").rstrip("\n"), address
        return None, address

    def _vm_thread(self, copy: ThreadCopy) -> int | None:
        """The VM's Thread whose stack this is. The first frames point to it."""
        if not (stack := copy.stack):
            return None
        fields = (JavaThread.stack_base, JavaThread.stack_size)
        words = [it for it in dict.fromkeys(stack.words(stack.low, stack.high)) if not it & 7]
        for word, row in zip(words, JavaThread.rows(self._sites.vm, words, *fields), strict=True):
            base, size = row or (0, 0)
            if 0 < base - stack.low <= size < 1 << 32 and base <= stack.high:
                with suppress(Damaged):
                    if JavaThread(self._sites.vm, word).tid == copy.tid:
                        return word
        return None

    def _up_to_java(
        self, cpu: Cpu, walked: list[Frame], problems: list[str]
    ) -> Iterator[NativeFrame]:
        """The native frames up to the next generated code.

        They end with the stub that they run into, unless that is the frame which was `walked`.
        """
        try:
            for step in self._unwinder.steps(cpu):
                pc = step.cpu.pc
                if self._sites.is_generated(pc):
                    code = self._sites.code_at(pc)
                    is_java = code.nmethod or pc in self._sites.interpreter
                    if not (is_java or any(frame.pc in code.range for frame in walked)):
                        yield self._stub(pc)
                    return
                yield self._native(step)
        except Damaged as error:
            problems.append(f"some of its native frames cannot be found: {error.cause}")

    def _native(self, step: UnwindStep) -> NativeFrame:
        pc, after_call = key = step.cpu.pc, step.cpu.after_call
        if key not in self._named:
            frame = NativeFrame(pc, None, None, None, None)
            if module := self._target.module_at(pc):
                frame = frame._replace(library=module.name, library_offset=pc - module.base)
                if symbol := module.symbols.at(pc - after_call):
                    frame = frame._replace(
                        symbol=demangle(symbol.name), symbol_offset=pc - symbol.address
                    )
            self._named[key] = frame
        return self._named[key]._replace(signal=step.signal) if step.signal else self._named[key]

    def _stub(self, pc: int) -> NativeFrame:
        if (pc, True) not in self._named:
            place = None
            with suppress(Damaged):  # its address will do
                place = code_place(self._sites.vm, pc)
            name, offset = (place.name, place.offset) if place else (None, None)
            if pc == self._sites.entry_return:
                name, offset = "StubRoutines::call_stub", None
            self._named[pc, True] = NativeFrame(pc, None, None, name, offset)
        return self._named[pc, True]
