"""Pairing a profile's records with their bytecodes, which is also how damage is found."""

from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.layouts.value_classes import has_value_classes
from sa.oops.bytecodes import NAMES, OPCODES, Instruction, instruction_at, instructions
from sa.oops.method_data import Kind, MethodData, ProfileRecord, profile_layout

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
_WIDE = OPCODES["wide"]

Paired = tuple[ProfileRecord, Instruction]


def paired_records(data: MethodData, code: bytes, lost: list[str]) -> list[Paired]:
    """The bytecodes' records, then the extra ones. What is damaged is described in `lost`."""
    pairs = _own_records(data, code, lost)
    try:
        return pairs + [(each, instruction_at(code, each.bci)) for each in data.extra_records]
    except Damaged as error:
        lost.append(f"the extra trap records are missing: {error.cause}")
        return pairs


def _own_records(data: MethodData, code: bytes, lost: list[str]) -> list[Paired]:
    cells = data.cells
    loads: list[Paired] = []
    with suppress(Damaged):
        pairs = [(record, instruction_at(code, record.bci)) for record in data.records]
        if has_value_classes(data.vm):  # it notes types at an aaload, but counts nothing there
            loads = [pair for pair in pairs if pair[1].name == "aaload"]
            pairs = [pair for pair in pairs if pair[1].name != "aaload"]
        if not [
            record
            for record, instruction in pairs
            if record.kind not in (_KINDS.get(instruction.opcode) or _kinds(instruction))
        ]:
            return pairs + [pair for pair in loads if _has_trap(cells, pair[0])]
    profiled = {each.bci: each for each in instructions(code) if _kinds(each)}
    expected = [(bci, _kinds(instruction)) for bci, instruction in profiled.items()]
    sound = profile_layout(data.vm).recover(cells, data.data_size // 8, expected)
    for bci in sorted(profiled.keys() - {record.bci for record in sound}):
        lost.append(f"the record at bci {bci} is missing: it cannot be decoded")
    return [(record, profiled[record.bci]) for record in sound]


def _kinds(instruction: Instruction) -> tuple[int, ...]:
    opcode = instruction.opcode
    return _KINDS.get(instruction.operands[0] if opcode == _WIDE else opcode, ())


def _has_trap(cells: tuple[int, ...], record: ProfileRecord) -> bool:
    return bool(cells[record.start] >> 32)
