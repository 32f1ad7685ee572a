"""The types of a method's locals and stack at each branch target, by data flow.

A reference is the set of all descriptors that it may have, so nothing here needs to know how
classes are related. Null is the empty set. A long or double is followed by a TOP.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sa.classfile.pool import PoolWriter
from sa.errors import Damaged
from sa.oops.bytecodes import NAMES, Instruction
from sa.oops.constant_pool import Tag
from sa.oops.method import Handler, Method
from sa.patterns import parameter_types

Reference = frozenset[str]
# Or "I", "F", "J", "D", TOP or THIS, or the bci of the `new` of an object not yet constructed.
Type = Reference | str | int
TOP, THIS = "top", "uninitialized this"
THROWABLE = "Ljava/lang/Throwable;"

_MAX_STEPS = 5_000_000
_LETTERS = {"i": "I", "l": "J", "f": "F", "d": "D", "a": "L", "b": "I", "c": "I", "s": "I"}
_CONSTANTS: dict[int, str] = {
    Tag.INTEGER: "I",
    Tag.FLOAT: "F",
    Tag.LONG: "J",
    Tag.DOUBLE: "D",
    Tag.CLASS: "Ljava/lang/Class;",
    Tag.STRING: "Ljava/lang/String;",
    Tag.METHOD_HANDLE: "Ljava/lang/invoke/MethodHandle;",
    Tag.METHOD_TYPE: "Ljava/lang/invoke/MethodType;",
}
# How many words each takes, and the order in which it puts them back.
_SHUFFLES = {
    "dup": (1, (0, 0)),
    "dup_x1": (2, (1, 0, 1)),
    "dup_x2": (3, (2, 0, 1, 2)),
    "dup2": (2, (0, 1, 0, 1)),
    "dup2_x1": (3, (1, 2, 0, 1, 2)),
    "dup2_x2": (4, (2, 3, 0, 1, 2, 3)),
    "swap": (2, (1, 0)),
}
# What the plain instructions take and leave. A digit is the type of that group's letter.
_EFFECTS = (
    ("nop|iinc|goto.*|return", "", ""),
    ("([ilfd])const.*", "", "1"),
    (".ipush", "", "I"),
    ("([ilfdbcs])aload", "LI", "1"),
    ("(.)astore", "LI1", ""),
    ("pop2|if_.cmp..", "II", ""),
    ("pop|if.*|.*switch|monitor.*", "I", ""),
    ("(.)(?:add|sub|mul|div|rem|and|or|xor)", "11", "1"),
    ("(.)neg", "1", "1"),
    ("(.)u?sh.", "1I", "1"),
    ("(.)2(.)", "1", "2"),
    ("(.)cmp.?", "11", "I"),
    ("([ilfd])return", "1", ""),
    ("arraylength|instanceof", "L", "I"),
)
_LOCAL_ACCESS = re.compile(r"(.)(load|store)(?:_(\d))?")
_ENDINGS = ("return", "athrow", "goto", "goto_w", "switch")


class StackMapFrame(NamedTuple):
    locals: tuple[Type, ...]
    stack: tuple[Type, ...]


def descriptor_of(class_name: str) -> str:
    return class_name if class_name.startswith("[") else f"L{class_name};"


class TypeFlow:
    """`frames` has the types wherever the verifier wants them. `uses` has, for each reference
    that may be of several types, the types that the code goes on to need of it."""

    def __init__(self, method: Method, pool: PoolWriter, code: Sequence[Instruction]) -> None:
        self._pool = pool
        self._method = method
        self._code = {each.bci: each for each in code}
        self._handlers = method.const.exception_table
        self._targets = {each.bci: found for each in code if (found := each.jump_targets)}
        self._joins = joins = {each.bci for each in self._handlers}.union(*self._targets.values())
        self._states: dict[int, StackMapFrame] = {}
        self._pending: set[int] = set()
        self._locals: list[Type] = []
        self._stack: list[Type] = []
        self._steps = 0
        self.uses: dict[Reference, set[str]] = defaultdict(set)
        try:
            self._enter()
            while self._pending:
                self._run(min(self._pending))
        except (IndexError, KeyError, ValueError):
            raise Damaged(f"the bytecodes of {method.name} make no sense") from None
        after_ends = {each.next_bci for each in code[:-1] if each.name.endswith(_ENDINGS)}
        # Bytecode tools turn code that cannot be reached into a throw.
        unreached = StackMapFrame((), _words(THROWABLE))
        self.frames = {bci: self._states.get(bci, unreached) for bci in sorted(joins | after_ends)}

    def _enter(self) -> None:
        method, holder = self._method, self._method.holder.internal_name
        if not method.is_static:
            is_raw = method.name == "<init>" and holder != "java/lang/Object"
            self._locals += (THIS,) if is_raw else _words(descriptor_of(holder))
        for descriptor in parameter_types(method.signature):
            self._locals += _words(descriptor)
        self._locals += [TOP] * (method.const.max_locals - len(self._locals))
        self._flow_to(0, ())

    def _run(self, bci: int) -> None:
        """Follow straight-line code from a branch target to the next."""
        self._pending.remove(bci)
        self._locals, self._stack = map(list, self._states[bci])
        while True:
            self._steps += 1 + len(self._handlers)
            instruction = self._code[bci]
            name = instruction.name
            handlers = [each for each in self._handlers if each.start <= bci < each.end]
            self._throw_to(handlers)
            self._execute(name, instruction)
            if "store" in name:  # verifiers differ on which side of a store they check
                self._throw_to(handlers)
            for target in self._targets.get(bci, ()):
                self._flow_to(target, self._stack)
            bci = instruction.next_bci
            if name.endswith(_ENDINGS):
                return
            if bci in self._joins:
                return self._flow_to(bci, self._stack)

    def _throw_to(self, handlers: list[Handler]) -> None:
        for _, _, bci, index in handlers:
            self._flow_to(bci, _words(self._class_at(index) if index else THROWABLE))

    def _flow_to(self, bci: int, stack: Sequence[Type]) -> None:
        if self._steps > _MAX_STEPS:
            raise Damaged(f"the stack map of {self._method.name} takes over {_MAX_STEPS} steps")
        new, old = StackMapFrame(tuple(self._locals), tuple(stack)), self._states.get(bci)
        if old and old != new:
            new = StackMapFrame(*(tuple(map(_merge, *pair)) for pair in zip(old, new, strict=True)))
        if old != new:
            self._states[bci] = new
            self._pending.add(bci)

    def _execute(self, name: str, instruction: Instruction) -> None:
        stack, operands = self._stack, instruction.operands
        if name == "wide":
            name, operands = NAMES[operands[0]], operands[1:]
        if effect := _plain_effect(name):
            self._pop(effect[0])
            stack += effect[1]
        elif access := _LOCAL_ACCESS.fullmatch(name):
            slot = int(access[3]) if access[3] else int.from_bytes(operands)
            width = 2 if access[1] in "ld" else 1
            if access[2] == "load":
                stack += self._locals[slot : slot + width]
            else:
                self._store(slot, self._pop(width))
        elif name in _SHUFFLES:
            count, order = _SHUFFLES[name]
            words = self._pop(count)
            stack += [words[index] for index in order]
        elif name.startswith(("invoke", "get", "put")):
            self._use_member(name, int.from_bytes(operands[:2]))
        else:
            self._execute_typed(name, instruction)

    def _execute_typed(self, name: str, instruction: Instruction) -> None:
        stack, index = self._stack, int.from_bytes(instruction.operands[:2])
        if name == "aconst_null":
            stack.append(frozenset())
        elif name.startswith("ldc"):
            stack += _words(_CONSTANTS.get(self._pool.tags[index]) or self._pool.member(index)[2])
        elif name == "aaload":
            array, _ = self._pop(2)
            stack.append(frozenset(a[1:] for a in array) if isinstance(array, frozenset) else TOP)
        elif name == "new":
            stack.append(instruction.bci)
        elif name == "newarray":
            stack[-1:] = _words("[" + "ZCFDBSIJ"[index - 4])
        elif name == "anewarray":
            stack[-1:] = _words("[" + self._class_at(index))
        elif name in ("checkcast", "multianewarray"):
            self._pop(1 if name == "checkcast" else instruction.operands[2])
            stack += _words(self._class_at(index))
        elif name in ("athrow", "areturn"):
            self._take(THROWABLE if name == "athrow" else _result(self._method.signature))
        else:
            raise Damaged(f"{name} is not allowed in a class with stack maps")

    def _use_member(self, name: str, index: int) -> None:
        holder, member, descriptor = self._pool.member(index)
        if name.startswith("put"):
            self._take(descriptor)
        elif name.startswith("invoke"):
            for parameter in reversed(parameter_types(descriptor)):
                self._take(parameter)
        if member == "<init>":
            self._construct(self._stack.pop())
        elif name == "invokeinterface":  # the verifier lets any object pass for an interface
            self._stack.pop()
        elif name.endswith(("field", "virtual", "special")):
            self._take(descriptor_of(holder))
        if not name.startswith("put"):
            self._stack += _words(_result(descriptor))

    def _construct(self, raw: Type) -> None:
        if isinstance(raw, int):
            (made,) = _words(self._class_at(int.from_bytes(self._code[raw].operands)))
        else:
            (made,) = _words(descriptor_of(self._method.holder.internal_name))
        for words in (self._locals, self._stack):
            words[:] = [made if word == raw else word for word in words]

    def _store(self, slot: int, words: list[Type]) -> None:
        if slot and self._locals[slot - 1] in ("J", "D"):
            self._locals[slot - 1] = TOP
        self._locals[slot : slot + len(words)] = words

    def _pop(self, count: int) -> list[Type]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _take(self, descriptor: str) -> None:
        value = self._pop(len(_words(descriptor)))[0]
        if isinstance(value, frozenset) and len(value) > 1:
            self.uses[value].add(descriptor)

    def _class_at(self, index: int) -> str:
        return descriptor_of(self._pool.class_names[index])


@lru_cache(maxsize=4096)
def _words(descriptor: str) -> tuple[Type, ...]:
    """What a value of this type takes up on the stack."""
    if descriptor[0] in "L[":
        return (frozenset([descriptor]),)
    if descriptor in ("J", "D"):
        return descriptor, TOP
    return () if descriptor == "V" else ("F",) if descriptor == "F" else ("I",)


@lru_cache(maxsize=256)
def _plain_effect(name: str) -> tuple[int, tuple[Type, ...]] | None:
    """How many words an instruction takes, and those that it leaves, if they are always alike."""
    for pattern, *sides in _EFFECTS:
        if match := re.fullmatch(pattern, name):
            types = {str(number): _LETTERS[it] for number, it in enumerate(match.groups(), 1)}
            takes, leaves = (
                [w for it in side for w in _words(types.get(it, it))] for side in sides
            )
            return len(takes), tuple(leaves)
    return None


def _merge(one: Type, other: Type) -> Type:
    if isinstance(one, frozenset) and isinstance(other, frozenset):
        return one | other
    return one if one == other else TOP


def _result(descriptor: str) -> str:
    return descriptor.rpartition(")")[2]
