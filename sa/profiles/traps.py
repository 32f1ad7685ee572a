"""Why and where a method trapped.

A profile has a count for each reason, and at each bytecode a state that holds one reason or
"many". Related reasons share one state, so the counts and the bytecode tell them apart.
"""

from itertools import compress
from typing import NamedTuple

from sa.errors import bounded
from sa.hotspot.layouts.profiles import osr_trap_counts_offset, trap_bits
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

MANY = "many"
COUNT_LIMIT = 255  # where the VM stops counting the traps of one reason
_PREFIX = "Deoptimization::Reason_"
_FOLDED = {
    "div0_check": "null_check",
    "speculate_class_check": "class_check",
    "speculate_null_check": "null_check",
    "speculate_null_assert": "null_assert",
    "unstable_if": "intrinsic",
    "unstable_fused_if": "range_check",
}
_DIVISIONS = ("idiv", "irem", "ldiv", "lrem")
_BRANCHES = ("if", "tableswitch", "lookupswitch")

MEANINGS = {
    "none": "a check that C1 moved out of a loop failed",
    "null_check": "a reference was null",
    "null_assert": "a reference that had always been null was not",
    "range_check": "an index was out of bounds",
    "class_check": "an object was not of the one class seen before",
    "array_check": "an array was not of the expected class",
    "intrinsic": "an intrinsic met a case that it does not handle",
    "bimorphic": "a third class reached a site that had seen two",
    "profile_predicate": "a check that was moved out of a loop failed",
    "predicate": "a check that was moved out of a loop failed",
    "loop_limit_check": "a loop's limit was near overflow",
    "short_running_long_loop": "a loop that had always been short ran long",
    "auto_vectorization_check": "a vectorized loop's assumption failed",
    "unloaded": "a class was not loaded yet",
    "uninitialized": "a class was not initialized yet",
    "initialized": "a class finished initializing",
    "unreached": "code that had never run was reached",
    "unhandled": "the compiler left this case to the interpreter",
    "constraint": "a condition of the compiled code failed",
    "div0_check": "a divisor was zero",
    "speculate_class_check": "an object was not of the profiled class",
    "speculate_null_check": "a reference that had never been null was",
    "speculate_null_assert": "a reference that had always been null was not",
    "unstable_if": "a branch went a way that it had never gone",
    "unstable_fused_if": "two merged comparisons went a way that they had never gone",
}


class Trap(NamedTuple):
    """A place where compiled code gave up and went back to the interpreter."""

    bci: int | None  # None if the VM counted the reason but kept no place for it
    line: int | None
    reason: str  # such as "unstable_if", or "many" where the VM has mixed several
    is_recompiled: bool | None  # a trap here discarded compiled code; None if that is not known
    candidates: tuple[str, ...] = ()  # the reasons that "many" may stand for


class Reasons:
    """The reasons that one VM knows."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        limit = bounded(vm.types.constant(f"{_PREFIX}LIMIT"), 256, "the number of trap reasons")
        exported = {
            value: name.removeprefix(_PREFIX)
            for name, value in vm.types.constants.items()
            if name.startswith(_PREFIX) and name.removeprefix(_PREFIX).islower()
        }
        self.names = [exported.get(code) or self._from_table(code) for code in range(limit)]
        last_placed = vm.types.constant(f"{_PREFIX}RECORDED_LIMIT")
        self.placed = {*self.names[1 : last_placed + 1], *_FOLDED}
        self._osr_offset = osr_trap_counts_offset(vm)
        # "tenured" is counted elsewhere, and may have no room in the histogram.
        self._counted = self.names[:-1] if self.names[-1:] == ["tenured"] else self.names
        self.histogram_size = (self._osr_offset or 0) + len(self._counted)

    def counts(self, histogram: bytes) -> dict[str, int]:
        """The method's traps by reason. The interpreter adds the exceptions that it raises."""
        counts: dict[str, int] = {}
        for start in (0, self._osr_offset) if self._osr_offset else (0,):
            row = histogram[start:]
            for name, count in compress(zip(self._counted, row, strict=False), row):
                counts[name] = counts.get(name, 0) + count
        return counts

    def _from_table(self, code: int) -> str:
        table = self._vm.types.find("Deoptimization::_trap_reason_name")
        if not table or not table.address:
            return f"reason{code}"
        return plain_reason(
            self._vm.target.c_string(self._vm.target.word(table.address + 8 * code))
        )


reasons = per_vm(Reasons)


def plain_reason(name: str) -> str:
    """Without the second name that JVMCI builds add, as in "bimorphic_or_optimized_type_check"."""
    return name.partition("_or_")[0]


class TrapState(NamedTuple):
    """What the header of one record says about traps."""

    bci: int
    line: int | None
    bytecode: str
    is_speculative: bool
    bits: int


class _Mark(NamedTuple):
    """What a trap state may stand for."""

    bci: int
    line: int | None
    is_recompiled: bool
    candidates: list[str]
    least: int  # how many of the candidates did happen here


def method_traps(
    vm: HotSpot, states: list[TrapState], counts: dict[str, int], lost: list[str]
) -> list[Trap]:
    """In order of bci. The reasons that have no place come last."""
    marks = _marks(vm, states, counts, lost)
    traps = []
    for mark in marks:
        elsewhere = {name for other in marks if other is not mark for name in other.candidates}
        certain = mark.candidates
        if len(certain) > mark.least:
            certain = [name for name in certain if name not in elsewhere]
        traps += [Trap(mark.bci, mark.line, name, mark.is_recompiled) for name in certain]
        if len(certain) < mark.least:
            others = tuple(name for name in mark.candidates if name not in certain)
            traps.append(Trap(mark.bci, mark.line, MANY, mark.is_recompiled, others))
    placed = {name for mark in marks for name in mark.candidates}
    unplaced = [Trap(None, None, name, None) for name in counts if name not in placed]
    return sorted(dict.fromkeys(traps), key=lambda trap: trap.bci or 0) + unplaced


def _marks(
    vm: HotSpot, states: list[TrapState], counts: dict[str, int], lost: list[str]
) -> list[_Mark]:
    many, known = trap_bits(vm).reason_mask, reasons(vm)
    marks = []
    for bci, line, bytecode, is_speculative, state in states:
        code = state & many
        stored = known.names[code] if code < len(known.names) else None
        if code != many and stored not in known.placed:
            lost.append(f"the trap at bci {bci} is missing: its reason {code} is unknown")
            continue
        candidates = [
            name
            for name in counts
            if name in known.placed
            and (code == many or _FOLDED.get(name, name) == stored)
            and name.startswith("speculate") == is_speculative
            and _can_happen_at(name, bytecode)
        ]
        if stored and code != many and not candidates:
            candidates = [stored]
        # Where the state has three bits, "many" and "bimorphic" are the same number.
        least = 2 if code == many and stored not in candidates else 1
        marks.append(_Mark(bci, line, state > many, candidates, least))
    return marks


def _can_happen_at(reason: str, name: str) -> bool:
    if reason.startswith("unstable"):
        return name.startswith(_BRANCHES)
    if reason == "intrinsic":
        return not name.startswith(_BRANCHES)
    if reason == "bimorphic":
        return name.startswith(("invoke", "checkcast", "instanceof", "aastore"))
    if reason == "div0_check":
        return name in _DIVISIONS or name.startswith("invoke")
    return name not in _DIVISIONS or reason.endswith("predicate")
