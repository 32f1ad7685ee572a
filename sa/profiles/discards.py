"""Discarded code that the VM did not count.

From JDK 11 on, code that is discarded because a call site was relinked adds nothing to its method's
decompile count, and C1's code never does. But a method is compiled a second time for the same entry
only to promote it, or because its code was discarded. The old versions show until the VM frees
them, and the last few show in its log.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from sa.code.blob import NORMAL_ENTRY, NMethod
from sa.errors import Damaged
from sa.hotspot.tiers import C2_TIER, UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.runtime.compiled_code import CompiledCode
from sa.runtime.events import Event

_STARTED = re.compile(
    r"(?P<id>\d{1,10})\s+[%s!bn ]*(?P<tier>\d)?\s+(?P<name>\S.*::.*?)"
    r"(?: @ (?P<bci>\d{1,5}))? \((?P<size>\d+) bytes\)"
)
_INSTALLED = re.compile(r"nmethod (\d{1,10})\b")


class Discards(NamedTuple):
    """The least number of times that a method lost its code."""

    at_any_tier: int = 0
    at_tier_4: int = 0


class _Entry(NamedTuple):
    method: int
    bci: int


def is_promotion(tier: int, following: int) -> bool:
    """Whether the VM replaces sound code of one tier with code of the other."""
    return tier not in UNCOUNTED_TIERS and (following > tier or following in UNCOUNTED_TIERS)


def seen_discards(vm: HotSpot, code: CompiledCode, events: list[Event]) -> dict[int, Discards]:
    """By the address of the method."""
    tiers: dict[_Entry, dict[int, int]] = {}  # by compile id
    nmethods: dict[int, int] = {}  # the same
    for address, version in code.versions.items():
        # JDK 8 forgets the entry of OSR code that it has replaced.
        if version.tier and version.method and version.entry_bci >= NORMAL_ENTRY:
            entry = _Entry(version.method, version.entry_bci)
            tiers.setdefault(entry, {})[version.compile_id] = version.tier
            nmethods[version.compile_id] = address
    methods = {each.compile_id: each.method for each in code.versions.values() if each.method}
    for entry, compile_id, tier in _freed_but_logged(events, methods):
        tiers.setdefault(entry, {})[compile_id] = tier
    lost: dict[int, list[int]] = {}  # the tier of each discarded version, by method
    for entry, by_id in tiers.items():
        if len(by_id) > 1:
            history = [by_id[compile_id] for compile_id in sorted(by_id)]
            found = [tier for tier, after in pairwise(history) if not is_promotion(tier, after)]
            if found and not _is_in_use(vm, nmethods.get(max(by_id))):
                found.append(history[-1])
            lost.setdefault(entry.method, []).extend(found)
    return {at: Discards(len(each), each.count(C2_TIER)) for at, each in lost.items() if each}


def _is_in_use(vm: HotSpot, nmethod: int | None) -> bool:
    """Code that is not among the known ones may be newer than they are."""
    with suppress(Damaged):
        return nmethod is None or NMethod(vm, nmethod).state in ("in_use", "not_installed")
    return True


def _freed_but_logged(
    events: list[Event], methods: dict[int, int]
) -> Iterable[tuple[_Entry, int, int]]:
    """The entry, id and tier of each. The log has only names, which code in the cache explains.

    A class that is loaded again and again has one name, but each copy starts at a tier that
    counts. So what the log has before such a compilation may be another class's.
    """
    installed = {int(found[1]) for event in events if (found := _INSTALLED.match(event.text))}
    started = [found for event in events if (found := _STARTED.match(event.text))]
    owners = {
        (found["name"], found["size"], method)
        for found in started
        if (method := methods.get(int(found["id"])))
    }
    namesakes = Counter((name, size) for name, size, _ in owners)
    owner_of = {(name, size): at for name, size, at in owners if namesakes[name, size] == 1}
    for found in reversed(started):
        key, compile_id = (found["name"], found["size"]), int(found["id"])
        if (tier := int(found["tier"] or 0)) not in UNCOUNTED_TIERS:
            owner_of.pop(key, None)
        elif key in owner_of and compile_id in installed and compile_id not in methods:
            yield _Entry(owner_of[key], int(found["bci"] or NORMAL_ENTRY)), compile_id, tier
