"""How to get from a pc to its caller, worked out once for all the samples that have that pc.

The unwinder and the lookahead are run on a stand-in for a stack, each of whose slots holds its own
address with a mark. What they return then shows where they found it.
"""

import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.errors import Damaged
from sa.sampling.code_map import CodeMap
from sa.stacks.running import caller_by, caller_of_whole
from sa.stacks.sites import Code
from sa.target.arch import X86_64
from sa.target.frame_pointer import ENDS_IN_CALL
from sa.target.lookahead import End, paths, tail_called
from sa.target.stack import Cpu, Stack
from sa.target.unwind import Unwinder

_SP, _FP, _MARK = 1 << 32, 2 << 32, 1 << 40
_NEAR = 1 << 24
_EPILOGUE = 32  # bytes
_TAIL = 16  # bytes; a C compiler may put a few instructions between `pop rbp` or `leave` and `ret`
_RESTORES_RBP = re.compile(rb"(?<![\x41\x89\x8b])\x5d|(?<![\x31\x85])\xc9")
# x86-64: the pc is at `pop rbp` or at what lies between that and `ret`, which is a safepoint poll.
_LEAVES_FRAME = re.compile(rb"(\x5d|\xc3|\x49\x3b|\x0f\x87|\x4d\x8b|\x41\x85|\x85\x05|\x49\xba)")
# From one byte before the pc: a push or pop, a call with a pop after it, or a jump after `pop rbp`.
_MOVES_SP = re.compile(rb".(\xe8....)?(\x41?[\x50-\x5f]|\x8f)|\x5d\xe9", re.DOTALL)


class Stride(NamedTuple):
    """The way from a frame to its caller's."""

    is_from_fp: bool
    size: int  # from the stack or frame pointer to the caller's stack pointer
    pc_at: int = -8  # from there to the return address
    fp_at: int = -16  # and to the caller's frame pointer; 0 if that is still in its register


FIRST_FRAME = Stride(False, 0)  # of a thread
_FROM_RBP = Stride(True, 16)


class _MarkedStack(Stack):
    def __init__(self) -> None:
        self.low, self.high, self.data = _SP, _FP + _NEAR, b""

    def word(self, address: int) -> int:
        return address | _MARK


class Strides:
    """Each method gives None where no one stride holds for every sample."""

    def __init__(self, code_map: CodeMap) -> None:
        self._target = code_map.vm.target
        self.unwinder = Unwinder(self._target)

    def of_native(self, pc: int, after_call: bool) -> Stride | None:
        with suppress(Damaged):
            if self._target.arch == X86_64 and self._is_in_rbp_frame(pc, after_call):
                return _FROM_RBP
            own, *caller = islice(self.unwinder.steps(self._cpu(pc, after_call)), 2)
            if not own.signal:
                return _stride_to(caller[0].cpu) if caller else FIRST_FRAME
        return None

    def of_stub(self, pc: int, code: Code) -> Stride | None:
        if "adapters" in code.name:  # which move the stack pointer by what the callee needs
            return None
        found = paths(self._target, self._cpu(pc), code.range)
        returns = [cpu for end, cpu in found if end == End.RETURN]
        callers = returns or [tail_called(cpu) for _, cpu in found]
        strides = set(map(_stride_to, callers))
        return strides.pop() if len(strides) == 1 else None

    def of_method(self, pc: int, code: Code, nmethod: NMethod, after_call: bool) -> Stride | None:
        """Its frame is whole, except while it is built or taken down, and around C1's pushes."""
        if code.frame_size <= 0 or nmethod.code_begin < nmethod.stub_begin <= pc:
            return None
        body = nmethod.code_begin + nmethod.frame_complete_offset
        if pc < body and not nmethod.is_osr:
            for _, cpu in paths(self._target, self._cpu(pc), range(pc, body)):
                if cpu.pc == body:
                    return _stride_to(caller_of_whole(cpu, code))
            return None
        if not after_call and self._may_leave_frame(pc):
            for end, cpu in paths(self._target, self._cpu(pc), range(pc, pc + _EPILOGUE)):
                if end == End.RETURN:
                    return _stride_to(cpu)
        if self._target.arch == X86_64 and not _MOVES_SP.match(self._target.peek(pc - 1, 8)):
            return Stride(False, code.frame_size)
        found = paths(self._target, self._cpu(pc), code.range, code.oop_maps)
        return _stride_to(caller_by(found[0], code)) if found else None

    def follows_call(self, pc: int) -> bool:
        before = self._target.peek(pc - 6, 6)
        if self._target.arch == X86_64:
            return bool(ENDS_IN_CALL.search(before))
        instruction = int.from_bytes(before[2:], "little")
        return instruction >> 26 == 0x25 or instruction & 0xFFFFFC1F == 0xD63F0000  # bl, blr

    def _is_in_rbp_frame(self, pc: int, after_call: bool) -> bool:
        table = self.unwinder.table_at(pc)
        if not (table and table.follows_rbp_prologue(pc - after_call)):
            return False
        return after_call or not _RESTORES_RBP.search(self._target.read(pc - _TAIL, _TAIL))

    def _may_leave_frame(self, pc: int) -> bool:
        if self._target.arch != X86_64:
            return True
        ahead = self._target.peek(pc, _EPILOGUE)
        return b"\xc3" in ahead and bool(_LEAVES_FRAME.match(ahead))

    def _cpu(self, pc: int, after_call: bool = False) -> Cpu:
        arch = self._target.arch
        return Cpu(arch, _MarkedStack(), pc, {arch.sp: _SP, arch.fp: _FP}, {}, after_call)


def _stride_to(caller: Cpu) -> Stride | None:
    sp = caller.sp
    base = _FP if sp > _FP - _NEAR else _SP
    pc_at, fp_at = (caller.pc ^ _MARK) - sp, (caller.fp ^ _MARK) - sp
    if not 0 < sp - base < _NEAR or not -_NEAR < pc_at < 0:
        return None
    # An unknown frame pointer was saved below the stack pointer, and so has been restored.
    return Stride(base == _FP, sp - base, pc_at, fp_at if -_NEAR < fp_at < 0 else 0)
