"""From a sample to the labels of its frames.

The walker of `sa.stacks` decides what a pc is and where its caller lies, and that takes it longer
than a sample may cost. So each of its verdicts is kept by pc, and a frame that has been met before
is passed with one look-up. Whatever is new or unusual goes to the walker again.
"""

import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.errors import Damaged
from sa.oops.method_names import MethodName
from sa.sampling.code_map import CodeMap
from sa.sampling.inlinees import site_near
from sa.sampling.labels import BROKEN, CUT, IN_HEAP, NOTHING, Labels
from sa.sampling.strides import FIRST_FRAME, Stride, Strides
from sa.sampling.virtual import VirtualFrames
from sa.stacks.running import find_start
from sa.stacks.sites import COMPILED, ENTRY, INTERPRETED, STUB, UPCALL
from sa.stacks.walk import Frame, Position, ReturnBarrier, Walker
from sa.target.base import Target
from sa.target.stack import Cpu, Stack

_MAX_NEWEST = 4096  # frames before the first that the walker takes
_FULL_COPY = 65000  # bytes; a shorter one has reached the end of the stack's mapping
_LARGE_FRAME = 1 << 20
_REFRESH_AFTER = 0.2  # seconds


class Instruction(NamedTuple):
    method: MethodName
    compile_id: int
    address: int


class _Step(NamedTuple):
    """What is known of a pc that the walker cannot start from."""

    label: int
    stride: Stride | None
    instruction: Instruction | None = None


class _BeyondCopy(Damaged):
    """The next frame lies where the copy of the stack has ended."""


class StackReader:
    def __init__(self, code_map: CodeMap, labels: Labels) -> None:
        self.instructions: Counter[Instruction] = Counter()
        self._map = code_map
        self._labels = labels
        self._target = code_map.vm.target
        self._strides = Strides(code_map)
        self._virtual = VirtualFrames(code_map, labels)
        self._leaves: dict[int, _Step] = {}
        self._calls: dict[int, _Step] = {}  # by return address
        self._met_once: dict[int, _Step] = {}  # leaves in compiled code, with a rough label
        # For the walker's frames, the label and the size in words. An interpreted one has neither.
        self._returns: dict[int, tuple[int, int]] = {}
        self._bytecodes: dict[tuple[int, int], int] = {}  # labels, by method and bytecode pointer
        self._refreshed_at = self._last_sp = 0.0

    def forget_stale(self) -> None:
        """Call it often. It checks as often as is cheap."""
        if stale := self._map.forget_stale_code():
            for table in (self._leaves, self._calls, self._met_once, self._returns):
                for code in stale:
                    for pc in table.keys() & code:
                        del table[pc]
        if self._map.forget_stale_methods():
            self._bytecodes.clear()
            self._returns.clear()

    def of_running(self, cpu: Cpu, thread: int, weight: int) -> list[int]:
        """Innermost first. `thread` is the address of the JavaThread, or 0."""
        walker = Walker(self._map, thread)
        labels: list[int] = []
        for start in (self._start_by_strides, self._start_by_search):
            found: list[int] = []
            try:
                self._last_sp = cpu.sp
                position = start(walker, cpu, found)
                self._walk(walker, thread, cpu.stack, position, found)
            except Damaged as error:
                if self._is_cut(cpu.stack, error):
                    labels = [*found, CUT]
                    break
                labels = max(labels, [*found, BROKEN], key=len)
            else:
                labels = found
                break
        step = self._leaves.get(cpu.pc) or self._met_once.get(cpu.pc)
        if step and step.instruction:
            self.instructions[step.instruction] += weight
        return labels

    def of_waiting(self, stack: Stack, position: Position, thread: int) -> list[int]:
        labels: list[int] = []
        try:
            self._walk(Walker(self._map, thread), thread, stack, position, labels)
        except Damaged:
            labels.append(BROKEN)
        return labels

    def _is_cut(self, stack: Stack, error: Damaged) -> bool:
        is_at_end = isinstance(error, _BeyondCopy) or self._last_sp > stack.high - 1024
        return is_at_end and len(stack.data) > _FULL_COPY

    def _start_by_strides(self, walker: Walker, cpu: Cpu, labels: list[int]) -> Position | None:
        pc = cpu.pc
        if pc in self._map.interpreter:
            return self._start_in_interpreter(walker, cpu, labels)
        step = self._leaves.get(pc) or self._new_leaf(pc)
        return self._stride(step, cpu.stack, Position(pc, cpu.sp, cpu.fp), labels)

    def _stride(
        self, step: _Step, stack: Stack, position: Position, labels: list[int]
    ) -> Position | None:
        """Up to the first frame that the walker takes, or else to the thread's first frame."""
        _, sp, fp = position
        slots, low, calls = stack.slots, stack.low, self._calls
        for _ in range(_MAX_NEWEST):
            label, stride, _ = step
            labels.append(label)
            if stride is FIRST_FRAME:
                return None
            if not stride:
                break
            is_from_fp, size, pc_at, fp_at = stride
            top = (fp if is_from_fp else sp) + size
            if not sp < top <= stack.high or top + min(pc_at, fp_at) < low:
                if stack.high < top < sp + _LARGE_FRAME:
                    raise _BeyondCopy("a native frame is not on the stack")
                break
            sp, pc = top, slots[top + pc_at - low >> 3]
            if fp_at:
                fp = slots[top + fp_at - low >> 3]
            if next_step := calls.get(pc) or (pc not in self._returns and self._new_call(pc)):
                step = next_step
            else:
                return Position(pc, sp, fp)
        raise Damaged("a frame has no fixed way to its caller")

    def _new_leaf(self, pc: int) -> _Step:
        if not self._map.is_generated(pc):
            step = self._leaves[pc] = self._native_step(pc, after_call=False)
            return step
        code = self._map.code_at(pc)
        if not (nmethod := code.nmethod):
            step = _Step(self._labels.of_stub(pc), self._strides.of_stub(pc, code))
        elif rough := self._met_once.pop(pc, None):  # most pcs never come again
            site = site_near(self._map, code, pc, is_thorough=True)
            step = rough._replace(label=self._labels.of_site(site, pc))
        else:
            site = site_near(self._map, code, pc, is_thorough=False)
            step = self._met_once[pc] = _Step(
                self._labels.of_site(site, pc),
                self._strides.of_method(pc, code, nmethod, after_call=False),
                Instruction(site.frames[-1].method, nmethod.raw(NMethod.compile_id), pc),
            )
            return step
        self._leaves[pc] = step
        return step

    def _new_call(self, pc: int) -> _Step | None:
        """None for a return address that the walker takes."""
        code_map = self._map
        if not code_map.is_generated(pc):
            step = self._calls[pc] = self._native_step(pc, after_call=True)
            return step
        if pc in code_map.interpreter or pc == code_map.entry_return:
            return None
        code = code_map.code_at(pc)
        if nmethod := code.nmethod:
            if pc in code.oop_maps or pc in nmethod.deopt_handlers or not nmethod.tier:
                return None
            self._check_call(pc)  # of a function that needs no safepoint
            label = self._labels.of_site(site_near(code_map, code, pc, is_thorough=True), pc)
            step = _Step(label, self._strides.of_method(pc, code, nmethod, after_call=True))
        elif code.frame_size > 0 and (pc in code.oop_maps or code_map.at_return(pc).kind != STUB):
            return None
        elif code.name.startswith("StubRoutines") and not self._strides.follows_call(pc):
            return None  # the return barrier of a virtual thread
        else:
            self._check_call(pc)
            step = _Step(self._labels.of_stub(pc), self._strides.of_stub(pc, code))
        self._calls[pc] = step
        return step

    def _check_call(self, pc: int) -> None:
        if not self._strides.follows_call(pc):
            raise Damaged(f"no call returns to {pc:#x}")

    def _native_step(self, pc: int, *, after_call: bool) -> _Step:
        target = self._target
        if not _is_code(target, pc) and time.monotonic() > self._refreshed_at + _REFRESH_AFTER:
            self._look_for_libraries()
        if not _is_code(target, pc):
            raise Damaged(f"there is no code at {pc:#x}")
        label = self._labels.of_native(pc - after_call)
        return _Step(label, self._strides.of_native(pc, after_call))

    def _look_for_libraries(self) -> None:
        target = self._target
        before = {(module.path, module.base) for module in target.modules}
        target.refresh()
        now = {(module.path, module.base) for module in target.modules}
        if now != before:
            self._strides = Strides(self._map)
        if before - now:  # another may lie where one was
            self._leaves.clear()
            self._calls.clear()
        self._refreshed_at = time.monotonic()

    def _start_in_interpreter(self, walker: Walker, cpu: Cpu, labels: list[int]) -> Position | None:
        """The frame is whole if the register for the bytecode points into its method."""
        code_map, layout = self._map, self._map.layout
        method = cpu.stack.word(cpu.fp + layout.method)
        bcp = cpu.registers[layout.bcp_register]
        if (label := self._bytecodes.get((method, bcp))) is None:
            const = code_map.method(method).const
            if not 0 <= bcp - const.code_address < const.code_size:
                raise Damaged("the interpreter is between two frames")
            label = self._labels.of_site(code_map.at_bytecode(method, bcp), cpu.pc)
            self._bytecodes[method, bcp] = label
        labels.append(label)
        return walker.caller(walker.frame_at(cpu.stack, Position(cpu.pc, cpu.sp, cpu.fp)))

    def _start_by_search(self, walker: Walker, cpu: Cpu, labels: list[int]) -> Position | None:
        """With all the registers, through signal handlers and code that has no fixed frame."""
        code_map = self._map
        for step in self._strides.unwinder.steps(cpu):
            cpu, self._last_sp = step.cpu, step.cpu.sp
            if code_map.is_generated(cpu.pc):
                break
            labels.append(self._labels.of_native(cpu.pc - cpu.after_call))
        else:
            return None
        own = NOTHING
        if cpu.pc not in code_map.interpreter:
            code = code_map.code_at(cpu.pc)
            site = code.nmethod and site_near(code_map, code, cpu.pc, is_thorough=False)
            own = self._labels.of_site(site, cpu.pc) if site else self._labels.of_stub(cpu.pc)
        if not (start := find_start(code_map, walker, cpu)):
            labels.append(own or self._labels.of_stub(cpu.pc))
            raise Damaged("the newest frame cannot be made out")
        frames, position = start
        if (frames[0].pc if frames else position and position.pc) != cpu.pc:
            labels.append(own)
        labels += [self._labels.of_site(frame.site, frame.pc) for frame in frames]
        return position

    def _walk(
        self, walker: Walker, thread: int, stack: Stack, start: Position | None, labels: list[int]
    ) -> None:
        position, floor = start, 0
        while position:
            position = self._pass_known_frames(stack, position, labels)
            self._last_sp = position.sp
            try:
                frame = walker.frame_at(stack, position)
            except ReturnBarrier as barrier:
                frame = self._cross_barrier(walker, thread, stack, barrier.sp, labels)
            if (extent := frame.sp if frame.site.code else frame.fp) <= floor:
                raise Damaged(f"the frame at {extent:#x} does not lie above its callee")
            floor = extent
            labels.append(self._learn(frame, position.pc))
            position = walker.caller(frame)
            if position and frame.site.kind in (ENTRY, UPCALL):
                self._add_native_callers(frame, labels)

    def _pass_known_frames(self, stack: Stack, position: Position, labels: list[int]) -> Position:
        """The first position that is new, or of a kind that only the walker can pass."""
        pc, sp, fp = position
        if not stack.low <= sp or sp & 7:
            return position
        layout, slots, low = self._map.layout, stack.slots, stack.low
        method, bcp, sender_sp = layout.method >> 3, layout.bcp >> 3, layout.sender_sp >> 3
        known, bytecode, add = self._returns.get, self._bytecodes.get, labels.append
        at = sp - low >> 3
        try:
            while found := known(pc):
                label, size = found
                if size:
                    at += size
                    add(label)
                    pc, fp = slots[at - 1], slots[at - 2]
                    continue
                link = fp - low >> 3
                if not at < link + bcp < at + _LARGE_FRAME:
                    break
                label = bytecode((slots[link + method], slots[link + bcp]), NOTHING)
                if not label or (above := slots[link + sender_sp] - low >> 3) <= link:
                    break
                add(label)
                at, pc, fp = above, slots[link + 1], slots[link]
        except IndexError:
            raise _BeyondCopy("a frame is not on the stack") from None
        return Position(pc, low + 8 * at, fp)

    def _learn(self, frame: Frame, pc: int) -> int:
        site, layout = frame.site, self._map.layout
        label = self._labels.of_site(site, frame.pc)
        if site.kind == INTERPRETED and pc == frame.pc:
            self._returns[pc] = NOTHING, 0
            method, bcp = (frame.stack.word(frame.fp + at) for at in (layout.method, layout.bcp))
            self._bytecodes[method, bcp] = label
        elif site.kind in (COMPILED, STUB) and site.code and pc == frame.pc:
            self._returns[pc] = label, site.code.frame_size >> 3
        return label

    def _add_native_callers(self, entry: Frame, labels: list[int]) -> None:
        """Those between a call of Java code and the older Java frames, which do not need them."""
        stack, found = entry.stack, list[int]()
        with suppress(Damaged):
            position = Position(stack.word(entry.fp + 8), entry.fp + 16, stack.word(entry.fp))
            if step := self._calls.get(position.pc) or self._new_call(position.pc):
                self._stride(step, stack, position, found)
        labels += [each for each in found if self._labels.frames[each][0].kind == "native"]

    def _cross_barrier(
        self, walker: Walker, thread: int, stack: Stack, sp: int, labels: list[int]
    ) -> Frame:
        carrier = self._virtual.of_carrier(walker, stack, sp)
        callee = self._labels.frames[labels[-1]] if labels else ()
        older = self._virtual.in_heap(walker, thread, stack, sp, callee[-1]) if callee else None
        labels += older or [IN_HEAP]
        return carrier


def _is_code(target: Target, pc: int) -> bool:
    return bool((mapping := target.mapping_at(pc)) and "x" in mapping.permissions)
