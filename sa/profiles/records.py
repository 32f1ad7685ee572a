"""Pairing the profiles' records with their bytecodes, which is also how damage is found."""

from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.hotspot.layouts.profiles import HANDLER_ENTERED_FLAG
from sa.hotspot.layouts.value_classes import has_value_classes
from sa.oops.bodies import NO_OPCODE
from sa.oops.bytecodes import NAMES, OPCODES, Instruction, instructions
from sa.oops.method import Method
from sa.oops.method_data import Kind, MethodData, profile_layout
from sa.profiles.batch import ProfileBatch
from sa.target.columns import Column, Mask, are_among, column_of

HANDLER = 0xFF  # as a kind, since its record has the tag of an extra trap's

_KINDS_BY_NAME = {
    tuple(name for name in NAMES if name.startswith("if")): (Kind.BRANCH,),
    ("goto", "goto_w", "jsr", "jsr_w"): (Kind.JUMP,),
    ("tableswitch", "lookupswitch"): (Kind.MULTI_BRANCH,),
    ("ret",): (Kind.RET,),
    ("checkcast", "instanceof", "aastore"): (Kind.RECEIVER_TYPE, Kind.BIT),
    ("invokevirtual", "invokeinterface"): (Kind.VIRTUAL_CALL, Kind.VIRTUAL_CALL_TYPE),
    ("invokestatic", "invokespecial", "invokedynamic"): (Kind.COUNTER, Kind.CALL_TYPE),
}
_KINDS = {OPCODES[name]: kinds for names, kinds in _KINDS_BY_NAME.items() for name in names}
_WIDE, _AALOAD = OPCODES["wide"], OPCODES["aaload"]
_FITS = np.zeros((256, 256), np.bool_)  # by opcode and kind
for _opcode, _its_kinds in (_KINDS | {_WIDE: (Kind.RET,)}).items():
    _FITS[_opcode, _its_kinds] = True


class Records(NamedTuple):
    """A row for each record in a batch."""

    owner: Column
    start: Column  # the cell of its header
    header: Column
    kind: Column
    bci: Column
    opcode: Column

    def take(self, rows: Column | Mask) -> "Records":
        return Records(*(column[rows] for column in self))


class _Starts:
    """The cells at which some records start."""

    def __init__(self, batch: ProfileBatch) -> None:
        self._batch = batch
        self.cells: list[int] = []

    def add(self, owner: int, starts: list[int]) -> None:
        """These count from the start of their own profile."""
        first = int(self._batch.firsts[owner])
        self.cells += [first + start for start in starts]

    def records(self) -> Records:
        batch, starts = self._batch, column_of(self.cells)
        owners, headers = np.searchsorted(batch.ends, starts, "right"), batch.cells[starts]
        kinds = np.array(profile_layout(batch.vm).kinds)[headers & 0xFF]
        bcis = headers >> 16 & 0xFFFF
        return Records(owners, starts, headers, kinds, bcis, batch.bodies.opcodes(owners, bcis))


def paired_records(batch: ProfileBatch, more: dict[int, MethodData]) -> Records:
    """By owner and bci; at one bci a handler's is first, and extra ones are last.

    `more` has the profiles that may have any besides those of their bytecodes.
    """
    own = _own_records(batch)
    if not more:
        return own
    return _in_order(_handlers(batch, more), own, _extra_records(batch, more))


def _own_records(batch: ProfileBatch) -> Records:
    starts, damaged = _Starts(batch), set()
    walk, words = profile_layout(batch.vm).starts, batch.words
    spans = zip(batch.firsts.tolist(), batch.own_ends.tolist(), strict=True)
    for owner, (first, end) in enumerate(spans):
        try:
            starts.cells += walk(words, first, end)
        except Damaged:
            damaged.add(owner)
    found = starts.records()
    if has_value_classes(batch.vm):  # it notes types at an aaload, but counts nothing there
        is_load = (found.opcode == _AALOAD) & (found.kind == Kind.BIT)
        fits = is_load | _FITS[found.opcode, found.kind]
        is_kept = ~is_load | (found.header >> 32 != 0)  # which is a trap
    else:
        fits = is_kept = _FITS[found.opcode, found.kind]
    damaged.update(found.owner[~fits].tolist())
    if not damaged:
        return found if is_kept.all() else found.take(is_kept)
    starts = _Starts(batch)
    for owner in sorted(damaged):
        starts.add(owner, _recover(batch, owner))
    recovered = starts.records()
    return _in_order(
        found.take(is_kept & ~are_among(found.owner, column_of(list(damaged)))),
        _fitting(batch, recovered, _FITS[recovered.opcode, recovered.kind]),
    )


def _recover(batch: ProfileBatch, owner: int) -> list[int]:
    data = batch.profile(owner)
    try:
        code = Method(batch.vm, int(batch.body_heads.method[owner])).bytecodes
        expected = [(each.bci, kinds) for each in instructions(code) if (kinds := _kinds(each))]
    except Damaged as error:
        batch.lose(owner, f"the records of the bytecodes are missing: {error.cause}")
        return []
    sound = profile_layout(batch.vm).recover(data.cells, data.data_size // 8, expected)
    for bci in sorted({bci for bci, _ in expected} - {record.bci for record in sound}):
        batch.lose(owner, f"the record at bci {bci} is missing: it cannot be decoded")
    return [record.start for record in sound]


def _extra_records(batch: ProfileBatch, profiles: dict[int, MethodData]) -> Records:
    starts = _Starts(batch)
    for owner, data in profiles.items():
        try:
            if data.extra_records:
                starts.add(owner, [record.start for record in data.extra_records])
        except Damaged as error:
            batch.lose(owner, f"the extra trap records are missing: {error.cause}")
    return _with_bytecodes(batch, starts.records())


def _handlers(batch: ProfileBatch, profiles: dict[int, MethodData]) -> Records:
    starts = _Starts(batch)
    for owner, data in profiles.items():
        by_bci: dict[int, int] = {}  # several ranges may share a handler
        try:
            for record in data.handler_records:
                if record.bci not in by_bci or data.cells[record.start] & HANDLER_ENTERED_FLAG:
                    by_bci[record.bci] = record.start
        except Damaged as error:
            batch.lose(owner, f"the records of parameters and handlers are missing: {error.cause}")
        if by_bci:
            starts.add(owner, list(by_bci.values()))
    found = _with_bytecodes(batch, starts.records())
    return found._replace(kind=np.full_like(found.kind, HANDLER))


def _with_bytecodes(batch: ProfileBatch, records: Records) -> Records:
    return _fitting(batch, records, records.opcode != NO_OPCODE)


def _fitting(batch: ProfileBatch, records: Records, fits: Mask) -> Records:
    strays = records.take(~fits)
    for owner, bci in zip(strays.owner.tolist(), strays.bci.tolist(), strict=True):
        batch.lose(owner, f"the record at bci {bci} is missing: it fits no bytecode")
    return records.take(fits)


def _in_order(*parts: Records) -> Records:
    records = Records(*map(np.concatenate, zip(*parts, strict=True)))
    return records.take(np.argsort(records.owner << 16 | records.bci, kind="stable"))


def _kinds(instruction: Instruction) -> tuple[int, ...]:
    opcode = instruction.opcode
    return _KINDS.get(instruction.operands[0] if opcode == _WIDE else opcode, ())
