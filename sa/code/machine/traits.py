"""Safepoint polls and vector instructions, told from an instruction's text."""

import re
from collections.abc import Collection, Iterable, Iterator

from sa.target.arch import AARCH64, PPC64LE, X86_64, Arch
from sa.target.disassembler import MachineInstruction

# A poll is a read whose result is dropped or, on PPC64, a trap on one bit.
_POLLS = {
    X86_64: re.compile(r"test dword ptr \[(r\w+|rip [+-] \w+)\], eax"),
    AARCH64: re.compile(r"ldr wzr, \[x\d+\]"),
    PPC64LE: re.compile(r"ld r?0, 0\(r?\d+\)|t(di 5,|dlgei|dlnli) .*"),
}
# Scalar code negates with the packed xor and and, so those are left out.
_ARITHMETIC = {
    X86_64: re.compile(
        r"v?(p(add|sub|mul|madd|and|or|xor|ternlog|s[lr][la]|ro[lr]|min|max|abs|avg|cmp|opcnt)\w*"
        r"|(add|sub|mul|div|min|max|sqrt|round|cmp|fn?m(add|sub)\d+|cvt\w+2)p[sd]) .*"
    ),
    AARCH64: re.compile(r"(?!mov|fmov|cnt|addv|dup|ld|st)\w+ [vz]\d+\.(\d+[bhsd]|[bhsd],).*"),
    PPC64LE: re.compile(r"x?v(add|sub|mul|div|min|max|s[lr]|abs|neg|sqrt|n?m(add|sub))\w* .*"),
}
_STORES = {
    X86_64: re.compile(r"v?mov(dq[ua]\d*|ups|upd) \w+ ptr \[(?!rsp).*\](?: {k\d})?, (\w+)"),
    AARCH64: re.compile(r"st[rp] (q\d+), (?!.*\[sp).*"),
    PPC64LE: re.compile(r"stxv\w* (\w+),.*"),
}
_ZEROING = re.compile(r"\w*xor\w* (\w+), \1(, \1)?")
_X86_BITS = {"xmm": 128, "ymm": 256, "zmm": 512}


def is_poll(arch: Arch, text: str) -> bool:
    return bool(_POLLS[arch].fullmatch(text))


def vector_widths(
    arch: Arch, code: Iterable[MachineInstruction], in_loops: Collection[int]
) -> Iterator[int]:
    """The width in bits of each instruction that computes on vectors, or stores them in a loop.

    Stores of zeros do not count, as that is how every new array is cleared.
    """
    arithmetic, stores = _ARITHMETIC[arch].fullmatch, _STORES[arch].fullmatch
    zeros: set[str] = set()  # registers, by number
    for instruction in code:
        if not (mnemonic := instruction.mnemonic).startswith(("v", "p", "x")) and (
            arch is X86_64 and "mm" not in instruction.operands
        ):
            continue
        text = f"{mnemonic} {instruction.operands}"
        if zeroing := _ZEROING.fullmatch(text):
            zeros.add(_number(zeroing[1]))
        elif store := stores(text):
            if instruction.address in in_loops and _number(store.groups()[-1]) not in zeros:
                yield _width(arch, text)
        else:
            zeros.discard(_number(instruction.operands.partition(",")[0]))
            if arithmetic(text):
                yield _width(arch, text)


def _number(register: str) -> str:
    return register.lstrip("xyzmvsq")


def _width(arch: Arch, text: str) -> int:
    if arch is X86_64:
        return max((bits for name, bits in _X86_BITS.items() if name in text), default=128)
    return 64 if re.search(r"v\d+\.(8b|4h|2s)", text) else 128
