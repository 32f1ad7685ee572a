"""Line tables, as a ConstMethod keeps them after its bytecodes.

Each entry is a step in bci and in line. Small steps share one byte. Others are an escape and then
two variable-length numbers. A zero ends the table.
"""

import re
from typing import NamedTuple

from sa.hotspot.layouts.encodings import compressed_ints_avoid_zero
from sa.hotspot.streams import compressed_stream
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

_ESCAPE = 0xFF


class LineSteps(NamedTuple):
    """The entries of one or more tables. The end of each is an entry too."""

    codes: bytes  # the first byte of each entry, which is 0 for an end
    bcis: list[int]
    lines: list[int]


class LineDecoder(dict[bytes, int]):
    """Few of the long numbers are distinct, so it keeps each by its encoding."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        number = rb"[\xc0-\xff]{0,4}+" + (rb"[^\0]" if compressed_ints_avoid_zero(vm) else rb".")
        self._escapes = re.compile(rb"\xff(%s)(%s)" % (number, number), re.S)
        # Finds the table that starts at a position, unless it has no end. The group is atomic,
        # because before Python 3.11.5 a possessive one keeps what a failed round has taken.
        table = rb"(?>(?:[\1-\xfe]++|\xff%s%s)*)\0" % (number, number)
        self.match = re.compile(table, re.S).match

    def __missing__(self, encoded: bytes) -> int:
        number = self[encoded] = compressed_stream(self._vm, encoded).signed()
        return number

    def steps(self, tables: bytes) -> LineSteps:
        """`tables` holds whole entries, as `match` finds them."""
        parts = self._escapes.split(tables)
        codes = bytes([_ESCAPE]).join(parts[::3])
        bcis, lines = map(self.__getitem__, parts[1::3]), map(self.__getitem__, parts[2::3])
        return LineSteps(
            codes,
            [next(bcis) if code == _ESCAPE else code >> 3 for code in codes],
            [next(lines) if code == _ESCAPE else code & 7 for code in codes],
        )


line_decoder = per_vm(LineDecoder)
