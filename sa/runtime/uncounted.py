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

import numpy as np

from sa.errors import Damaged, Unsupported
from sa.hotspot.layouts.profiles import status_bits
from sa.hotspot.layouts.status import Bit, class_bits, inlining_bits
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.access import ACC_ABSTRACT, ACC_NATIVE, ACC_STATIC
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.loaders import boot_loader_data, ever_redefined, loaded_classes
from sa.oops.method import MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.symbol import symbol_texts
from sa.oops.tables import MethodTable, pointer_arrays
from sa.runtime.call_graph import Calls, Pools
from sa.runtime.dispatch import Dispatch, Hierarchy
from sa.runtime.invocation_counter import counter_bits
from sa.runtime.policy import TRIVIAL_SIZE, compilation_policy
from sa.target.columns import Column, Mask, are_among, column_of
from sa.types import integer
from sa.types.columns import cells, checked_columns, columns, columns_at

_GETTER_SIZE, _SETTER_SIZE = 5, 6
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


def fully_counted_methods(vm: HotSpot, evidence: CodeEvidence) -> set[int]:
    return _Search(vm, evidence).run()


class _Search:
    """A set of methods, or of calls, is a mask over the rows of their table."""

    def __init__(self, vm: HotSpot, evidence: CodeEvidence) -> None:
        self._vm = vm
        self._evidence = evidence
        self._policy = compilation_policy(vm)
        loaded, linked = loaded_classes(vm), vm.types.constant("InstanceKlass::linked")
        self._hierarchy = Hierarchy(vm, _addresses(loaded))
        classes = [klass for klass in loaded if klass.init_state >= linked]
        self._unlinked = _addresses(klass for klass in loaded if klass.init_state < linked)
        redefined = ever_redefined(vm, classes)
        self._redefined = [klass for klass in classes if klass.address in redefined]
        self._classes = _addresses(classes)
        fields = Klass.symbol, Klass.loader_data, InstanceKlass.methods_array
        names, loaders, arrays = columns(vm, InstanceKlass, self._classes, *fields)
        self._methods = methods = MethodTable.read(vm, arrays)
        old_pools = column_of([klass.raw(InstanceKlass.constants) for klass in self._redefined])
        self._pools = Pools(vm, np.append(methods.pool, old_pools))
        self._pool = self._pools.places[: len(methods.pool)]
        self._holder_name = names[methods.holder]
        self._name = self._pools.slots(self._pool, methods.name_index)
        self._signature = self._pools.slots(self._pool, methods.signature_index)
        self._is_redefined = are_among(self._classes, _addresses(self._redefined))[methods.holder]
        # Only the JDK's own classes may use the annotation.
        of_jdk = (loaders == boot_loader_data(vm))[methods.holder]
        self._forced = self._with(inlining_bits(vm).is_forced, of_jdk)
        self._found = self._among(evidence.members)
        self._candidates = np.zeros_like(self._found)  # the inlinable ones until they are reached
        self._missed = np.zeros_like(self._found)  # those whose calls cannot all be read
        self._has_missed = False

    def run(self) -> set[int]:
        vm, methods, evidence = self._vm, self._methods, self._evidence
        profiled = self._compilable(methods.profile != 0)
        compiled = set().union(*evidence.roots.values())
        self._found |= self._formerly_compiled(profiled)
        roots = (is_compiled := self._among(compiled)) | self._found
        self._admit(self._inlinable(roots))
        self._read_calls(roots | self._candidates | profiled)
        has_old_code = evidence.may_have_lost_code or is_compiled.sum() < len(compiled)
        old_calls = self._calls.caller < 0
        has_roots = roots.any() or (old_calls.any() and has_old_code)
        if has_roots and not self._policy.has_only_tier_3:
            calls = self._calls_in(roots | self._behind_handles(profiled & self._forced))
            self._follow(calls | old_calls if has_old_code else calls)
            profiled &= ~roots
        self._add_accessors(self._calls_in(profiled) | old_calls)
        # In a live VM, what cannot be read belongs to a class that was unloaded meanwhile.
        if self._has_missed and not vm.target.is_live:
            return set()
        # A redefined class has new methods, which know nothing of what the old ones did.
        counted = methods.address[~(self._is_redefined | self._found)]
        (arrays,) = columns(vm, InstanceKlass, self._unlinked, InstanceKlass.methods_array)
        never_run = pointer_arrays(vm, arrays).elements
        return set(np.append(counted, never_run).tolist())

    def _among(self, addresses: Iterable[int]) -> Mask:
        return are_among(self._methods.address, column_of(list(addresses)))

    def _with(self, bit: Bit, methods: Mask) -> Mask:
        return _has(self._vm, bit, self._methods.address * methods)

    def _compilable(self, methods: Mask) -> Mask:
        bits = status_bits(self._vm)
        not_c1 = self._with(Bit(bits.offset, bits.not_c1), methods)
        return methods & ~self._with(Bit(bits.offset, bits.not_c2), not_c1)

    def _follow(self, calls: Mask) -> None:
        while calls.any():
            taken = self._dispatch.callees(calls, self._candidates)
            self._found |= taken
            self._candidates &= ~taken
            calls = self._calls_in(taken)

    def _calls_in(self, methods: Mask) -> Mask:
        self._has_missed |= bool((methods & self._missed).any())
        calls: Mask = np.append(methods, False)[self._calls.caller]
        return calls

    def _add_accessors(self, calls: Mask) -> None:
        """Tier 3 gives a profile to its method, and to each inlinee that is not an accessor."""
        methods = self._methods
        fits = (methods.size == _GETTER_SIZE) | (methods.size == _SETTER_SIZE)
        fits &= (methods.profile == 0) & (methods.access & ACC_STATIC == 0)
        self._found |= self._dispatch.callees(calls, self._candidates & fits)

    def _formerly_compiled(self, profiled: Mask) -> Mask:
        """Those that may have had uncounting code, or been inlined by a class now unloaded."""
        vm, policy, methods = self._vm, self._policy, self._methods
        if not self._evidence.may_have_lost_code:
            wanted = cells(vm, MethodData, MethodData.decompiles)
            is_read, (decompiles,) = checked_columns(vm.target, methods.profile * profiled, wanted)
            was_never_discarded: Mask = is_read & (decompiles == 0)
            return profiled & ~was_never_discarded
        if policy.has_only_tier_3:
            is_tiny = (methods.size <= _LARGEST_AT_TIER_1) & (methods.code == 0)
            profiled = profiled & (is_tiny | _are_aged(vm, methods.counters * profiled))
        needs_no_profile = methods.size <= TRIVIAL_SIZE  # a native method too
        others = (methods.counters != 0) & (methods.profile == 0)
        others &= needs_no_profile | bool(policy.unprofiled)
        fields = MethodCounters.invocation_counter, MethodCounters.backedge_counter
        counters = columns(vm, MethodCounters, methods.counters * others, *fields)
        calls, loops = (each >> counter_bits(vm).shift for each in counters)
        is_warm = needs_no_profile & (calls >= policy.first_event)
        if least := policy.unprofiled:
            is_warm |= (calls >= least.calls) | (loops >= least.loops)
            is_warm |= (calls >= least.calls_with_loops) & (calls + loops >= least.total)
        return profiled | self._compilable(others & is_warm)

    def _inlinable(self, roots: Mask) -> Mask:
        policy, methods = self._policy, self._methods
        unrun = max(policy.largest_unrun_inlinee, TRIVIAL_SIZE)
        if self._has_calls_at_tier_1(roots):  # C1 inlines whatever is small, run or not
            unrun = max(unrun, policy.largest_c1_inlinee)
        has_run = (methods.counters != 0) | (methods.profile != 0) | self._is_redefined
        fits = (methods.size <= np.where(has_run, policy.largest_inlinee, unrun)) | self._forced
        has_bytecodes: Mask = methods.access & (ACC_ABSTRACT | ACC_NATIVE) == 0
        return fits & has_bytecodes & ~self._found

    def _has_calls_at_tier_1(self, roots: Mask) -> bool:
        """A method that is not trivial gets there if C2 is absent, or has given up on it."""
        large = roots & (self._methods.size > TRIVIAL_SIZE)
        if self._policy.has_only_tier_3 or not large.any():
            return False
        if self._policy.unprofiled or (large & self._among(self._evidence.roots.get(1, ()))).any():
            return True
        bits = status_bits(self._vm)
        given_up = Bit(bits.offset, bits.not_c2 | bits.not_c2_osr)
        return self._evidence.may_have_lost_code and bool(self._with(given_up, large).any())

    def _admit(self, inlinable: Mask) -> None:
        """Any call may reach a method whose name is not known."""
        is_named = (self._name != 0) & (self._signature != 0)
        self._candidates = inlinable & is_named
        self._found |= inlinable & ~is_named
        self._has_missed |= not self._pools.is_read[self._pool[inlinable]].all()

    def _constructor_name(self) -> int:
        root = InstanceKlass(self._vm, self._vm.well_known_class("Object"))
        with suppress(Damaged):
            names = symbol_texts(self._vm, root.constants.symbol_addresses())
            return next((symbol for symbol, text in names.items() if text == "<init>"), 0)
        return 0

    def _read_calls(self, readers: Mask) -> None:
        methods = self._methods
        own, missed = self._pools.calls_in(methods, np.flatnonzero(readers))
        self._missed[missed] = True
        old, is_whole = self._pools.calls_of(self._redefined)
        self._has_missed |= not is_whole
        self._calls = calls = Calls(*map(np.append, own, old))
        self._dispatch = Dispatch(
            self._hierarchy,
            (self._holder_name, self._name, self._signature),
            (calls.holder, calls.name, calls.signature),
            methods.access,
            self._name == self._constructor_name(),
        )

    def _behind_handles(self, forms: Mask) -> Mask:
        """What constant method handles may lead to. The warm lambda forms show their types."""
        vm, called, found = self._vm, self._calls_in(forms), np.zeros_like(forms)
        names = symbol_texts(vm, self._calls.name[called].tolist())
        linkers = column_of([at for at, name in names.items() if name.startswith("linkTo")])
        signatures = self._calls.signature[called][are_among(self._calls.name[called], linkers)]
        if not (links := set(signatures.tolist())):
            return found
        targets = self._candidates
        with suppress(Unsupported):
            if has_handles := class_bits(vm).has_handles:
                targets = targets & _has(vm, has_handles, self._classes)[self._methods.holder]
        texts = symbol_texts(vm, [*links, *self._signature[targets].tolist()])
        basic = {at: _REFERENCE.sub("L", text).translate(_SMALL_INT) for at, text in texts.items()}
        # A link passes the receiver first, and the method's MemberName last.
        linked = {basic.get(signature, "").replace("L)", ")") for signature in links}
        is_static = self._methods.access & ACC_STATIC != 0
        for start, kind in ("(", is_static), ("(L", ~is_static):
            fitting = [at for at, text in basic.items() if text.replace("(", start) in linked]
            found |= targets & kind & are_among(self._signature, column_of(fitting))
        self._found |= found
        return found


def _addresses(classes: Iterable[InstanceKlass]) -> Column:
    return column_of([klass.address for klass in classes])


def _has(vm: HotSpot, bit: Bit, structs: Column) -> Mask:
    (words,) = columns_at(vm.target, structs, [(bit.offset, "Q")])
    is_set: Mask = words & bit.mask != 0
    return is_set


def _are_aged(vm: HotSpot, counters: Column) -> Mask:
    """Those whose method the sweeper has doubted. Its code deoptimizes once, before it counts."""
    if not _Ageing.has(vm, _Ageing.age):
        return np.zeros(len(counters), np.bool_)
    is_read, (ages,) = checked_columns(vm.target, counters, cells(vm, _Ageing, _Ageing.age))
    is_aged: Mask = is_read & (ages != _AGE_UNSET)
    return is_aged
