"""From a sample to the labels of its frames.

The walker of `sa.stacks` decides what a pc is and where its caller lies, and that takes it longer
than a sample may cost. So each of its verdicts is kept by pc, and a frame that has been met before
is passed with one look-up. Whatever is new or unusual goes to the walker again.
"""

from collections import Counter

from sa.errors import Damaged
from sa.sampling.code_map import CodeMap
from sa.sampling.labels import BROKEN, CUT, IN_HEAP, NOTHING, Labels
from sa.sampling.newest import LARGE_FRAME, BeyondCopy, LeafInstruction, NewestFrames
from sa.sampling.virtual import VirtualFrames
from sa.stacks.sites import COMPILED, ENTRY, INTERPRETED, STUB, UPCALL
from sa.stacks.walk import Frame, Position, ReturnBarrier, Walker
from sa.target.stack import Cpu, Stack

_FULL_COPY = 65000  # bytes; a shorter one has reached the end of the stack's mapping


class StackReader:
    def __init__(self, code_map: CodeMap, labels: Labels) -> None:
        self.instructions: Counter[LeafInstruction] = Counter()
        self._map = code_map
        self._labels = labels
        self._virtual = VirtualFrames(code_map, labels)
        # For the walker's frames, the label and the size in words. An interpreted one has neither.
        self._returns: dict[int, tuple[int, int]] = {}
        self._bytecodes: dict[tuple[int, int], int] = {}  # labels, by method and bytecode pointer
        self._newest = NewestFrames(code_map, labels, self._returns)
        self._last_sp = 0  # that the walk got to

    def move_to(self, sampled_at: float) -> None:
        """Say when the next stack was copied."""
        self._map.sampled_at = sampled_at
        self._forget_stale()

    def _forget_stale(self, *, is_suspected: bool = False) -> bool:
        """It checks as often as is cheap, and says whether any code was stale."""
        if stale := self._map.forget_stale_code(is_suspected=is_suspected):
            stale.remove_from(self._returns)
            self._newest.forget(stale)
        if self._map.forget_stale_methods():
            self._bytecodes.clear()
            self._returns.clear()
        return bool(stale)

    def of_running(self, cpu: Cpu, thread: int, stack_end: int | None, weight: int) -> list[int]:
        """Innermost first. `thread` is the address of the JavaThread, or 0."""
        # The kernel's copy also ends at a page that the thread has yet to touch.
        is_short = cpu.stack.high < stack_end if stack_end else len(cpu.stack.data) > _FULL_COPY
        labels = self._longest_walk(cpu, thread, is_short)
        if labels[-1:] == [BROKEN] and self._forget_stale(is_suspected=True):
            labels = self._longest_walk(cpu, thread, is_short)
        if instruction := self._newest.instruction_at(cpu.pc):
            self.instructions[instruction] += weight
        return labels

    def _longest_walk(self, cpu: Cpu, thread: int, is_short: bool) -> list[int]:
        walker = Walker(self._map, thread)
        longest: list[int] = []
        for start in (self._start_quickly, self._newest.by_search):
            labels: list[int] = []
            try:
                self._last_sp = cpu.sp
                self._walk(walker, thread, cpu.stack, start(walker, cpu, labels), labels)
            except Damaged as error:
                if is_short and self._has_reached_end(cpu.stack, error):
                    return [*labels, CUT]
                longest = max(longest, [*labels, BROKEN], key=len)
            else:
                return labels
        return longest

    def of_waiting(self, stack: Stack, position: Position, thread: int) -> list[int]:
        labels: list[int] = []
        try:
            self._walk(Walker(self._map, thread), thread, stack, position, labels)
        except Damaged:
            labels.append(BROKEN)
        return labels

    def _has_reached_end(self, stack: Stack, error: Damaged) -> bool:
        return isinstance(error, BeyondCopy) or self._last_sp > stack.high - 1024

    def _start_quickly(self, walker: Walker, cpu: Cpu, labels: list[int]) -> Position | None:
        if cpu.pc in self._map.interpreter:
            return self._start_in_interpreter(walker, cpu, labels)
        return self._newest.by_strides(cpu, labels)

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
                self._newest.add_native_callers(frame, labels)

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
                if not at < link + bcp < at + LARGE_FRAME:
                    break
                label = bytecode((slots[link + method], slots[link + bcp]), NOTHING)
                if not label or (above := slots[link + sender_sp] - low >> 3) <= link:
                    break
                add(label)
                at, pc, fp = above, slots[link + 1], slots[link]
        except IndexError:
            raise BeyondCopy("a frame is not on the stack") from None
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

    def _cross_barrier(
        self, walker: Walker, thread: int, stack: Stack, sp: int, labels: list[int]
    ) -> Frame:
        carrier = self._virtual.of_carrier(walker, stack, sp)
        callee = self._labels.frames[labels[-1]] if labels else ()
        older = self._virtual.in_heap(walker, thread, stack, sp, callee[-1]) if callee else None
        labels += older or [IN_HEAP]
        return carrier
