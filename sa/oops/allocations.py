"""What a bytecode allocates."""

from sa.oops.bytecodes import instruction_at
from sa.oops.method import Method

_PRIMITIVES = dict(
    zip(
        "ZCFDBSIJ",
        ("boolean", "char", "float", "double", "byte", "short", "int", "long"),
        strict=True,
    )
)
_ARRAY_TYPES = dict(enumerate(_PRIMITIVES.values(), 4))  # by the operand of `newarray`


def allocated_at(method: Method, bci: int) -> str | None:
    """Such as "java.lang.String" or "int[]". None for any other bytecode."""
    if bci < 0 or method.is_native:
        return None
    bytecode = instruction_at(method.bytecodes, bci)
    if bytecode.name == "newarray":
        return f"{_ARRAY_TYPES.get(bytecode.operands[0], '?')}[]"
    if bytecode.name not in ("new", "anewarray", "multianewarray"):
        return None
    name = method.constants.class_name(int.from_bytes(bytecode.operands[:2]))
    if depth := len(name) - len(element := name.lstrip("[")):
        name = _PRIMITIVES.get(element) or element[1:-1]
    return name.replace("/", ".") + "[]" * (depth + (bytecode.name == "anewarray"))
