"""New deoptimizations."""

from sa.hotspot.vm import HotSpot
from sa.monitor.samples import Deoptimization
from sa.oops.search import MethodName


class DeoptWatch:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm

    def refresh(self, decompiled: dict[MethodName, int]) -> list[Deoptimization]:
        return [Deoptimization(method, n, None, None, None) for method, n in decompiled.items()]
