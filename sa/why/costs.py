"""What the findings about code cost now: the samples of the code that each is about.

Callees do not count, as a fault high in the stack would then seem to cost everything. The exception
is a small callee of a call that should have been inlined.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from sa.disassembly.calls import DISPATCH_BLOB, table_dispatch
from sa.errors import Damaged
from sa.hotspot.tiers import C2_TIER
from sa.oops.bytecodes import instruction_at
from sa.oops.lambdas import plain_name
from sa.oops.method import Method
from sa.oops.method_names import MethodName
from sa.profiles.operands import member_label
from sa.sampling.results import SampledStack
from sa.why.calls import MEGAMORPHIC_ADVICE
from sa.why.context import Context
from sa.why.finding import Finding, plural
from sa.why.places import BytecodePlace, finding_at

LEAST_SHARE, LEAST_HITS = 0.01, 3  # below which code counts as not running
_SMALL = 35  # bytes of bytecode, which C2 inlines wherever it knows the target
_MOST_BY_OVERHEAD = 5  # as measured for a loop that only makes such calls, with some room
_STORM = 2  # discards during the watch
_TARGETS_SHOWN = 5
_STORM_ADVICE = (
    "See its traps with sa deopts TARGET METHOD, and move those paths into a method of their own. "
    "If it has none, look for a MutableCallSite or a SwitchPoint that keeps changing, and keep "
    "that value in a field instead."
)
_HANDLES = "java.lang.invoke."
_DEOPTIMIZING = re.compile(r"uncommon_?trap|deopt", re.I)

_Site = tuple[int, int | None]  # the address of a method, and a bci


class Costs:
    """The CPU samples, each booked on its newest Java frame."""

    def __init__(self, context: Context, running: list[SampledStack]) -> None:
        self.total = sum(stack.hits for stack in running)
        self.own: Counter[MethodName] = Counter()
        self._context = context
        self._unoptimized: Counter[int] = Counter()  # below tier 4, by the address of the method
        self._in_handles: Counter[MethodName] = Counter()
        self._at_site: Counter[_Site] = Counter()
        self._in_small_callees: Counter[_Site] = Counter()
        self._entering: Counter[_Site] = Counter()  # in the prologue of a callee
        self._dispatching: Counter[BytecodePlace] = Counter()
        self._targets: dict[_Site, Counter[MethodName]] = defaultdict(Counter)
        self._size = cache(self._read_size)
        for stack in running:
            self._book(stack)

    def share(self, hits: int) -> float:
        return hits / max(self.total, 1)

    def is_running(self, share: float) -> bool:
        return share >= max(LEAST_SHARE, self.share(LEAST_HITS))

    def weigh(self, finding: Finding, discards_before: int | None) -> Finding:
        """With its share, and no longer minor if the watch has shown it to matter."""
        if finding.method is None or finding.kind == "code_cache_full":
            return finding._replace(share=self.share(self._unoptimized.total()))
        address = finding.method.address
        if finding.kind == "deoptimized":
            return self._weigh_discards(finding, finding.method, discards_before)
        if finding.kind == "megamorphic":
            return self._weigh_dispatch(
                finding, BytecodePlace(finding.method, finding.bci, finding.line)
            )
        if finding.kind == "exception_heavy":  # those that cost anything are found in the samples
            hits = 0
        elif finding.kind == "not_inlined":
            is_call = finding.bci is not None
            hits = self._of_call((address, finding.bci)) if is_call else self.own[finding.method]
        else:
            hits = sum(self._unoptimized[each] for each in (address, *finding.others))
        return finding._replace(share=self.share(hits))

    def unprofiled_dispatches(self, known: list[Finding]) -> Iterator[Finding]:
        """The calls that have turned megamorphic since their profile was last written."""
        sites = {(it.method, it.bci) for it in known if it.kind == "megamorphic"}
        for place, hits in self._dispatching.items():
            if (place.method, place.bci) in sites or not self.is_running(self.share(hits)):
                continue
            with suppress(Damaged):
                message = (
                    f"The call of {self._call_at(place)[1]} is megamorphic: it has met several "
                    "receiver classes, so it is dispatched through a table and inlines no target."
                )
                finding = finding_at(
                    self._context, place, "megamorphic", None, message, [], MEGAMORPHIC_ADVICE
                )
                yield self._weigh_dispatch(finding, place)

    def _book(self, stack: SampledStack) -> None:
        frames, hits = stack.frames, stack.hits
        index = next((index for index, frame in enumerate(frames) if frame.method), None)
        if index is None or not (method := (newest := frames[index]).method):
            return
        self.own[method] += hits
        self._at_site[method.address, newest.bci] += hits
        if index and frames[index - 1].symbol == DISPATCH_BLOB:
            self._dispatching[BytecodePlace(method, newest.bci, newest.line)] += hits
        root = next((at for at in range(index, len(frames)) if frames[at].kind != "inlined"), index)
        is_in_trap = any(_DEOPTIMIZING.search(frame.name) for frame in frames[:index])
        if is_in_trap or (newest.tier != C2_TIER and self._size(method)):
            self._unoptimized[method.address] += hits
        if method.class_name.startswith(_HANDLES):
            user = next(
                (
                    it.method
                    for it in frames
                    if it.method and not it.method.class_name.startswith(_HANDLES)
                ),
                None,
            )
            if user:  # the code behind a method handle is a part of its call
                self._in_handles[user] += hits
        callee, caller = frames[root].method, frames[root + 1 : root + 2]
        if callee and caller and caller[0].method:
            site = caller[0].method.address, caller[0].bci
            self._targets[site][callee] += hits
            if root == 0 and newest.kind == "compiled" and newest.bci in (-1, 0):
                self._entering[site] += hits
            if all(0 < self._size(each) <= _SMALL for each in (callee, method)):
                self._in_small_callees[site] += hits

    def _of_call(self, site: _Site, dispatching: int = 0) -> int:
        """A call is also given the samples of all the code before it that has no description.

        So it counts only as far as its dispatch and the entries of its callees bear that out.
        """
        overhead = dispatching + self._entering[site]
        return min(self._at_site[site] + self._in_small_callees[site], _MOST_BY_OVERHEAD * overhead)

    def _weigh_discards(self, finding: Finding, method: MethodName, before: int | None) -> Finding:
        growth = 0 if before is None else finding.discards - before
        if growth < _STORM:
            return finding._replace(share=self.share(self._unoptimized[method.address]))
        return finding._replace(
            evidence=(
                f"it goes on: {plural(growth, 'more time')} during the watch",
                *finding.evidence,
            ),
            share=self.share(self.own[method] + self._in_handles[method]),
            advice=_STORM_ADVICE,
            is_minor=False,
        )

    def _weigh_dispatch(self, finding: Finding, place: BytecodePlace) -> Finding:
        site, dispatching = (place.method.address, place.bci), self._dispatching[place]
        evidence = []
        if dispatching:
            with suppress(Damaged):
                table = table_dispatch(*self._call_at(place))
                evidence.append(
                    f"the {table} dispatch alone has {self.share(dispatching):.1%} of the samples"
                )
        if len(targets := self._targets[site]) > 1:
            vm = self._context.vm
            names = dict.fromkeys(
                plain_name(vm, it) for it, _ in targets.most_common(_TARGETS_SHOWN)
            )
            evidence.append(
                f"it now reaches {', '.join(names)}{' and more' * (len(targets) > _TARGETS_SHOWN)}"
            )
        return finding._replace(
            evidence=(*evidence, *finding.evidence),
            share=self.share(self._of_call(site, dispatching)),
            is_minor=finding.is_minor and not self.is_running(self.share(dispatching)),
        )

    def _call_at(self, place: BytecodePlace) -> tuple[str, str]:
        """The bytecode's name, and that of the method which it calls."""
        method = Method(self._context.vm, place.method.address)
        bytecode = instruction_at(method.bytecodes, place.bci or 0)
        if not (
            bytecode.name.startswith("invoke") and (index := bytecode.pool_index(method.constants))
        ):
            raise Damaged(f"there is no call at bci {place.bci} of {place.method}")
        return bytecode.name, member_label(method.constants.member(index))

    def _read_size(self, method: MethodName) -> int:
        """Of its bytecodes; 0 for a native method, and for one that has been unloaded since."""
        with suppress(Damaged):
            return Method(self._context.vm, method.address).const.code_size
        return 0
