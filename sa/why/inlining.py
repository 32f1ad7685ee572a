"""Why C2 does not inline a callee. The rules are tried in the order of its InlineTree."""

from itertools import pairwise
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.hotspot.layouts.status import Bit, inlining_bits
from sa.hotspot.tiers import C2_TIER
from sa.oops.method import Method
from sa.oops.method_names import MethodName
from sa.profiles.sites import Site
from sa.why.context import Context
from sa.why.real_calls import RealCall
from sa.why.subject import Subject

# C2 inlines a method that has thrown this often and is smaller than this. No flag sets these.
_MANY_THROWS, _THROWER_SIZE = 50, 200
_SPLIT = "Move its rare paths into methods of their own, so that the common path can be inlined."
_REMOVE = "Remove or narrow that option."


class InliningObstacle(NamedTuple):
    """What keeps a callee from being inlined, and what to try."""

    text: str
    advice: str
    is_minor: bool = False


def fixed_obstacle(context: Context, callee: MethodName) -> InliningObstacle | None:
    """What keeps a method from being inlined anywhere."""
    vm, method = context.vm, Method(context.vm, callee.address)
    if _has(method, inlining_bits(vm).is_forbidden):
        return InliningObstacle("it is annotated with @DontInline", "Call it less often.", True)
    if context.command_for("inline", callee):
        return None
    if option := context.command_for("dontinline", callee):
        return InliningObstacle(f"{option} forbids it", _REMOVE)
    size, limit = method.const.code_size, vm.flags.get("FreqInlineSize")
    if isinstance(limit, int) and size > limit and not _is_exempt_from_size(context, callee):
        return InliningObstacle(
            f"it has {size:,} bytes of bytecode, and FreqInlineSize is {limit}", _SPLIT
        )
    return None


def obstacle_at(
    context: Context, caller: Subject, site: Site, call: RealCall, callee: MethodName
) -> InliningObstacle | None:
    """What made this call a real one in tier 4 code."""
    if obstacle := fixed_obstacle(context, callee):
        return obstacle
    if option := context.command_for("exclude", callee):
        return InliningObstacle(f"{option} forbids it", _REMOVE, True)
    method = Method(context.vm, callee.address)
    if _has(method, inlining_bits(context.vm).is_forced):
        return None
    if not context.command_for("inline", callee):
        code_size = _earlier_code_size(method, call)
        if obstacle := _infrequent(context, caller, site, callee, code_size):
            return obstacle
        if code_size > (limit := context.vm.flags.number("InlineSmallCode")):
            text = (
                f"it was already compiled to {code_size:,} bytes, and InlineSmallCode is {limit:,}"
            )
            return InliningObstacle(text, _SPLIT, True)
    return _too_deep(context, call)


def _infrequent(
    context: Context, caller: Subject, site: Site, callee: MethodName, code_size: int
) -> InliningObstacle | None:
    """Newer VMs have smaller limits for a call that few runs of its caller make, however many."""
    flags, calls = context.vm.flags, caller.profile.profiled_calls
    ratio = flags.get("InlineFrequencyRatio")
    if not isinstance(ratio, float) or not calls or caller.profile.is_trained:
        return None
    # Escape analysis wants constructors and iterators inlined.
    helps_escape = callee.name == "<init>" or callee.signature.endswith("Iterator;")
    share = (site.hits or 0) / calls
    if share >= ratio or helps_escape or _is_exempt_from_size(context, callee):
        return None
    size, limit = Method(context.vm, callee.address).const.code_size, flags.number("MaxInlineSize")
    if code_size > (quarter := flags.number("InlineSmallCode") // 4):
        what = f"it was already compiled to {code_size:,} bytes, and the limit is {quarter:,}"
    elif size > limit:
        what = f"it has {size:,} bytes of bytecode, and MaxInlineSize is {limit}"
    else:
        return None
    return InliningObstacle(f"only {share:.0%} of its caller's runs call it, {what}", _SPLIT, True)


def _too_deep(context: Context, call: RealCall) -> InliningObstacle | None:
    vm, limit = context.vm, context.vm.flags.number("MaxInlineLevel")
    if call.depth <= limit:
        return None
    # A step into or out of a lambda form is free.
    are_forms = [_is_lambda_form(Method(vm, address).class_name) for address in call.callers]
    depth = call.depth - sum(map(any, pairwise(are_forms)))
    if depth <= limit:
        return None
    return InliningObstacle(
        f"the call is already {depth} levels deep, and MaxInlineLevel is {limit}",
        "Shorten the chain of calls, or raise -XX:MaxInlineLevel.",
        True,
    )


def _is_exempt_from_size(context: Context, callee: MethodName) -> bool:
    vm, method = context.vm, Method(context.vm, callee.address)
    if vm.flags.get("UseJVMCICompiler") or _has(method, inlining_bits(vm).is_forced):
        return True
    is_small = method.const.code_size < _THROWER_SIZE
    return is_small and (context.counts(callee).throwout_count or 0) > _MANY_THROWS


def _earlier_code_size(callee: Method, call: RealCall) -> int:
    """Of its tier 4 code, if C2 had that when it compiled the call; else 0."""
    code = NMethod(callee.vm, callee.code_address)
    was_there = code.address and code.tier == C2_TIER and code.compile_id < call.compile_id
    return code.size_for_inlining if was_there else 0


def _is_lambda_form(class_name: str) -> bool:
    package, _, name = class_name.partition("/")[0].rpartition(".")
    is_form = (
        name.startswith("LambdaForm$") or name.endswith("$Holder") or name == "VarHandleGuards"
    )
    return package == "java.lang.invoke" and is_form


def _has(method: Method, bit: Bit) -> bool:
    return bool(bit.set_in(method.vm, [method.address]))
