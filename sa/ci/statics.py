"""The values of `static final` fields in a replay file, and how much of each a replay gets."""

from typing import Literal, NamedTuple

from sa.ci.names import quoted, word
from sa.hotspot.layouts.ci import replay_dialect
from sa.oops.fields import JavaField
from sa.oops.klass import ArrayKlass, InstanceKlass
from sa.oops.objects import JavaObject, read_value
from sa.secrets.policy import Policy

# The VM writes floating-point values as the integers with the same bits.
_AS_INTEGER = {"F": "I", "D": "J", "Z": "B"}


class StaticValue(NamedTuple):
    text: str  # as the VM writes it
    is_readable: bool = True  # if not, the VM's parser rejects the line
    loss: Literal["masked", "lost"] | None = None  # why a replay gets another value
    corrected: str | None = None  # what the parser needs instead, if it misreads `text`


def static_value(klass: InstanceKlass, field: JavaField, policy: Policy) -> StaticValue:
    vm, address = klass.vm, klass.mirror_address + field.offset
    value = read_value(vm, address, _AS_INTEGER.get(field.signature, field.signature))
    if value is None:
        if not (replay_dialect(vm).reads_null_statics and has_plain_type(field)):
            return StaticValue("null", False)
        return StaticValue("-1" if field.signature.startswith("[") else "")
    if not isinstance(value, JavaObject):
        is_real = value and field.signature in ("F", "D")  # the parser takes the bits for a number
        number = repr(read_value(vm, address, field.signature)) if is_real else None
        return StaticValue(str(value), corrected=number)
    if value.is_string:
        shown = policy.static_string(klass, value.text)
        text = f'"{quoted(shown)}"'
        if field.signature != "Ljava/lang/String;":
            return StaticValue(text, False, "lost")
        if shown and not shown.strip("*"):
            return StaticValue(text, loss="masked")
        return StaticValue(text, corrected=None if quoted(shown) == shown else word(shown))
    text, is_readable = word(value.klass.internal_name), not value.klass.is_hidden
    if isinstance(value.klass, ArrayKlass):
        text = f"{value.length} {text}" if value.klass.holds_references else str(value.length)
        is_readable &= field.signature.startswith("[")
    is_readable &= has_plain_type(field)
    return StaticValue(text, is_readable, None if is_readable else "lost")


def has_plain_type(field: JavaField) -> bool:
    """The parser takes a field's signature as it stands, without quotes or escapes."""
    return " " not in field.signature and field.signature.isprintable()
