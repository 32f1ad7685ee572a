"""Telling a real stack from an invented one."""

from sa.oops.bytecodes import instruction_at
from sa.oops.method import Method

# The VM calls these itself, from bytecodes that do not name them.
CALLED_BY_THE_VM = (
    "<clinit>",
    "loadClass",
    "checkPackageAccess",
    "addClass",
    "register",
    "findNative",
)


def can_call(vm, caller, callee):
    """Whether the bytecode that a frame is at leads to the next frame's method."""
    method, bci = Method(vm, caller.method.address), caller.bci
    caller, callee = caller.method, callee.method
    if method.is_native or callee.name in CALLED_BY_THE_VM:
        return True
    if callee.class_name.startswith("java.lang.invoke.") or caller.class_name.startswith(
        "java.lang.invoke."
    ):
        return True  # method handles link calls that no bytecode names
    if callee.name == "<init>" and callee.class_name.endswith(("Exception", "Error")):
        return True
    call = bci is not None and instruction_at(method.bytecodes, bci)
    if not call or not call.name.startswith("invoke"):
        return False
    named = method.constants.member(call.pool_index(method.constants))
    return (named.name, named.signature) == (callee.name, callee.signature)
