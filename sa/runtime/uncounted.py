"""The methods of which it can be shown that compiled code has counted every call.

Code at tiers 1 and 4 counts nothing, tier 2 does not count its inlinees, and tier 3 does not count
inlined accessors. An inlinee with no call, trap or safepoint leaves no trace in its nmethod, and
freed code leaves none at all. So the search starts from each method that has, or may have had,
such code, and follows the calls to every method that a compiler would be willing to inline.
"""

import re
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from sa.errors import Damaged, Unsupported
from sa.hotspot.layouts.profiles import status_bits
from sa.hotspot.layouts.status import Bit, class_bits, inlining_bits
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_ABSTRACT, ACC_NATIVE, ACC_PRIVATE, ACC_STATIC
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.loaders import ever_redefined, loaded_classes
from sa.oops.method import ConstMethod, Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.symbol import symbol_texts
from sa.runtime.call_graph import CallReader, Entry, Hierarchy, Selector
from sa.runtime.invocation_counter import counter_bits
from sa.runtime.policy import TRIVIAL_SIZE, compilation_policy

_ACCESSOR_SIZES = (5, 6)  # a getter and a setter
_LARGEST_AT_TIER_1 = 14  # JDK 8 finds a method this small trivial once tier 3 has compiled it
_REFERENCE, _SMALL_INT = re.compile(r"\[*L[^;]*;|\[+."), str.maketrans("ZBCS", "IIII")


class CodeEvidence(NamedTuple):
    """What the code cache holds."""

    roots: dict[int, set[int]]  # the methods compiled at tiers 1, 2 and 4, by tier
    members: set[int]  # among these are the uncounted methods that their code names
    is_whole: bool  # no compile id is missing, so no code has been freed


class _Method(NamedTuple):
    address: int
    holder: InstanceKlass
    const: int
    profile: int
    counters: int
    access: int
    code: int
    pool: int
    size: int
    name_index: int
    signature_index: int


def fully_counted_methods(vm: HotSpot, evidence: CodeEvidence) -> set[int]:
    return _Search(vm, evidence).run()


class _Search:
    def __init__(self, vm: HotSpot, evidence: CodeEvidence) -> None:
        self._vm = vm
        self._evidence = evidence
        self._policy = compilation_policy(vm)
        # The newest code may be gone without a gap in the ids, unless older code made way for it.
        self._has_lost_code = not (evidence.is_whole and self._policy.is_stepwise)
        self._reader = CallReader(vm)
        loaded, linked = loaded_classes(vm), vm.types.constant("InstanceKlass::linked")
        self._hierarchy = Hierarchy(vm, loaded)
        self._classes = [klass for klass in loaded if klass.init_state >= linked]
        self._methods = _read_methods(vm, self._classes)
        self._unlinked = [klass for klass in loaded if klass.init_state < linked]
        redefined = ever_redefined(vm, self._classes)
        self._redefined = {klass for klass in self._classes if klass.address in redefined}
        self._forced = inlining_bits(vm).is_forced.set_in(vm, self._methods)
        self._constructor = self._constructor_name()
        self._candidates: dict[Selector, list[_Method]] = {}  # the inlinable, until they are found
        self._found: set[int] = set()

    def run(self) -> set[int]:
        methods, evidence = self._methods, self._evidence
        profiled = self._compilable([each for each in methods.values() if each.profile])
        compiled = set().union(*evidence.roots.values())
        self._found = evidence.members & methods.keys()
        roots = [methods[at] for at in (compiled | self._found) & methods.keys()]
        freed = self._formerly_compiled(profiled)
        self._found.update(each.address for each in freed)
        roots += freed
        # A redefined class has new methods, which know nothing of what the old ones did.
        self._found.update(at for at, each in methods.items() if each.holder in self._redefined)
        has_old_code = self._has_lost_code or not compiled <= methods.keys()
        old = self._redefined if has_old_code else set()
        self._index(self._inlinable(roots))
        if (roots or old) and not self._policy.has_only_tier_3:
            roots += self._behind_handles([it for it in profiled if it.address in self._forced])
            self._follow(roots, self._reader.all_calls_of(old))
        self._add_accessors(profiled)
        counted = set() if self._reader.has_missed else methods.keys() - self._found
        for klass in self._unlinked:  # none of its methods can have run
            with suppress(Damaged):
                counted.update(klass.method_addresses)
        return counted

    def _follow(self, methods: list[_Method], calls: list[Entry]) -> None:
        while calls := calls + self._reader.calls_in([each.const for each in methods]):
            methods, calls = self._take_callees(calls), []

    def _add_accessors(self, profiled: list[_Method]) -> None:
        """Tier 3 gives a profile to its method, and to each inlinee that is not an accessor."""
        self._candidates = {
            selector: accessors
            for selector, methods in self._candidates.items()
            if (accessors := [it for it in methods if it.size in _ACCESSOR_SIZES and _is_bare(it)])
        }
        calls = self._reader.calls_in([each.const for each in profiled])
        self._take_callees(calls + self._reader.all_calls_of(self._redefined))

    def _formerly_compiled(self, profiled: list[_Method]) -> list[_Method]:
        """Those that may have had uncounting code, or been inlined by a class now unloaded."""
        vm, policy = self._vm, self._policy
        if not self._has_lost_code:
            rows = MethodData.rows(vm, [each.profile for each in profiled], MethodData.decompiles)
            return [each for each, row in zip(profiled, rows, strict=True) if row != (0,)]
        if policy.has_only_tier_3:
            profiled = [it for it in profiled if it.size <= _LARGEST_AT_TIER_1 and not it.code]
        others = [each for each in self._methods.values() if each.counters and not each.profile]
        fields = MethodCounters.invocation_counter, MethodCounters.backedge_counter
        rows = MethodCounters.rows(vm, [each.counters for each in others], *fields)
        shift, warm = counter_bits(vm).shift, []
        for method, row in zip(others, rows, strict=True):
            calls, loops = (counter >> shift for counter in row or (0, 0))
            needs_no_profile = method.size <= TRIVIAL_SIZE  # a native method too
            if (needs_no_profile and calls >= policy.first_event) or (
                policy.unprofiled and policy.unprofiled.are_reached(calls, loops)
            ):
                warm.append(method)
        return profiled + self._compilable(warm)

    def _compilable(self, methods: list[_Method]) -> list[_Method]:
        """Without those that are barred from both compilers, as an excluded method is."""
        bits = status_bits(self._vm)
        by_address = {each.address: each for each in methods}
        barred = Bit(bits.offset, bits.not_c1).set_in(self._vm, by_address)
        barred = Bit(bits.offset, bits.not_c2).set_in(self._vm, barred)
        return [each for each in methods if each.address not in barred]

    def _inlinable(self, roots: list[_Method]) -> list[_Method]:
        policy, forced, redefined = self._policy, self._forced, self._redefined
        unrun = max(policy.largest_unrun_inlinee, TRIVIAL_SIZE)
        if self._has_calls_at_tier_1(roots):  # C1 inlines whatever is small, run or not
            unrun = max(unrun, policy.largest_c1_inlinee)
        largest = policy.largest_inlinee
        return [
            each
            for each in self._methods.values()
            if (
                each.size <= unrun
                or (each.size <= largest and (each.counters or each.profile))
                or (each.size <= largest and redefined and each.holder in redefined)
                or each.address in forced
            )
            and not each.access & (ACC_ABSTRACT | ACC_NATIVE)
        ]

    def _has_calls_at_tier_1(self, roots: list[_Method]) -> bool:
        """A method that is not trivial gets there if C2 is absent, or has given up on it."""
        large = {each.address for each in roots if each.size > TRIVIAL_SIZE}
        if self._policy.has_only_tier_3 or not large:
            return False
        if self._policy.unprofiled or not large.isdisjoint(self._evidence.roots.get(1, ())):
            return True
        bits = status_bits(self._vm)
        marks = (Bit(bits.offset, mask) for mask in (bits.not_c2, bits.not_c2_osr))
        return self._has_lost_code and any(mark.set_in(self._vm, large) for mark in marks)

    def _index(self, methods: list[_Method]) -> None:
        for selector, method in zip(self._selectors(methods), methods, strict=True):
            self._candidates.setdefault(selector, []).append(method)

    def _selectors(self, methods: list[_Method]) -> list[Selector]:
        return self._reader.selectors_at(
            [each.pool for each in methods],
            [each.name_index for each in methods],
            [each.signature_index for each in methods],
        )

    def _constructor_name(self) -> int:
        root = self._vm.well_known_class("Object")
        own = self._selectors([it for it in self._methods.values() if it.holder.address == root])
        names = symbol_texts(self._vm, [each.name for each in own])
        return next((symbol for symbol, text in names.items() if text == "<init>"), 0)

    def _take_callees(self, calls: list[Entry]) -> list[_Method]:
        """The candidates that these calls can reach, which are candidates no longer."""
        selectors = self._reader.selectors(calls)
        is_wanted = [bool(self._candidates.get(selector)) for selector in selectors]
        names = self._reader.class_names(list(compress(calls, is_wanted)))
        taken: list[_Method] = []
        for name, selector in set(zip(names, compress(selectors, is_wanted), strict=True)):
            left: list[_Method] = []
            for method in self._candidates[selector]:
                (taken if self._is_reached(method, name, selector) else left).append(method)
            self._candidates[selector] = left
        self._found.update(each.address for each in taken)
        return taken

    def _is_reached(self, method: _Method, class_name: int, selector: Selector) -> bool:
        holder = method.holder.raw(Klass.symbol)
        if holder == class_name:
            return True
        if selector.name == self._constructor or method.access & ACC_PRIVATE:
            return False
        if method.access & ACC_STATIC:
            return holder in self._hierarchy.ancestors(class_name)
        return holder in self._hierarchy.family(class_name)

    def _behind_handles(self, forms: list[_Method]) -> list[_Method]:
        """What constant method handles may lead to. The lambda forms that ran show their types."""
        vm, reader = self._vm, CallReader(self._vm)
        called = set(reader.selectors(reader.calls_in([each.const for each in forms])))
        names = symbol_texts(vm, [each.name for each in called])
        links = [each for each in called if names.get(each.name, "").startswith("linkTo")]
        if not links:
            return []
        holders = {klass.address for klass in self._classes}
        with suppress(Unsupported):
            if has_handles := class_bits(vm).has_handles:
                holders = has_handles.set_in(self._vm, holders)
        targets = [
            (selector.signature, method)
            for selector, methods in self._candidates.items()
            for method in methods
            if method.holder.address in holders
        ]
        texts = symbol_texts(vm, [*(it.signature for it in links), *(it for it, _ in targets)])
        basic = {at: _REFERENCE.sub("L", text).translate(_SMALL_INT) for at, text in texts.items()}
        # A link passes the receiver first, and the method's MemberName last.
        linked = {basic.get(each.signature, "").replace("L)", ")") for each in links}
        found = [
            method
            for signature, method in targets
            if basic.get(signature, "").replace("(", "(" if method.access & ACC_STATIC else "(L")
            in linked
        ]
        self._found.update(each.address for each in found)
        return found


def _is_bare(method: _Method) -> bool:
    return not (method.profile or method.access & ACC_STATIC)


def _read_methods(vm: HotSpot, classes: list[InstanceKlass]) -> dict[int, _Method]:
    addresses: list[int] = []
    holders: list[InstanceKlass] = []
    for klass in classes:
        with suppress(Damaged):  # the walk that names the methods reports it
            addresses += klass.method_addresses
        holders += [klass] * (len(addresses) - len(holders))
    changing = Method.const, Method.data, Method.counters, Method.access_flags, Method.code_address
    rows = Method.rows(vm, addresses, *changing)
    fixed = ConstMethod.rows(
        vm,
        [row[0] if row else 0 for row in rows],
        ConstMethod.constants,
        ConstMethod.code_size,
        ConstMethod.name_index,
        ConstMethod.signature_index,
    )
    return {
        address: tuple.__new__(_Method, (address, holder, *row, *const))
        for address, holder, row, const in zip(addresses, holders, rows, fixed, strict=True)
        if row and const
    }
