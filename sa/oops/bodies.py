"""The bytecodes and line tables of many methods at once, as numpy columns."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import BREAKPOINT, JAVA_OPCODES, LENGTHS
from sa.oops.lines import line_decoder
from sa.oops.method import MAX_WORDS, ConstMethod, Method, has_flat_opcodes, table_bits
from sa.target.columns import Column, Mask, ScatteredPieces, column_of
from sa.types.columns import columns

NO_OPCODE = BREAKPOINT
NO_LINE = np.iinfo(np.int64).min
_JAVA_OPCODES = np.array([JAVA_OPCODES.get(raw, NO_OPCODE) for raw in range(256)])
_LENGTHS = np.array([*LENGTHS, 0])
_BCI_BITS = 16
_OVERHANG = 8  # so that operands can be fetched from any place, and judged afterwards


class BodyHeads(NamedTuple):
    """What the ConstMethod of each method says about the body that follows it."""

    method: Column
    const: Column
    pool: Column
    size: Column  # in bytes; 0 if it cannot be read or is impossible
    code_size: Column
    has_lines: Column

    @classmethod
    def read(cls, vm: HotSpot, methods: Column, consts: Column) -> "BodyHeads":
        fields = ConstMethod.constants, ConstMethod.size_in_words, ConstMethod.code_size
        pools, words, code_sizes, bits = columns(vm, ConstMethod, consts, *fields, ConstMethod.bits)
        sizes = 8 * words - ConstMethod.sizeof(vm)
        is_sound = (words > 0) & (words <= MAX_WORDS) & (sizes >= code_sizes)
        has_lines = bits & table_bits(vm)["linenumber_table"]
        return cls(methods, consts, pools, sizes * is_sound, code_sizes, has_lines)


class Bodies:
    """An `owner` is the position of a method among the heads."""

    def __init__(self, vm: HotSpot, heads: BodyHeads) -> None:
        self._vm = vm
        self._heads = heads
        starts = (heads.const + ConstMethod.sizeof(vm)) * (heads.size > 0)
        pieces = ScatteredPieces(vm.target, starts, heads.size)
        self.is_read: Mask = pieces.is_read
        self._content = bytearray(pieces.joined() + bytes(_OVERHANG))
        self._bytes = np.frombuffer(self._content, np.uint8)
        self._ends = np.cumsum(heads.size * self.is_read)
        self._firsts = self._ends - heads.size * self.is_read
        self._code_sizes = heads.code_size * self.is_read

    def code(self, owner: int) -> bytes:
        """Only after `opcodes` are those that it was asked about as in `Method.bytecodes`."""
        first = self._firsts[owner]
        return bytes(self._content[first : first + self._code_sizes[owner]])

    def opcodes(self, owners: Column, bcis: Column) -> Column:
        """As in the class file, or `NO_OPCODE`."""
        sizes = self._code_sizes[owners]
        places = self._firsts[owners] + np.minimum(bcis, sizes)
        is_altered = (self._bytes[places] == BREAKPOINT) | has_flat_opcodes(self._vm)
        for owner in set(owners[is_altered].tolist()):
            self._restore(owner)
        opcodes = _JAVA_OPCODES[self._bytes[places]]
        return np.where((bcis < sizes) & (bcis + _LENGTHS[opcodes] <= sizes), opcodes, NO_OPCODE)

    def operands(self, owners: Column, bcis: Column, code: str) -> Column:
        """The first operand of bytecodes that `opcodes` has found, by its `struct` format."""
        kind = np.dtype(code)
        count = len(self._content) - kind.itemsize + 1
        at_every_byte = np.ndarray(count, kind, self._content, strides=(1,))
        return np.asarray(at_every_byte[self._firsts[owners] + bcis + 1], np.int64)

    def lines(self, owners: Column, bcis: Column) -> tuple[Column, list[int]]:
        """As `Method.line_at` gives them, or `NO_LINE`; and the owners whose tables have no end."""
        is_wanted = np.zeros(len(self._ends), np.bool_)
        is_wanted[owners] = True
        keys, lines, endless = self._entries(np.flatnonzero(is_wanted * self._heads.has_lines))
        wanted = owners << _BCI_BITS | bcis
        at = np.searchsorted(keys, wanted)
        at -= keys[at] != wanted  # the first exact hit wins, and else the last entry before
        return np.where(keys[at] >> _BCI_BITS == owners, lines[at], NO_LINE), endless

    def _entries(self, owners: Column) -> tuple[Column, Column, list[int]]:
        """Owner and bci as one number, in order and with a last one that is no method's."""
        decoder = line_decoder(self._vm)
        starts, ends = (self._firsts + self._code_sizes)[owners], self._ends[owners]
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        tables = [decoder.match(self._content, start, end) for start, end in spans]
        has_end = np.array([table is not None for table in tables], np.bool_)
        steps = decoder.steps(b"".join([table[0] for table in tables if table]))
        is_end = np.frombuffer(steps.codes, np.uint8) == 0
        table_of = np.cumsum(is_end) - is_end
        sums = np.cumsum(column_of(steps.bcis)), np.cumsum(column_of(steps.lines))
        bcis, lines = (each - np.append(0, each[is_end])[table_of] for each in sums)
        holders = owners[has_end][table_of]
        rows = np.flatnonzero(~is_end & (bcis >= 0) & (bcis < self._code_sizes[holders]))
        keys = np.append((holders << _BCI_BITS | bcis)[rows], len(self._ends) << _BCI_BITS)
        order = np.argsort(keys, kind="stable")
        return keys[order], np.append(lines[rows], NO_LINE)[order], owners[~has_end].tolist()

    def _restore(self, owner: int) -> None:
        with suppress(Damaged):  # the opcode then stays one that no record fits
            code = Method(self._vm, int(self._heads.method[owner])).bytecodes
            if len(code) == self._code_sizes[owner]:
                self._content[self._firsts[owner] : self._firsts[owner] + len(code)] = code
