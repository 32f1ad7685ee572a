"""Which inlined method a running thread is in, when only some pcs have a description."""

from sa.code.scopes import PcDesc
from sa.sampling.code_map import CodeMap
from sa.stacks.sites import Code, FrameSite
from sa.target.arch import X86_64
from sa.target.disassembler import disassemble

_WINDOW = 256  # bytes that are searched for a jump
_MAX_JUMPS = 6
_AARCH64_BRANCHES = ("b.", "cbz", "cbnz", "tbz", "tbnz")


def site_near(code_map: CodeMap, code: Code, pc: int, *, is_thorough: bool) -> FrameSite:
    """That of the next described pc: in the order of the code, or else on its likeliest path."""
    debug = code.debug
    nmethod = debug.nmethod
    if pc < nmethod.code_begin + nmethod.frame_complete_offset and not nmethod.is_osr:
        return code_map.in_method(code, 0)
    desc = debug.pc_desc_at(pc + 1, or_next=True) if nmethod.tier else None
    # A description that is no safepoint's covers the code before it, and needs no guess.
    if is_thorough and nmethod.tier and (not desc or _pc_of(code, desc) in code.oop_maps):
        desc = _first_on_likely_path(code_map, code, pc)
    if not desc:
        return code_map.in_method(code)
    return code_map.in_scopes(code, debug.scope(desc.scope_offset).chain(), desc)


def _first_on_likely_path(code_map: CodeMap, code: Code, pc: int) -> PcDesc | None:
    """Compilers put the likelier arm of a branch next, and close a loop with a branch back."""
    target, taken = code_map.vm.target, set()
    is_x86 = target.arch == X86_64
    earliest = pc + 1  # a call that returns to the pc itself is over
    for _ in range(_MAX_JUMPS):
        desc = code.debug.pc_desc_at(earliest, or_next=True)
        end = min(_pc_of(code, desc) if desc else code.range.stop, pc + _WINDOW)
        for each in disassemble(target.arch, target.peek(pc, end - pc), pc):
            name = each.mnemonic
            if name == "ret":
                return None
            is_jump = name in ("jmp", "b")
            if is_jump or name.startswith("j" if is_x86 else _AARCH64_BRANCHES):
                goal = each.operands.rpartition(" ")[2].lstrip("#")
                to = int(goal, 16) if goal.startswith("0x") and goal.isalnum() else 0
                if to in code.range and (is_jump or to < each.address) and each not in taken:
                    taken.add(each)
                    pc = earliest = to
                    break
        else:
            return desc
    return code.debug.pc_desc_at(earliest, or_next=True)


def _pc_of(code: Code, desc: PcDesc) -> int:
    return code.range.start + desc.pc_offset
