"""The methods of which it can be shown that compiled code has counted every call.

Code at tiers 1 and 4 counts nothing, tier 2 does not count its inlinees, and tier 3 does not count
inlined accessors. An inlinee with no call, trap or safepoint leaves no trace in its nmethod, and
freed code leaves none at all. So the search starts from each method that has, or may have had,
such code, and follows the calls to every method that a compiler would be willing to inline.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged, Unsupported
from sa.hotspot.layouts.profiles import status_bits
from sa.hotspot.layouts.status import Bit, class_bits, inlining_bits
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.access import ACC_ABSTRACT, ACC_NATIVE, ACC_PRIVATE, ACC_STATIC
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.loaders import boot_loader_data, ever_redefined, loaded_classes
from sa.oops.method import ConstMethod, Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.symbol import symbol_texts
from sa.runtime.call_graph import Call, Hierarchy, Pools
from sa.runtime.invocation_counter import counter_bits
from sa.runtime.policy import TRIVIAL_SIZE, compilation_policy
from sa.types import integer

_ACCESSOR_SIZES = (5, 6)  # a getter and a setter
_LARGEST_AT_TIER_1 = 14  # JDK 8 finds a method this small trivial once tier 3 has compiled it
_AGE_UNSET = 0x7FFFFFFF
_REFERENCE, _SMALL_INT = re.compile(r"\[*L[^;]*;|\[+."), str.maketrans("ZBCS", "IIII")


class CodeEvidence(NamedTuple):
    """What the code cache holds."""

    roots: dict[int, set[int]]  # the methods compiled at tiers 1, 2 and 4, by tier
    members: set[int]  # among these are the uncounted methods that their code names
    may_have_lost_code: bool


class _Ageing(VmRecord, ctype="MethodCounters"):
    age = integer("_nmethod_age")


class _Class(NamedTuple):
    address: int
    name: int  # the address of its Symbol
    is_redefined: bool
    is_boot: bool


class _Method(NamedTuple):
    address: int
    holder: _Class
    const: int
    profile: int
    counters: int
    access: int
    code: int
    pool: int
    size: int
    name_index: int
    signature_index: int


def barred_from_both_compilers(vm: HotSpot, methods: Iterable[int]) -> set[int]:
    """As an excluded method is, which is neither compiled nor inlined."""
    bits = status_bits(vm)
    return Bit(bits.offset, bits.not_c2).set_in(
        vm, Bit(bits.offset, bits.not_c1).set_in(vm, methods)
    )


def _aged(vm: HotSpot, counters: list[int]) -> set[int]:
    """Those whose method the sweeper has doubted. Its code deoptimizes once, before it counts."""
    if not _Ageing.has(vm, _Ageing.age):
        return set()
    ages = _Ageing.rows(vm, counters, _Ageing.age)
    return {at for at, row in zip(counters, ages, strict=True) if row and row != (_AGE_UNSET,)}


def fully_counted_methods(vm: HotSpot, evidence: CodeEvidence) -> set[int]:
    return _Search(vm, evidence).run()


class _Search:
    def __init__(self, vm: HotSpot, evidence: CodeEvidence) -> None:
        self._vm = vm
        self._evidence = evidence
        self._policy = compilation_policy(vm)
        loaded, linked = loaded_classes(vm), vm.types.constant("InstanceKlass::linked")
        self._hierarchy = Hierarchy(vm, loaded)
        self._classes = [klass for klass in loaded if klass.init_state >= linked]
        self._unlinked = [klass for klass in loaded if klass.init_state < linked]
        redefined = ever_redefined(vm, self._classes)
        self._redefined = [klass for klass in self._classes if klass.address in redefined]
        self._methods = _read_methods(vm, self._classes, redefined)
        self._pools = Pools(vm)
        self._pools.read_together(klass.raw(InstanceKlass.constants) for klass in self._classes)
        # Only the JDK's own classes may use the annotation.
        of_jdk = [at for at, each in self._methods.items() if each.holder.is_boot]
        self._forced = inlining_bits(vm).is_forced.set_in(vm, of_jdk)
        self._constructor = self._constructor_name()
        # The inlinable methods until they are found: by name and signature, then by class name.
        self._candidates: dict[tuple[int, int], dict[int, list[_Method]]] = {}
        self._found: set[int] = set()

    def run(self) -> set[int]:
        methods, evidence = self._methods, self._evidence
        profiled = self._compilable([each for each in methods.values() if each.profile])
        compiled = set().union(*evidence.roots.values())
        self._found = evidence.members & methods.keys()
        self._found.update(each.address for each in self._formerly_compiled(profiled))
        roots = {at: methods[at] for at in (compiled | self._found) & methods.keys()}
        self._index(self._inlinable(list(roots.values())))
        has_old_code = evidence.may_have_lost_code or not compiled <= methods.keys()
        old_calls = self._pools.calls_of(self._redefined)
        if (roots or (old_calls and has_old_code)) and not self._policy.has_only_tier_3:
            behind = self._behind_handles([it for it in profiled if it.address in self._forced])
            calls = self._calls_in([*roots.values(), *behind])
            self._follow(calls | old_calls if has_old_code else calls)
            profiled = [each for each in profiled if each.address not in roots]
        self._add_accessors(self._calls_in(profiled) | old_calls)
        if self._pools.has_missed:
            return set()
        # A redefined class has new methods, which know nothing of what the old ones did.
        counted = {at for at, each in methods.items() if not each.holder.is_redefined} - self._found
        for klass in self._unlinked:  # none of its methods can have run
            with suppress(Damaged):
                counted.update(klass.method_addresses)
        return counted

    def _follow(self, calls: set[Call]) -> None:
        seen = set(calls)
        while calls:
            calls = self._calls_in(self._take_callees(calls)) - seen
            seen |= calls

    def _calls_in(self, methods: list[_Method]) -> set[Call]:
        return self._pools.calls_in([(each.const, each.pool, each.size) for each in methods])

    def _add_accessors(self, calls: set[Call]) -> None:
        """Tier 3 gives a profile to its method, and to each inlinee that is not an accessor."""
        self._found.update(
            each.address
            for each in self._callees(calls)
            if each.size in _ACCESSOR_SIZES and not (each.profile or each.access & ACC_STATIC)
        )

    def _formerly_compiled(self, profiled: list[_Method]) -> list[_Method]:
        """Those that may have had uncounting code, or been inlined by a class now unloaded."""
        vm, policy = self._vm, self._policy
        if not self._evidence.may_have_lost_code:
            rows = MethodData.rows(vm, [each.profile for each in profiled], MethodData.decompiles)
            return [each for each, row in zip(profiled, rows, strict=True) if row != (0,)]
        if policy.has_only_tier_3:
            aged = _aged(vm, [each.counters for each in profiled])
            profiled = [
                each
                for each in profiled
                if each.counters in aged or (each.size <= _LARGEST_AT_TIER_1 and not each.code)
            ]
        others = [
            each
            for each in self._methods.values()
            if each.counters
            and not each.profile
            and (policy.unprofiled or each.size <= TRIVIAL_SIZE)
        ]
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
        barred = barred_from_both_compilers(self._vm, [each.address for each in methods])
        return [each for each in methods if each.address not in barred]

    def _inlinable(self, roots: list[_Method]) -> list[_Method]:
        policy, forced, found = self._policy, self._forced, self._found
        unrun = max(policy.largest_unrun_inlinee, TRIVIAL_SIZE)
        if self._has_calls_at_tier_1(roots):  # C1 inlines whatever is small, run or not
            unrun = max(unrun, policy.largest_c1_inlinee)
        largest = policy.largest_inlinee
        return [
            each
            for address, each in self._methods.items()
            if (
                each.size
                <= (largest if each.counters or each.profile or each.holder.is_redefined else unrun)
                or address in forced
            )
            and not each.access & (ACC_ABSTRACT | ACC_NATIVE)
            and address not in found
        ]

    def _has_calls_at_tier_1(self, roots: list[_Method]) -> bool:
        """A method that is not trivial gets there if C2 is absent, or has given up on it."""
        large = {each.address for each in roots if each.size > TRIVIAL_SIZE}
        if self._policy.has_only_tier_3 or not large:
            return False
        if self._policy.unprofiled or not large.isdisjoint(self._evidence.roots.get(1, ())):
            return True
        bits = status_bits(self._vm)
        given_up = Bit(bits.offset, bits.not_c2 | bits.not_c2_osr)
        return self._evidence.may_have_lost_code and bool(given_up.set_in(self._vm, large))

    def _index(self, methods: list[_Method]) -> None:
        pools, candidates = self._pools, self._candidates
        for each in methods:
            slots = pools[each.pool]
            if max(each.name_index, each.signature_index) < len(slots):
                holders = candidates.setdefault(
                    (slots[each.name_index], slots[each.signature_index]), {}
                )
                holders.setdefault(each.holder.name, []).append(each)
            else:
                self._found.add(each.address)

    def _constructor_name(self) -> int:
        root = InstanceKlass(self._vm, self._vm.well_known_class("Object"))
        with suppress(Damaged):
            names = symbol_texts(self._vm, root.constants.symbol_addresses())
            return next((symbol for symbol, text in names.items() if text == "<init>"), 0)
        return 0

    def _callees(self, calls: set[Call]) -> list[_Method]:
        """The candidates that these calls can reach, which are candidates no longer."""
        taken: list[_Method] = []
        for class_name, name, signature in calls:
            if not (holders := self._candidates.get((name, signature))):
                continue
            taken += holders.pop(class_name, ())
            if holders and name != self._constructor:
                for holder in holders.keys() & self._hierarchy.family(class_name):
                    if any(self._is_inherited(each, class_name) for each in holders[holder]):
                        taken += holders.pop(holder)
        return taken

    def _take_callees(self, calls: set[Call]) -> list[_Method]:
        taken = self._callees(calls)
        self._found.update(each.address for each in taken)
        return taken

    def _is_inherited(self, method: _Method, class_name: int) -> bool:
        """Whether a call that names a relative of its class can end in it."""
        if method.access & ACC_STATIC:
            return method.holder.name in self._hierarchy.ancestors(class_name)
        return not method.access & ACC_PRIVATE

    def _behind_handles(self, forms: list[_Method]) -> list[_Method]:
        """What constant method handles may lead to. The warm lambda forms show their types."""
        vm, called = self._vm, self._calls_in(forms)
        names = symbol_texts(vm, [name for _, name, _ in called])
        links = {it for _, name, it in called if names.get(name, "").startswith("linkTo")}
        if not links:
            return []
        classes = {klass.address for klass in self._classes}
        with suppress(Unsupported):
            if has_handles := class_bits(vm).has_handles:
                classes = has_handles.set_in(vm, classes)
        targets = [
            (signature, method)
            for (_, signature), holders in self._candidates.items()
            for methods in holders.values()
            for method in methods
            if method.holder.address in classes
        ]
        texts = symbol_texts(vm, [*links, *(signature for signature, _ in targets)])
        basic = {at: _REFERENCE.sub("L", text).translate(_SMALL_INT) for at, text in texts.items()}
        # A link passes the receiver first, and the method's MemberName last.
        linked = {basic.get(signature, "").replace("L)", ")") for signature in links}
        found = [
            method
            for signature, method in targets
            if basic.get(signature, "").replace("(", "(" if method.access & ACC_STATIC else "(L")
            in linked
        ]
        self._found.update(each.address for each in found)
        return found


def _read_methods(
    vm: HotSpot, classes: list[InstanceKlass], redefined: set[int]
) -> dict[int, _Method]:
    addresses: list[int] = []
    holders: list[_Class] = []
    boot = boot_loader_data(vm)
    for klass in classes:
        with suppress(Damaged):  # the walk that names the methods reports it
            addresses += klass.method_addresses
        at, is_boot = klass.address, klass.raw(Klass.loader_data) == boot
        holder = _Class(at, klass.raw(Klass.symbol), at in redefined, is_boot)
        holders += [holder] * (len(addresses) - len(holders))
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
