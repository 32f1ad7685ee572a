"""What an interpreted frame's local slots hold at a bytecode, which the frame does not say."""

import re
from typing import NamedTuple

from sa.errors import bounded
from sa.oops.bytecodes import NAMES, Instruction, instruction_at
from sa.oops.method import Method
from sa.patterns import parameter_types

UNSET = "-"
_MAX_CELLS = 1 << 27
_STORE = re.compile(r"([ilfda])store(?:_(\d))?")
_LOAD = re.compile(r"(?:[ilfda]load|iinc|ret)(?:_(\d))?")
_KINDS = {"i": "I", "l": "J-", "f": "F", "d": "D-", "a": "L"}
_OF_DESCRIPTOR = {"J": "J-", "D": "D-", "F": "F", "L": "L", "[": "L"}


class Variable(NamedTuple):
    name: str
    descriptor: str


def declared_variables(method: Method, bci: int) -> dict[int, Variable]:
    """The variables in scope, by slot. A class has them only if it was compiled with -g."""
    cells, text = method.const.tables.get("localvariable_table", ()), method.constants.text
    rows = (cells[at : at + 6] for at in range(0, len(cells), 6))
    return {
        slot: Variable(text(name), text(descriptor))
        for start, length, name, descriptor, _, slot in rows
        if start <= bci < start + length
    }


def argument_slots(method: Method, bci: int) -> int:
    """How many slots the arguments of the call at a bytecode take; 0 if it is no call."""
    call = instruction_at(method.bytecodes, bci)
    if not call.name.startswith("invoke") or not (index := call.pool_index(method.constants)):
        return 0
    types = parameter_types(method.constants.member(index).signature)
    has_receiver = call.name not in ("invokestatic", "invokedynamic")
    return has_receiver + sum(2 if each in ("J", "D") else 1 for each in types)


def slot_kinds(method: Method) -> dict[int, str]:
    """A letter for each slot, by bci: I, J, F, D or L if every path stores that, else `UNSET`.

    These are the slots that the collector keeps up to date. Any other may hold a stale reference.
    """
    bounded(
        method.const.max_locals * method.const.code_size,
        _MAX_CELLS,
        "a method's slots by bytecodes",
    )
    parameters = (_OF_DESCRIPTOR.get(each[0], "I") for each in parameter_types(method.signature))
    at_entry = ("" if method.is_static else "L") + "".join(parameters)
    kinds = {0: at_entry.ljust(method.const.max_locals, UNSET)}
    handlers = method.const.exception_table
    pending = set() if method.is_native else {0}

    def flow(target: int, state: str) -> None:
        known = kinds.get(target, state)
        if known != state:
            state = "".join(a if a == b else UNSET for a, b in zip(known, state, strict=False))
        if kinds.get(target) != state:
            kinds[target] = state
            pending.add(target)

    while pending:
        pending.remove(bci := min(pending))
        instruction = instruction_at(method.bytecodes, bci)
        for handler in handlers:
            if handler.start <= bci < handler.end:
                flow(handler.bci, kinds[bci])
        after = _after(instruction, kinds[bci])
        for target in instruction.successors:
            flow(target, after)
    return kinds


def is_live(method: Method, bci: int, slot: int) -> bool:
    """Whether the method may still read the value that a slot has at a bytecode."""
    handlers, pending, seen = method.const.exception_table, [bci], {bci}
    while pending:
        instruction = instruction_at(method.bytecodes, at := pending.pop())
        name, operands = _unwidened(instruction)
        if load := _LOAD.fullmatch(name):
            index = operands[: len(operands) // 2] if name == "iinc" else operands
            if slot == (int(load[1]) if load[1] else int.from_bytes(index)):
                return True
        following = {each.bci for each in handlers if each.start <= at < each.end}
        store = _STORE.fullmatch(name)
        if not store or slot != (int(store[2]) if store[2] else int.from_bytes(operands)):
            following.update(instruction.successors)
        pending += following - seen
        seen |= following
    return False


def _unwidened(instruction: Instruction) -> tuple[str, bytes]:
    name, operands = instruction.name, instruction.operands
    if name == "wide":
        return NAMES[bounded(operands[0], len(NAMES) - 1, "an opcode")], operands[1:]
    return name, operands


def _after(instruction: Instruction, state: str) -> str:
    name, operands = _unwidened(instruction)
    if not (store := _STORE.fullmatch(name)):
        return state
    slot, kind = int(store[2]) if store[2] else int.from_bytes(operands), _KINDS[store[1]]
    before = re.sub("[JD]$", UNSET, state[:slot])  # it loses its second half
    return (before + kind + state[slot + len(kind) :])[: len(state)]
