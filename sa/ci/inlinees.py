"""The whole inline tree of an nmethod.

Scopes name only the inlinees that hold a call, a trap or a safepoint; about half hold none. But
every real call leaves a scope. So a call site that ran, and at which the code makes no call, was
inlined, and its profile says to what.
"""

from collections.abc import Callable

from sa.ci.bodies import Body, Call, arity_of
from sa.ci.linker import Linker
from sa.ci.replay_data import C2_TIER, Inlinee
from sa.code.blob import NMethod
from sa.code.scopes import DebugInfo, InlineNode
from sa.errors import bounded
from sa.oops.method import ACC_ABSTRACT, ACC_NATIVE, Method

_MAX_INFERRED_DEPTH = 6  # below the last inlinee that has a scope
_MAX_INLINEES = 20_000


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
        self._metadata = set(nmethod.metadata)
        self._checked = [linker.classes[at] for at in self._metadata if at in linker.classes]
        debug = DebugInfo(nmethod)
        self._root = debug.inline_tree()
        self._scoped = {node for _, node in self._root.walk()}
        self._real_calls = set(self._call_sites(debug))
        self._count = len(self._scoped)

    def inlinees(self) -> list[Inlinee]:
        self._complete(self._root, (), _MAX_INFERRED_DEPTH)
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

    def _call_sites(self, debug: DebugInfo) -> list[tuple[InlineNode, int]]:
        """Where the code calls out and comes back. After a trap the bytecode runs again instead."""
        reexecute = self._linker.vm.types.constant("PcDesc::PCDESC_reexecute")
        sites = []
        for offset in {desc.scope_offset for desc in debug.pc_descs if not desc.bits & reexecute}:
            scope = debug.scope(offset)
            chain = scope.chain()
            # A scope without values anywhere only serves profilers, and marks no call.
            if any(each.locals_offset or each.expressions_offset for each in chain):
                node = self._root
                for caller, callee in zip(chain[:0:-1], chain[-2::-1], strict=True):
                    node = node.child(caller.bci, callee.method_address)
                sites.append((node, scope.bci))
        return sites

    def _complete(self, node: InlineNode, callers: tuple[Method, ...], budget: int) -> None:
        method = self._linker.method_at(node.method_address)
        callers = (*callers, method)
        explained = {callee.caller_bci for callee in node.children.values()}
        for call in self._body_of(method).calls if budget else ():
            has_call = (node, call.bci) in self._real_calls
            for callee in self._candidates(call, callers, has_call, call.bci in explained):
                if self._can_inline(callee) and callers.count(callee) < 2:
                    self._count = bounded(self._count + 1, _MAX_INLINEES, "the number of inlinees")
                    node.child(call.bci, callee.address)
        for child in node.children.values():
            left = _MAX_INFERRED_DEPTH if child in self._scoped else budget - 1
            self._complete(child, callers, left)

    def _candidates(
        self, call: Call, callers: tuple[Method, ...], has_call: bool, is_explained: bool
    ) -> list[Method]:
        if self._is_c2 and not call.is_reached:
            return []
        if call.receiver_type is None and (has_call or is_explained):
            return []
        if call.handle_arity is not None:
            return self._handle_targets(call.handle_arity, callers)
        if call.declared is None or call.receiver_type is None:
            return [call.declared] if call.declared else []
        if has_call:
            return []
        if not call.is_megamorphic:
            return call.targets
        if is_explained:
            return []
        # The receiver's class was known from this caller, whatever others have passed.
        name, signature = call.declared.name, call.declared.signature
        exact = (k for k in self._checked if call.receiver_type in self._linker.supertypes(k))
        found = (self._linker.find_method(klass, name, signature) for klass in exact)
        return list(dict.fromkeys([*call.targets, call.declared, *filter(None, found)]))

    def _handle_targets(self, arity: int, callers: tuple[Method, ...]) -> list[Method]:
        """The handle is a constant of the nearest caller that has any."""
        for caller in reversed(callers):
            targets = self._body_of(caller).handle_targets
            if fitting := [
                each for each in targets if arity_of(each) == arity and each not in callers
            ]:
                return sorted(fitting, key=lambda each: each.address)
        return []

    def _can_inline(self, method: Method) -> bool:
        has_body = not method.access_flags & (ACC_ABSTRACT | ACC_NATIVE)
        return has_body and method.const.code_size <= self._size_limit
