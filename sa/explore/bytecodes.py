"""A method's bytecodes, with the names and constants that they refer to."""

import json
import struct
from typing import NamedTuple

from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import NAMES, Instruction, instructions
from sa.oops.constant_pool import CLASS_TAGS, ConstantPool, Tag
from sa.oops.method import Method
from sa.oops.search import MethodName, map_methods
from sa.oops.symbol import Symbol
from sa.schema import Key, json_form

_NUMBERS: dict[int, str] = {Tag.INTEGER: "<i", Tag.FLOAT: "<f", Tag.LONG: "<q", Tag.DOUBLE: "<d"}
_ELEMENTS = dict(
    enumerate(("boolean", "char", "float", "double", "byte", "short", "int", "long"), 4)
)


class Bytecode(NamedTuple):
    """One instruction of a method."""

    bci: int
    line: int | None
    name: str  # as in the class file, not as the VM has rewritten it
    operands: str


class Catch(NamedTuple):
    """One row of a method's exception table."""

    start: int
    end: int
    handler: int
    class_name: str | None  # None catches everything


@json_form(address=Key(of="method.address"))
class BytecodeListing(NamedTuple):
    """A method's bytecodes and exception handlers."""

    method: MethodName
    bytecodes: list[Bytecode]  # empty for an abstract or native method
    handlers: list[Catch]

    def __str__(self) -> str:
        return str(self.method)


def bytecode_listings(vm: HotSpot, pattern: str | None) -> list[BytecodeListing]:
    pools: dict[ConstantPool, ConstantPool] = {}

    def read(name: MethodName) -> BytecodeListing:
        method = Method(vm, name.address)
        pool = pools.setdefault(method.constants, method.constants)
        return BytecodeListing(
            name,
            [
                Bytecode(each.bci, method.line_at(each.bci), each.name, _operands(each, pool))
                for each in instructions(method.bytecodes)
            ],
            [
                Catch(start, end, bci, _constant(pool, index) if index else None)
                for start, end, bci, index in method.const.exception_table
            ],
        )

    return sorted(map_methods(vm, pattern, read), key=lambda listing: listing.method)


def _operands(instruction: Instruction, pool: ConstantPool) -> str:
    name, data = instruction.name, instruction.operands
    if not data:
        return ""
    if (index := instruction.pool_index(pool)) is not None:
        return _constant(pool, index) + (f", {data[2]}" if name == "multianewarray" else "")
    if name.endswith("switch"):
        default, cases = instruction.switch_targets()
        return ", ".join(f"{value}: {target}" for value, target in [*cases, ("default", default)])
    if name == "wide":
        step = f", {int.from_bytes(data[3:], signed=True)}" if data[3:] else ""
        return f"{NAMES[data[0] % len(NAMES)]} {int.from_bytes(data[1:3])}{step}"
    if name == "iinc":
        return f"{data[0]}, {int.from_bytes(data[1:], signed=True)}"
    if name == "newarray":
        return _ELEMENTS.get(data[0], "?")
    target = instruction.branch_target
    return str(int.from_bytes(data, signed=name.endswith("push")) if target is None else target)


def _constant(pool: ConstantPool, index: int) -> str:
    if pool.tag(index) in CLASS_TAGS:
        return pool.class_name(index).replace("/", ".")
    tag = pool.file_tags[index]
    if tag in _NUMBERS:
        return str(struct.unpack_from(_NUMBERS[tag], pool.slot(index).to_bytes(8, "little"))[0])
    if tag == Tag.STRING:
        symbol = pool.slot(index)  # null or odd where an anonymous class has an object instead
        is_text = symbol and not symbol & 1
        return json.dumps(Symbol(pool.vm, symbol).text, ensure_ascii=False) if is_text else "object"
    if tag == Tag.METHOD_TYPE:
        return pool.text(pool.index_pair(index)[0])
    member = pool.member(pool.index_pair(index)[1] if tag == Tag.METHOD_HANDLE else index)
    name = ".".join(filter(None, (member.class_name.replace("/", "."), member.name)))
    return f"{name}{'' if member.signature.startswith('(') else ':'}{member.signature}"
