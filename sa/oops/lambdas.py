"""Names for lambdas that a reader can find in the source.

The VM spins a class such as `Shop$$Lambda/0x7f3c` for each one. Its only work is to call the body,
which the compiler has made a method of the class that holds the lambda.
"""

from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import instructions
from sa.oops.constant_pool import ConstantPool, MemberRef
from sa.oops.klass import InstanceKlass, instance_klass_at
from sa.oops.method import Method
from sa.oops.method_names import MethodName, find_declared

_NOT_OF_THE_INTERFACE = (
    "<init>",
    "<clinit>",
    "get$Lambda",
    "writeReplace",
    "writeObject",
    "readObject",
)
_BOXES = {
    f"java/lang/{name}"
    for name in (
        "Boolean",
        "Byte",
        "Character",
        "Double",
        "Float",
        "Integer",
        "Long",
        "Number",
        "Short",
    )
}


def is_lambda_class(name: str) -> bool:
    return "$$Lambda" in name


def lambda_label(vm: HotSpot, klass: int) -> str | None:
    """Such as "lambda at Shop.java:12 (Shop.lambda$total$0)" or "String::length"."""
    with suppress(Damaged):  # an old snapshot may lack the bytes
        if not (call := _call_of_body(instance_klass_at(vm, klass))):
            return None
        member, pool, index = call
        holder = pool.resolved_class(pool.index_pair(index)[0])  # once it has been called
        if holder and member.name.startswith("lambda$"):
            body = find_declared(InstanceKlass(vm, holder), *pool.name_symbols(index))
            if body:
                return _body_label(Method(vm, body))
        return f"{member.class_name.rpartition('/')[2]}::{member.name.replace('<init>', 'new')}"
    return None


def plain_name(vm: HotSpot, name: MethodName) -> str:
    """A method's `short_name`, or the label of the lambda whose body or spun method it is."""
    with suppress(Damaged):
        if name.name.startswith("lambda$"):
            return _body_label(Method(vm, name.address))
        if is_lambda_class(name.class_name):
            holder = Method(vm, name.address).holder.address
            return lambda_label(vm, holder) or name.short_name
    return name.short_name


def _body_label(body: Method) -> str:
    name, line, file = MethodName.of(body).short_name, body.line_at(0), body.holder.source_file
    return f"lambda at {file}:{line} ({name})" if line and file else f"lambda {name}"


def _call_of_body(klass: InstanceKlass) -> tuple[MemberRef, ConstantPool, int] | None:
    """The method that a lambda calls, and the entry that names it."""
    for method in Method.with_consts(klass.vm, klass.method_addresses):
        if method.name in _NOT_OF_THE_INTERFACE:
            continue
        pool = method.constants
        invokes = [it for it in instructions(method.bytecodes) if it.name.startswith("invoke")]
        calls = [(pool.member(at), at) for it in invokes if (at := it.pool_index(pool))]
        if calls := [call for call in calls if not _is_boxing(call[0])] or calls:
            member, index = calls[0]
            return member, pool, index
    return None


def _is_boxing(member: MemberRef) -> bool:
    if member.class_name not in _BOXES:
        return False
    return member.name.endswith("Value") or (
        member.name == "valueOf" and member.signature[2] == ")"
    )
