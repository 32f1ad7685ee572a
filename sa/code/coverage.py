"""The branches of a profiled method that have counts, but no instruction that counts them."""

from typing import NamedTuple

from sa.code.blob import NMethod
from sa.code.sites import EDGE_KINDS, CounterSite, edges_of
from sa.hotspot.tiers import PROFILING_TIER
from sa.oops.bytecodes import Instruction, instructions


class UncountedBranch(NamedTuple):
    """A branch that has a count in the profile, but no instruction that adds to it."""

    bci: int
    line: int | None
    bytecode: str
    executions: int  # counted by the interpreter, or by other code
    reason: str | None  # None where none is known


def uncounted_branches(nmethod: NMethod, sites: list[CounterSite]) -> list[UncountedBranch]:
    """The branches that have a count, but none of the counter `sites` in the nmethod's code."""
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
    if not missing:
        return []
    entries = [0, nmethod.entry_bci]  # C1's OSR code holds the whole method too
    compiled, reachable = _reach(code, entries, counted), _reach(code, entries, {})

    def reason(bytecode: Instruction) -> str | None:
        if bytecode.bci not in reachable:
            return "it is in an exception handler that C1 left out"
        if bytecode.bci not in compiled:
            return "it is behind a branch that C1 found to go one way only"
        if bytecode.name.endswith("switch"):
            return "C1 compiled this switch without counters"
        return "C1 has its own code for this method" if method.intrinsic_id else None

    return [
        UncountedBranch(each.bci, method.line_at(each.bci), each.name, count, reason(each))
        for each, count in missing
    ]


def _reach(code: dict[int, Instruction], entries: list[int], only: dict[int, set[int]]) -> set[int]:
    """A branch that C1 has folded counts just the edge that is left, so `only` follows that one."""
    reached, pending = set(), list(entries)
    while pending:
        if (bci := pending.pop()) not in reached and bci in code:
            reached.add(bci)
            pending += only.get(bci) or code[bci].successors
    return reached
