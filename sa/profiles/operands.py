"""The classes, fields and methods that bytecodes name."""

from sa.oops.bytecodes import Instruction
from sa.oops.constant_pool import CLASS_TAGS, ConstantPool, MemberRef


def named_by(pool: ConstantPool, instruction: Instruction) -> MemberRef | None:
    """For a class, the name and signature are empty. Other constants give None."""
    index = instruction.pool_index(pool)
    if index is None:
        return None
    if pool.tag(index) in CLASS_TAGS:
        return MemberRef(pool.class_name(index), "", "")
    return None if instruction.name.startswith("ldc") else pool.member(index)


def member_label(member: MemberRef) -> str:
    """Such as `HashMap.get` or `String`: without the package."""
    holder, name = member.class_name.rpartition("/")[2].rstrip(";"), member.name
    return f"{holder}.{name}" if holder and name else holder or name
