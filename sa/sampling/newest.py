"""The newest frames of a sample, up to the first one that the walker can start from.

They are native code, stubs, and compiled code between two safepoints.
"""

import time
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.errors import Damaged
from sa.oops.method_names import MethodName
from sa.sampling.code_map import CodeMap, StaleCode
from sa.sampling.inlinees import site_near
from sa.sampling.labels import NOTHING, Labels
from sa.sampling.strides import FIRST_FRAME, Stride, Strides
from sa.stacks.running import find_start
from sa.stacks.sites import STUB, Code
from sa.stacks.walk import Frame, Position, Walker
from sa.target.base import Target
from sa.target.stack import Cpu, Stack

_MAX_NEWEST = 4096
LARGE_FRAME = 1 << 20  # bytes
_REFRESH_AFTER = 0.2  # seconds


class LeafInstruction(NamedTuple):
    """A pc in compiled code."""

    method: MethodName
    compile_id: int
    address: int


class _Step(NamedTuple):
    """What is known of a pc that the walker cannot start from."""

    label: int
    stride: Stride | None
    instruction: LeafInstruction | None = None


class BeyondCopy(Damaged):
    """The next frame lies where the copy of the stack has ended."""


class NewestFrames:
    def __init__(self, code_map: CodeMap, labels: Labels, walkable: Container[int]) -> None:
        """`walkable` has return addresses that the walker is known to take."""
        self._map = code_map
        self._labels = labels
        self._walkable = walkable
        self._target = code_map.vm.target
        self._strides = Strides(code_map)
        self._leaves: dict[int, _Step] = {}
        self._calls: dict[int, _Step] = {}  # by return address
        self._met_once: dict[int, _Step] = {}  # leaves in compiled code, with a rough label
        self._refreshed_at = 0.0

    def forget(self, stale: StaleCode) -> None:
        for table in (self._leaves, self._calls, self._met_once):
            stale.remove_from(table)

    def instruction_at(self, pc: int) -> LeafInstruction | None:
        step = self._leaves.get(pc) or self._met_once.get(pc)
        return step.instruction if step else None

    def by_strides(self, cpu: Cpu, labels: list[int]) -> Position | None:
        """Add the newest frames, and say where the walker goes on, if anywhere."""
        pc = cpu.pc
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
                if stack.high < top < sp + LARGE_FRAME:
                    raise BeyondCopy("a native frame is not on the stack")
                break
            sp, pc = top, slots[top + pc_at - low >> 3]
            if fp_at:
                fp = slots[top + fp_at - low >> 3]
            if next_step := calls.get(pc) or (pc not in self._walkable and self._new_call(pc)):
                step = next_step
            else:
                return Position(pc, sp, fp)
        raise Damaged("a frame has no fixed way to its caller")

    def _new_leaf(self, pc: int) -> _Step:
        if not self._map.is_generated(pc):
            step = self._leaves[pc] = self._native_step(pc, after_call=False)
            return step
        code = self._current_code(pc)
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
                LeafInstruction(site.frames[-1].method, nmethod.raw(NMethod.compile_id), pc),
            )
            return step
        self._leaves[pc] = step
        return step

    def _current_code(self, pc: int) -> Code:
        """Any pc fits a stale blob that lay there, where a return address has to hit a call."""
        code = self._map.code_at(pc)
        if code.nmethod and not self._map.is_current(code.nmethod):
            raise Damaged(f"the code at {pc:#x} has been freed")
        return code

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

    def by_search(self, walker: Walker, cpu: Cpu, labels: list[int]) -> Position | None:
        """With all the registers, through signal handlers and code that has no fixed frame."""
        code_map = self._map
        for step in self._strides.unwinder.steps(cpu):
            cpu = step.cpu
            if code_map.is_generated(cpu.pc):
                break
            labels.append(self._labels.of_native(cpu.pc - cpu.after_call))
        else:
            return None
        own = NOTHING
        if cpu.pc not in code_map.interpreter:
            code = self._current_code(cpu.pc)
            if not code.nmethod:
                own = self._labels.of_stub(cpu.pc)
            elif not code.nmethod.code_begin < code.nmethod.stub_begin <= cpu.pc:  # part of a call
                own = self._labels.of_site(site_near(code_map, code, cpu.pc, is_thorough=False), 0)
        if not (start := find_start(code_map, walker, cpu)):
            labels.append(own or self._labels.of_stub(cpu.pc))
            raise Damaged("the newest frame cannot be made out")
        frames, position = start
        if (frames[0].pc if frames else position and position.pc) != cpu.pc:
            labels.append(own)
        labels += [self._labels.of_site(frame.site, frame.pc) for frame in frames]
        return position

    def add_native_callers(self, entry: Frame, labels: list[int]) -> None:
        """Those between a call of Java code and the older Java frames, which do not need them."""
        stack, found = entry.stack, list[int]()
        with suppress(Damaged):
            position = Position(stack.word(entry.fp + 8), entry.fp + 16, stack.word(entry.fp))
            if step := self._calls.get(position.pc) or self._new_call(position.pc):
                self._stride(step, stack, position, found)
        labels += [each for each in found if self._labels.frames[each][0].kind == "native"]


def _is_code(target: Target, pc: int) -> bool:
    return bool((mapping := target.mapping_at(pc)) and "x" in mapping.permissions)
