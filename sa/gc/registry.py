"""Which collector a VM has. A new collector is one module and one row here."""

import re
from importlib import import_module
from typing import NamedTuple

from sa.errors import Unsupported
from sa.gc.collector import Collector
from sa.hotspot.vm import HotSpot
from sa.types import per_vm


class _Row(NamedTuple):
    name: str
    module: str  # in this package; its `open_collector(vm)` makes the Collector


_BY_FLAG = {
    "UseG1GC": _Row("G1", "g1"),
    "UseZGC": _Row("ZGC", "zgc"),
    "UseShenandoahGC": _Row("Shenandoah", "shenandoah"),
    "UseEpsilonGC": _Row("Epsilon", "epsilon"),
    "UseConcMarkSweepGC": _Row("CMS", "cms"),
    "UseParallelGC": _Row("Parallel", "parallel"),
    "UseParallelOldGC": _Row("Parallel", "parallel"),
    "UseSerialGC": _Row("Serial", "serial"),
}
# Flags that are named like those that choose a collector, and only tune one.
_TUNING = re.compile("UseParNewGC|Use(Adaptive|Async|MaximumCompaction).*")


@per_vm
def collector_of(vm: HotSpot) -> Collector:
    """A VM's collector. One that has no row is refused by name."""
    if not (row := _BY_FLAG.get(flag := _choosing_flag(vm))):
        known = ", ".join(sorted({each.name for each in _BY_FLAG.values()}))
        raise Unsupported(
            f"sa does not know this VM's collector (-XX:+{flag}), so it cannot read Java objects",
            f"It knows {known}; docs/adding-a-jdk.md says how to teach it another.",
        )
    collector: Collector = import_module(f"sa.gc.{row.module}").open_collector(vm)
    return collector


def collector_name(vm: HotSpot) -> str:
    """The collector's name, such as "G1". An unknown one has the name in its flag."""
    flag = _choosing_flag(vm)
    return _BY_FLAG[flag].name if flag in _BY_FLAG else flag.removeprefix("Use")


@per_vm
def _choosing_flag(vm: HotSpot) -> str:
    if known := next(filter(vm.flags.get, _BY_FLAG), None):
        return known
    for flag in vm.flags:
        is_on = re.fullmatch(r"Use\w+GC", flag) and not _TUNING.fullmatch(flag) and vm.flags[flag]
        if is_on and vm.flags.describe(flag).origin != "default":
            return flag
    if vm.types.find("GenCollectedHeap::_gens"):  # JDK 8 falls back on Serial, and sets no flag
        return "UseSerialGC"
    raise Unsupported("no flag of this VM says which collector it has")
