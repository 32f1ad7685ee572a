"""The constants that the VM appends to a pool for the overpass methods that it makes.

It would append them again to a rebuilt class, which then would not fit a replay file.
"""

from sa.hotspot.layouts.class_attributes import OVERPASS
from sa.oops.bytecodes import instructions
from sa.oops.constant_pool import ConstantPool, Tag
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method

_APPENDED = bytes((Tag.UTF8, Tag.CLASS, Tag.STRING, Tag.NAME_AND_TYPE, Tag.METHODREF))
_CONSTRUCTOR = {"<init>", "(Ljava/lang/String;)V"}


def declared_pool_length(klass: InstanceKlass) -> int:
    """The length of the pool that the class file had."""
    pool = klass.constants
    whole = len(pool.tags)
    if Tag.STRING not in pool.tags[-8:]:  # each overpass ends with its message, name and signature
        return whole
    methods = (Method(klass.vm, address) for address in klass.method_addresses)
    overpasses = [method for method in methods if method.const.bits & OVERPASS]
    # Each is: new Error, dup, ldc message, invokespecial, athrow.
    operands = [_operands(method, pool) for method in overpasses]
    if not operands or any(len(each) != 3 for each in operands):
        return whole
    message, error = min((message, error) for error, message, _ in operands)
    start = message - 1
    if error == start - 1:
        has_name = pool.tag(error - 1) == Tag.UTF8 and pool.text(error - 1) == pool.class_name(
            error
        )
        start = error - has_name
    own = {text for method in overpasses for text in (method.name, method.signature)}
    own |= {
        text
        for thrown, string, _ in operands
        for text in (pool.class_name(thrown), pool.text(string - 1))
    }
    tail = pool.file_tags[start:]
    texts = {pool.text(at) for at, tag in enumerate(tail, start) if tag == Tag.UTF8}
    # A redefinition may have added the class's own constants after them.
    is_vms_own = not tail.strip(_APPENDED) and tail.count(Tag.STRING) == len(overpasses)
    return start if is_vms_own and texts <= own | _CONSTRUCTOR else whole


def _operands(method: Method, pool: ConstantPool) -> list[int]:
    return [index for each in instructions(method.bytecodes) if (index := each.pool_index(pool))]
