"""Finding x86-64's frame pointer for a thread that was left asleep, and so has only pc and sp."""

import re

from sa.errors import Damaged
from sa.target.base import Target
from sa.target.eh_frame import Rules
from sa.target.stack import Cpu

RBP = 6  # in DWARF's numbering
_PROLOGUE = 96  # bytes
_RESERVES = re.compile(rb"\x48\x83\xec(.)|\x48\x81\xec(....)", re.DOTALL)  # sub rsp, N
ENDS_IN_CALL = re.compile(
    rb"(\xe8....|\xff[\x10-\x17\xd0-\xd7]|\xff[\x14\x50-\x57].|\xff\x54..|\xff[\x15\x90-\x97]....)\Z",
    re.DOTALL,
)
_MAX_EXTRA = 1 << 16  # bytes of pushed arguments and of alloca


def guess_frame_pointer(target: Target, cpu: Cpu, rules: Rules) -> int:
    """The prologue tells the least size of the frame. Beyond it, the first return address ends it.

    Starting there passes over the return addresses of earlier calls, which linger among the locals.
    """
    pushed = -min(rules.saved.values(), default=-16) - 16
    prologue = target.read(rules.function, min(_PROLOGUE, cpu.pc - rules.function))
    found = _RESERVES.search(prologue)
    lowest = cpu.sp + pushed + (int.from_bytes(found[1] or found[2], "little") if found else 0)
    for fp in range(lowest + 15 & ~15, min(lowest + _MAX_EXTRA, cpu.stack.high - 8), 16):
        address = cpu.stack.word(fp + 8)
        mapping = target.mapping_at(address - 6)
        is_code = mapping and "x" in mapping.permissions
        if is_code and ENDS_IN_CALL.search(target.read(address - 6, 6)):
            return fp
    raise Damaged(f"the frame of the native code at {cpu.pc:#x} cannot be found")
