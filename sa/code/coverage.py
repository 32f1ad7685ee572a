"""The branches of a profiled method that have counts, but no instruction that counts them."""

from typing import NamedTuple

from sa.code.blob import NMethod
from sa.code.sites import EDGE_KINDS, CounterSite, edges_of
from sa.oops.bytecodes import Instruction, instructions

PROFILING_TIER = 3


class UncountedBranch(NamedTuple):
    bci: int
    line: int | None
    bytecode: str
    executions: int  # counted by the interpreter, or by other code
    reason: str | None  # None where none is known


def uncounted_branches(nmethod: NMethod, sites: list[CounterSite]) -> list[UncountedBranch]:
    """`sites` are those found in the nmethod's code."""
    method = nmethod.method
    if nmethod.tier != PROFILING_TIER or not method or not (data := method.data):
        return []
    counted: dict[int, set[int]] = {}  # the targets of the edges that have a site, by bci
    for site in sites:
        is_own = site.method and site.method.address == method.address
        if is_own and site.bci is not None and site.kind in EDGE_KINDS.values():
            targets = (each.target_bci for each in site.counters if each.target_bci is not None)
            counted.setdefault(site.bci, set()).update(targets)
    code = {each.bci: each for each in instructions(method.bytecodes)}
    missing = []
    for record in data.records:
        if record.kind in EDGE_KINDS and record.bci not in counted and record.bci in code:
            bytecode = code[record.bci]
            if count := sum(data.cells[cell] for cell in edges_of(record, bytecode)):
                missing.append((bytecode, count))
    flow = _Flow(code, counted, max(nmethod.entry_bci, 0)) if missing else None
    is_intrinsic = bool(method.intrinsic_id and not counted)
    return [
        UncountedBranch(
            bytecode.bci,
            method.line_at(bytecode.bci),
            bytecode.name,
            count,
            flow.reason(bytecode)
            or ("C1 has its own code for this method" if is_intrinsic else None),
        )
        for bytecode, count in missing
        if flow
    ]


class _Flow:
    """What the compiler could reach. A branch that it folded counts only the edge that is left."""

    def __init__(
        self, code: dict[int, Instruction], counted: dict[int, set[int]], entry: int
    ) -> None:
        self._code = code
        self._compiled = self._reach(entry, counted)
        self._from_entry = self._reach(entry, {})
        self._from_start = self._reach(0, {})

    def reason(self, bytecode: Instruction) -> str | None:
        if bytecode.bci in self._compiled:
            is_switch = bytecode.name.endswith("switch")
            return "C1 compiled this switch without counters" if is_switch else None
        if bytecode.bci in self._from_entry:
            return "it is behind a branch that C1 found to go one way only"
        if bytecode.bci in self._from_start:
            return "it cannot be reached from the OSR entry"
        return "it is in an exception handler that C1 left out"

    def _reach(self, entry: int, counted: dict[int, set[int]]) -> set[int]:
        reached, pending = set(), [entry]
        while pending:
            if (bci := pending.pop()) not in reached and bci in self._code:
                reached.add(bci)
                pending += counted.get(bci) or _successors(self._code[bci])
        return reached


def _successors(bytecode: Instruction) -> list[int]:
    if bytecode.name.endswith("switch"):
        default, cases = bytecode.switch_targets()
        return [default, *(target for _, target in cases)]
    goes_on = not bytecode.name.endswith(("return", "athrow", "goto", "goto_w", "ret"))
    targets = [bytecode.branch_target, bytecode.next_bci if goes_on else None]
    return [target for target in targets if target is not None]
