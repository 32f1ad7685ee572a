"""New deoptimizations. The VM's log has reasons but forgets; its profiles count and do not."""

from collections import Counter

from sa.errors import Unsupported, notice
from sa.hotspot.vm import HotSpot
from sa.oops.search import MethodName
from sa.profiles.deopts import DeoptEvent, parse_event
from sa.runtime.events import recent_events
from sa.top.samples import Deoptimization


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
        """`decompiled` says how often each method lost its tier 4 code since the last refresh."""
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
