"""The unwind rules of a loaded module, found through its sorted `.eh_frame_hdr`."""

import io
import re
import struct
from bisect import bisect_right
from typing import Any, NamedTuple

from elftools.dwarf.callframe import CallFrameInfo
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.structs import DWARFStructs

from sa.errors import Damaged, bounded
from sa.target.memory import Memory
from sa.target.module import Module

_PT_GNU_EH_FRAME = 0x6474E550
_USUAL_HEADER = b"\x01\x1b\x03\x3b"  # version 1, and 32-bit entries relative to the header
_RBP_PROLOGUE = re.compile(
    rb"""
    .{12} (?P<size>....) (?: \0 | \x04.... )        # the function's size, and augmentation data
    (?P<push>[\x41\x45]) \x0e\x10 \x86\x02          # after 1 byte, or 5: rbp is saved
    (?P<move>[\x41-\x7f]) \x0d\x06                  # and then the frame is found from it
    """,
    re.VERBOSE | re.DOTALL,
)
_MAX_ENTRY = 1 << 20
_STRUCTS = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)

# DWARF operations with their arguments.
Expression = list[tuple[str, list[int]]]


class Rules(NamedTuple):
    """How to find the caller's registers from one pc. Registers have their DWARF numbers."""

    frame_address: Expression  # gives the caller's stack pointer
    saved: dict[int, int]  # by register, where it is saved relative to that address
    moved: dict[int, int]  # by register, the other register that holds it
    lost: frozenset[int]
    function: int  # the address at which it starts


# The offsets in a function from which each of its rules holds. The last is its end, with None.
_Rows = tuple[list[int], list[Rules | None]]


class UnwindTable:
    def __init__(self, memory: Memory, module: Module) -> None:
        self._memory = memory
        self._index = memoryview(b"").cast("i")  # pairs of a function and its entry
        self._header = 0
        self._decoded: dict[int, _Rows] = {}  # by the address of the entry
        for segment in module.segments:
            if segment.type == _PT_GNU_EH_FRAME:
                self._header = module.bias + segment.vaddr
                kind, _, count = struct.unpack("<4siI", memory.read(self._header, 12))
                if kind == _USUAL_HEADER and bounded(count, 1 << 22, "the size of .eh_frame_hdr"):
                    self._index = memoryview(memory.read(self._header + 12, 8 * count)).cast("i")

    def rules_at(self, pc: int) -> Rules | None:
        function, entry = self._function_before(pc)
        if not entry:
            return None
        if entry not in self._decoded:
            self._decoded[entry] = self._decode(entry, function)
        offsets, rules = self._decoded[entry]
        return rules[bisect_right(offsets, pc - function) - 1]

    def size_of(self, function: int) -> int:
        """Of the function that starts at this address, or 0 if none does."""
        start, entry = self._function_before(function)
        return self._memory.u32(entry + 12) if entry and start == function else 0

    def follows_rbp_prologue(self, pc: int) -> bool:
        """Whether x86-64's function at the pc began with `push rbp` and has since set rbp.

        That shows in the first bytes of its entry, which takes a hundred times as long to decode.
        """
        function, entry = self._function_before(pc)
        if not (entry and (match := _RBP_PROLOGUE.match(self._memory.peek(entry, 32)))):
            return False
        prologue = sum(advance & 0x3F for advance in match["push"] + match["move"])
        return prologue <= pc - function < int.from_bytes(match["size"], "little")

    def _function_before(self, pc: int) -> tuple[int, int]:
        """Its address and that of its entry, or zeros."""
        row = 2 * (bisect_right(self._index[::2], pc - self._header) - 1)
        if row < 0:
            return 0, 0
        return self._header + self._index[row], self._header + self._index[row + 1]

    def _decode(self, entry: int, function: int) -> _Rows:
        description = self._entry(entry)
        common = self._entry(entry + 4 - int.from_bytes(description[4:8], "little"))
        # The two entries alone make a section, once one points to the other at its new distance.
        section = common + description[:4] + struct.pack("<I", len(common) + 4) + description[8:]
        try:
            return _decode_rows(section, function)
        except Exception as error:  # pyelftools meets bad input with errors of any type
            raise Damaged(f"the unwind table for {function:#x} cannot be decoded") from error

    def _entry(self, address: int) -> bytes:
        size = bounded(self._memory.u32(address), _MAX_ENTRY, "the size of an unwind entry")
        return self._memory.read(address, 4 + size)


def _decode_rows(section: bytes, start: int) -> _Rows:
    entries = CallFrameInfo(io.BytesIO(section), len(section), 0, _STRUCTS, True).get_entries()
    function = entries[1]
    table = function.get_decoded().table
    offsets = [row["pc"] - function["initial_location"] for row in table]
    return [*offsets, function["address_range"]], [*(_rules(row, start) for row in table), None]


def _rules(row: dict[Any, Any], start: int) -> Rules:
    cfa = row["cfa"]
    frame_address = [(f"DW_OP_breg{cfa.reg}", [cfa.offset])]
    if cfa.expr:
        parsed = DWARFExprParser(_STRUCTS).parse_expr(cfa.expr)
        frame_address = [(each.op_name, each.args) for each in parsed]
    rules = {number: rule for number, rule in row.items() if isinstance(number, int)}
    followed = ("OFFSET", "REGISTER", "SAME_VALUE")
    return Rules(
        frame_address,
        {number: rule.arg for number, rule in rules.items() if rule.type == "OFFSET"},
        {number: rule.arg for number, rule in rules.items() if rule.type == "REGISTER"},
        frozenset(number for number, rule in rules.items() if rule.type not in followed),
        start,
    )
