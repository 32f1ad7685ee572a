"""The whole inline tree of an nmethod.

Scopes name only the inlinees that hold a call, a trap or a safepoint; about half hold none. But
every real call leaves a scope. So a call site that ran, and at which the code makes no call, was
inlined, and its profile says to what.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from sa.ci.bodies import Body, Call, shape_of
from sa.ci.linker import Linker
from sa.ci.replay_data import Inlinee
from sa.code.blob import NMethod
from sa.code.calls import call_scopes
from sa.code.scopes import DebugInfo, InlineNode
from sa.errors import bounded
from sa.hotspot.tiers import C2_TIER
from sa.oops.access import ACC_ABSTRACT, ACC_NATIVE
from sa.oops.method import Method

_MAX_INFERRED_DEPTH = 12  # below the last inlinee that has a scope
_SMALL = 35  # bytes of bytecode
_MAX_GUESSES = 1
_MAX_INLINEES = 20_000
# The compiler knows these methods by an intrinsic id, and yet parses their bytecodes.
_PARSED_INTRINSICS = re.compile(
    r"java/lang/(invoke/|StringBu|\w+\.(<init>|valueOf|toString|[a-z]+Value)$)"
)


def recover_inlinees(
    nmethod: NMethod, linker: Linker, body_of: Callable[[Method], Body]
) -> list[Inlinee]:
    return _Recovery(nmethod, linker, body_of).inlinees()


class _Recovery:
    def __init__(self, nmethod: NMethod, linker: Linker, body_of: Callable[[Method], Body]) -> None:
        self._linker = linker
        self._body_of = body_of
        self._is_c2 = nmethod.tier == C2_TIER
        limit = "FreqInlineSize" if self._is_c2 else "MaxInlineSize"
        self._size_limit = nmethod.vm.flags.number(limit)
        # Dependencies and type checks put their methods and classes into the metadata.
        self._checked = [linker.classes[at] for at in nmethod.metadata if at in linker.classes]
        self._named = linker.methods_among(nmethod.metadata)
        debug = DebugInfo(nmethod)
        self._root = debug.inline_tree()
        self._scoped = {node for _, node in self._root.walk()}
        self._real_calls = set(self._call_sites(debug) if self._is_c2 else ())
        self._verdicts: dict[Method, bool] = {}
        self._count = len(self._scoped)

    def inlinees(self) -> list[Inlinee]:
        self._complete(self._root, ())
        method_at = self._linker.method_at
        return [
            Inlinee(
                depth,
                node.caller_bci,
                method_at(node.method_address),
                is_inferred=node not in self._scoped,
            )
            for depth, node in self._root.walk()
        ]

    def _call_sites(self, debug: DebugInfo) -> Iterator[tuple[InlineNode, int]]:
        for scope in call_scopes(debug):
            node = self._root
            for caller, callee in pairwise(reversed(scope.chain())):
                node = node.child(caller.bci, callee.method_address)
            yield node, scope.bci

    def _complete(self, node: InlineNode, callers: tuple[Method, ...], guesses: int = 0) -> None:
        """Add the inferred inlinees below a node.

        `guesses` counts the calls with several candidates since the last certain inlinee.
        """
        method = self._linker.method_at(node.method_address)
        callers = (*callers, method)
        explained = {callee.caller_bci for callee in node.children.values()}
        ambiguous = set()
        for call in self._body_of(method).calls:
            if (node, call.bci) in self._real_calls:
                continue
            candidates = self._candidates(call, callers, call.bci in explained)
            if len(candidates) > 1:
                ambiguous.add(call.bci)
                candidates = candidates if guesses < _MAX_GUESSES else []
            for callee in candidates:
                # Constant arguments can fold away a small callee's calls, whatever its profile.
                is_sure = len(candidates) == 1 and node in self._scoped
                is_small = is_sure and can_inline(callee, _SMALL)
                if callers.count(callee) < 1 + is_sure and (
                    is_small or self._may_leave_no_scope(callee)
                ):
                    self._count = bounded(self._count + 1, _MAX_INLINEES, "the number of inlinees")
                    node.child(call.bci, callee.address)
        for child in node.children.values():
            is_guess = child.caller_bci in ambiguous
            self._complete(child, callers, 0 if child in self._scoped else guesses + is_guess)

    def _candidates(
        self, call: Call, callers: tuple[Method, ...], is_explained: bool
    ) -> list[Method]:
        if self._is_c2 and not call.is_reached:
            return []
        if is_explained:  # but a site with two receivers has two inlinees
            return [] if call.is_megamorphic else call.targets
        if call.handle_shape:
            return self._handle_targets(call, callers)
        if call.declared is None or call.receiver_type is None:
            return [call.declared] if call.declared else []
        if call.targets and not call.is_megamorphic:
            return call.targets
        # The receiver's class was known from this caller, whatever others have passed.
        name, signature = call.declared.name, call.declared.signature
        exact = (k for k in self._checked if call.receiver_type in self._linker.supertypes(k))
        found = (self._linker.dispatch(klass, name, signature) for klass in exact)
        unique = (each for each in self._named if (each.name, each.signature) == (name, signature))
        return list(dict.fromkeys([*call.targets, call.declared, *unique, *filter(None, found)]))

    def _may_leave_no_scope(self, method: Method, depth: int = 0) -> bool:
        """Whether it is small, and each call in it that ran can be inlined in the same way."""
        if method not in self._verdicts:
            self._verdicts[method] = False  # for a recursive call
            self._verdicts[method] = (
                can_inline(method, self._size_limit)
                and depth < _MAX_INFERRED_DEPTH
                and all(self._may_vanish(call, depth) for call in self._body_of(method).calls)
            )
        return self._verdicts[method]

    def _may_vanish(self, call: Call, depth: int) -> bool:
        callees = [*call.targets, *filter(None, [call.declared])]
        return (
            not call.is_reached
            or call.handle_shape is not None
            or any(
                _is_replaced(each) or self._may_leave_no_scope(each, depth + 1) for each in callees
            )
        )

    def _handle_targets(self, call: Call, callers: tuple[Method, ...]) -> list[Method]:
        """The handle is a constant of the nearest caller that has any."""
        for caller in reversed(callers):
            fitting = [
                each
                for each in self._body_of(caller).handle_targets
                if shape_of(each) == call.handle_shape and each not in callers
            ]
            if fitting:
                return sorted(fitting, key=lambda each: each.address)
        return []


def can_inline(method: Method, size_limit: int) -> bool:
    has_body = not method.access_flags & (ACC_ABSTRACT | ACC_NATIVE)
    return has_body and method.const.code_size <= size_limit and not _is_replaced(method)


def _is_replaced(method: Method) -> bool:
    """Whether the compiler emits code of its own for a call, and so inlines nothing."""
    name = method.intrinsic_id and f"{method.holder.internal_name}.{method.name}"
    return bool(name and not _PARSED_INTRINSICS.match(name))
