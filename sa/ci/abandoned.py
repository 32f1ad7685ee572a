"""An inline tree for a compilation that C2 had given up before the VM aborted.

C2 frees its tree then, and a replay inlines nothing that its file does not list. But the ci records
still show which methods it looked at and whose profiles it loaded, which it does to parse them.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from sa.ci.bodies import Body
from sa.ci.inlinees import can_inline
from sa.ci.linker import Linker
from sa.ci.replay_data import CiMethodEntry, Inlinee, ProfileEntry, ReplayData
from sa.hotspot.tiers import C2_TIER
from sa.oops.method import Method

_MAX_INLINEES = 5_000
_MAX_DEPTH = 100


def has_lost_its_tree(data: ReplayData) -> bool:
    return data.tier == C2_TIER and not data.inlinees


def with_inferred_tree(data: ReplayData, linker: Linker) -> ReplayData:
    """Each call that ran is inlined, if C2 looked at the callee and its limits allow that."""
    limit = data.method.vm.flags.number
    small, hot, code = map(limit, ("MaxInlineSize", "FreqInlineSize", "InlineSmallCode"))
    levels = min(limit("MaxInlineLevel"), _MAX_DEPTH)
    profiled = {each.method for each in data.entries if isinstance(each, ProfileEntry)}
    body_of = cache(lambda method: Body(linker, method))
    candidates = {
        each.method
        for each in data.entries
        if isinstance(each, CiMethodEntry)
        and each.instructions_size <= code
        and can_inline(each.method, hot if each.method in profiled else small)
        # A replay cannot link the jumps in method handle code.
        and not any(call.handle_shape for call in body_of(each.method).calls)
    }

    def tree(method: Method, bci: int, callers: tuple[Method, ...]) -> Iterator[Inlinee]:
        yield Inlinee(len(callers), bci, method, is_inferred=True)
        callers = (*callers, method)
        for call in body_of(method).calls if len(callers) <= levels else ():
            for callee in dict.fromkeys([*call.targets, call.declared]) if call.is_reached else ():
                if callee in candidates and callers.count(callee) < 2:
                    yield from tree(callee, call.bci, callers)

    return data._replace(
        inlinees=list(islice(tree(data.method, -1, ()), _MAX_INLINEES)),
        comments=[*data.comments, "C2 had freed its inline tree, and sa has inferred this one."],
    )
