"""New deoptimizations. The VM's log has reasons but forgets; its profiles count and do not."""

from collections import Counter

from sa.code.blob import NORMAL_ENTRY
from sa.errors import Unsupported, notice
from sa.hotspot.vm import HotSpot
from sa.oops.search import MethodName
from sa.profiles.deopts import DeoptEvent, parse_event
from sa.profiles.discards import is_promotion
from sa.runtime.events import recent_events
from sa.top.code import SeenCode
from sa.top.samples import Deoptimization


class DiscardWatch:
    """Joins the discards that the VM counts with those that only a new compilation shows."""

    def __init__(self, present: list[SeenCode]) -> None:
        self._tiers: dict[int, dict[int, int]] = {}  # of the latest code, by method and entry
        self._counted: Counter[int] = Counter()
        self._seen: Counter[int] = Counter()
        self.refresh({}, [each for each in present if each.is_in_use])

    def refresh(self, counted: dict[int, int], new_code: list[SeenCode]) -> dict[int, int]:
        """The new discards, by method. One may show in both ways, a while apart."""
        seen: Counter[int] = Counter()
        for code in new_code:
            if code.tier and code.entry_bci >= NORMAL_ENTRY:
                tiers = self._tiers.setdefault(code.method, {})
                if (tier := tiers.get(code.entry_bci)) and not is_promotion(tier, code.tier):
                    seen[code.method] += 1
                tiers[code.entry_bci] = code.tier
        before = {method: self._total(method) for method in (*counted, *seen)}
        self._counted.update(counted)
        self._seen.update(seen)
        return {at: more for at, total in before.items() if (more := self._total(at) - total)}

    def forget(self, method: int) -> None:
        for known in (self._tiers, self._counted, self._seen):
            known.pop(method, None)

    def _total(self, method: int) -> int:
        return max(self._counted[method], self._seen[method])


class DeoptWatch:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._latest = -1.0  # the time of the last event seen
        self._has_log = True
        try:
            self._new_traps()
        except Unsupported as error:
            self._has_log = False
            notice(f"deoptimizations come without their reasons: {error.cause}")

    def refresh(self, decompiled: dict[MethodName, int]) -> list[Deoptimization]:
        """`decompiled` says how often each method lost its code since the last refresh."""
        events = self._new_traps() if self._has_log else []
        traps = Counter((e.method, e.reason, e.bci) for e in events)
        explained = {(e.method.class_name, e.method.name) for e in events}
        return [
            *(
                Deoptimization(it, n)
                for it, n in decompiled.items()
                if (it.class_name, it.name) not in explained
            ),
            *(Deoptimization(it, n, reason, bci) for (it, reason, bci), n in traps.items()),
        ]

    def _new_traps(self) -> list[DeoptEvent]:
        events = [it for it in recent_events(self._vm) if it.text.startswith("Uncommon trap")]
        new = [parse_event(event) for event in events if event.time > self._latest]
        self._latest = max([self._latest, *(event.time for event in events)])
        return [event for event in new if event]
