"""The frame that an nmethod's entry builds, decoded from its machine code.

Prologues are a handful of fixed encodings, so this needs no disassembler.
"""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.schema import SHOWN, json_form
from sa.target.arch import AARCH64, PPC64LE, X86_64, Arch

_WINDOW = 1024  # room for a class initialization barrier and a stack bang for each page of frame


@json_form(code_bytes=SHOWN)
class Prologue(NamedTuple):
    """The instructions that build an nmethod's frame."""

    begin: int  # the verified entry, or the OSR entry
    end: int  # just past the last instruction that builds the frame
    stack_bytes: int  # the whole frame, return address included; 0 if it builds none
    saved_registers: tuple[str, ...]
    is_patched: bool  # a jump was written over its start, to keep new calls out

    @property
    def code_bytes(self) -> int:
        return self.end - self.begin


class _Frame(NamedTuple):
    length: int  # of the code that builds it
    size: int
    saved: tuple[str, ...]


def read_prologue(nmethod: NMethod) -> Prologue | None:
    """An nmethod's prologue; None if it has a frame, but builds it in no known way."""
    begin = nmethod.osr_entry if nmethod.is_osr else nmethod.verified_entry
    if not nmethod.tier and not nmethod.oop_maps:  # a method handle intrinsic only jumps
        return Prologue(begin, begin, 0, (), False)
    code = nmethod.read_section(range(begin, min(begin + _WINDOW, nmethod.code_end)))
    return decode_prologue(nmethod.vm.target.arch, code, begin)


def decode_prologue(arch: Arch, code: bytes, address: int) -> Prologue | None:
    decode, patch = _DECODERS[arch]
    frame = decode(code)
    if frame is None:
        return None
    return Prologue(address, address + frame.length, *frame[1:], bool(patch.match(code)))


_X86_FRAME = re.compile(
    rb"""
    (?: (?: \x89\x84\x24 ..[\x80-\xff]\xff     # mov [rsp - n], eax: a stack bang
          | \A\xe9.... [\x80-\xff]\xff )+      #   or what a jump has left of one
      | \A (?: \xe9.... | \x0f\x1f\x44\0\0 )?  # or the entry, perhaps with a nop or a jump on it
      | (?= \x48\x81\xec.... \x48\x89[\x2c\x6c\xac]\x24 )  # or a frame behind a barrier
    )
    (?= \x55 | \x48[\x81\x83]\xec )
    (?P<push> \x55 (?: \x48\x8b\xec | \x48\x89\xe5 )? )?            # push rbp; mov rbp, rsp
    (?: \x48\x83\xec (?P<sub8>.) | \x48\x81\xec (?P<sub32>....) )?  # sub rsp, n
    (?(push) | (?P<save> \x48\x89 (?: \x2c\x24 | \x6c\x24. | \xac\x24.... ) )? )  # mov [rsp+n], rbp
    """,
    re.X | re.S,
)
# The jump hides the amount of a leading `sub rsp`, but rbp is always saved at the frame's top.
_X86_PATCHED_SUB = re.compile(rb"\xe9....\0\0\x48\x89(?:\x2c\x24|\x6c\x24(.)|\xac\x24(....))", re.S)


def _x86_frame(code: bytes) -> _Frame | None:
    if match := _X86_PATCHED_SUB.match(code):
        slot = int.from_bytes(match[1] or match[2] or b"", "little")
        return _Frame(match.end(), slot + 16, ("rbp",))
    if not (match := _X86_FRAME.search(code)):
        return None
    size = 16 if match["push"] else 8
    size += int.from_bytes(match["sub8"] or match["sub32"] or b"", "little")
    return _Frame(match.end(), size, ("rbp",) if match["push"] or match["save"] else ())


def _aarch64_frame(code: bytes) -> _Frame | None:
    length = size = scratch = 0
    saved: tuple[str, ...] = ()
    for count, word in enumerate(_words(code), 1):
        immediate = word >> 5 & 0xFFFF
        if word & 0xFF8003FF == 0xD10003FF:  # sub sp, sp, #n
            size += (word >> 10 & 0xFFF) << (12 if word & 1 << 22 else 0)
        elif word == 0xCB2863FF:  # sub sp, sp, x8
            size += scratch
        elif word & 0xFF407FFF == 0xA9007BFD and not saved:  # stp x29, x30, [sp, #n]
            saved = ("x29", "x30")
            if word & 1 << 23:  # which moves sp first
                size -= 8 * _signed(word >> 15, 7)
            else:
                return _Frame(4 * count, size, saved)
        elif word & 0xFF80001F == 0xD2800008:  # movz x8, #n
            scratch = immediate << 16 * (word >> 21 & 3)
            continue
        elif word & 0xFF80001F == 0xF2800008:  # movk x8, #n
            scratch |= immediate << 16 * (word >> 21 & 3)
            continue
        elif word & 0xFFC003FF == 0xB24003E8:  # orr x8, xzr, #n: a rotated run of ones
            ones = (2 << (word >> 10 & 63)) - 1
            scratch = (ones << 64 | ones) >> (word >> 16 & 63) & (1 << 64) - 1
            continue
        elif size and word != 0x910003FD:  # anything but mov x29, sp
            break
        length = 4 * count
    return _Frame(length, size, saved) if size else None


def _ppc64_frame(code: bytes) -> _Frame | None:
    words = _words(code)
    values = [0] * 32  # of the constants that a large frame's size is built from
    for index, word in enumerate(words):
        size = 0
        opcode, first, second, low = word >> 26, word >> 21 & 31, word >> 16 & 31, word & 0xFFFF
        if opcode in (14, 15):  # addi, addis; li and lis where the second register is 0
            values[first] = (second and values[second]) + (_signed(low, 16) << 16 * (opcode - 14))
        elif opcode in (24, 25):  # ori, oris
            values[second] = values[first] | low << 16 * (opcode - 24)
        elif word & 0xFC00FFFF == 0x780007C6:  # sldi by 32
            values[second] = values[first] << 32
        elif word & 0xFFFF0003 == 0xF8210001:  # stdu r1, -n(r1)
            size = -_signed(low & ~3, 16)
        elif word & 0xFFFF07FF == 0x7C21016A:  # stdux r1, r1, register
            size = -values[word >> 11 & 31]
        if size > 0:
            # The link register goes to offset 16 of the caller's frame, before or just after.
            saves = [at for at in range(len(words[: index + 2])) if _saves_link(words[at])]
            return _Frame(4 * max([index, *saves]) + 4, size, ("r1", "lr") if saves else ("r1",))
    return None


def _saves_link(word: int) -> bool:
    return word & 0xFC00FFFF == 0xF8000010  # std register, 16(register)


def _words(code: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(code) // 4}I", code)


def _signed(value: int, bits: int) -> int:
    return (value & (1 << bits) - 1) - ((value >> bits - 1 & 1) << bits)


# The decoder, and the jump or trap with which the VM closes an entry.
_DECODERS: dict[Arch, tuple[Callable[[bytes], _Frame | None], re.Pattern[bytes]]] = {
    X86_64: (_x86_frame, re.compile(rb"\xe9")),
    AARCH64: (_aarch64_frame, re.compile(rb"...[\x14-\x17]|\xc1\xd5\xbb\xd4", re.S)),
    PPC64LE: (_ppc64_frame, re.compile(rb"...[\x48-\x4b]|\0\0\0\0", re.S)),
}
