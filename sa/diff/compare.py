"""Comparing two moments. Only what both hold is compared, and the rest is listed."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from sa.diff.moment import VmState
from sa.diff.results import (
    ClassGrowth,
    DeoptChange,
    Diff,
    DiffPart,
    FindingChange,
    FlagChange,
    MethodChange,
    Omission,
    ReceiverChange,
    UnmovedThread,
)
from sa.heap.tally import ClassUsage
from sa.hotspot.flags import FlagValue
from sa.oops.method_names import MethodName
from sa.profiles.deopts import MethodDeopts
from sa.profiles.profile import MethodProfile
from sa.profiles.sites import Site
from sa.runtime.counts import MethodCounts, heat
from sa.stacks.results import ThreadStack
from sa.why.finding import Finding

T = TypeVar("T")
R = TypeVar("R")
# What a VM appends to the name of a hidden class, and older ones to that of a lambda.
_OF_ONE_RUN = re.compile(r"(?:(?<=\$\$Lambda)\$\d+)?/(?:0x)?[0-9a-f]+")


def compare(before: VmState, after: VmState) -> Diff:
    return _Comparison(before, after).diff()


class _Comparison:
    def __init__(self, before: VmState, after: VmState) -> None:
        self._before, self._after = before, after
        self._is_same_vm = before.identity == after.identity
        missing = [*before.missing.items(), *after.missing.items()]
        self._left_out = list(dict.fromkeys(Omission(*each) for each in missing))
        self._pairs = self._paired_methods()
        # Each method that both sides hold, by its name on either side, as it is named afterwards.
        self._old = {old.method: new.method for old, new in self._pairs}
        self._new = {new.method: new.method for _, new in self._pairs}

    def diff(self) -> Diff:
        a, b = self._before, self._after
        has_methods = a.methods is not None and b.methods is not None

        def part(
            name: DiffPart, of: Callable[[T, T], list[R]], old: T | None, new: T | None
        ) -> list[R] | None:
            if name in ("findings", "receivers", "deopts") and not has_methods:
                self._leave(name, "they are matched by their methods, which are missing")
            elif name == "threads" and not self._is_same_vm:
                self._leave(name, "these are two VMs, which have no thread in common")
            elif old is not None and new is not None:
                return of(old, new)
            return None

        return Diff(
            a.name,
            b.name,
            self._is_same_vm,
            b.time - a.time if self._is_same_vm and a.time and b.time else None,
            part("flags", self._flags, a.flags, b.flags),
            part("findings", self._findings, a.findings, b.findings),
            self._methods() if has_methods else None,
            part("receivers", self._receivers, a.profiles, b.profiles),
            part("deopts", self._deopts, a.deopts, b.deopts),
            part("threads", self._threads, a.threads, b.threads),
            part("classes", self._classes, a.classes, b.classes),
            self._left_out,
        )

    def _leave(self, part: DiffPart, reason: str, count: int | None = None) -> None:
        if count != 0:
            self._left_out.append(Omission(part, reason.format(count=f"{count or 0:,}")))

    def _class_name(self, name: str) -> str:
        return name if self._is_same_vm else _OF_ONE_RUN.sub("", name)

    def _paired_methods(self) -> list[tuple[MethodCounts, MethodCounts]]:
        sides = self._before.methods, self._after.methods
        if sides[0] is None or sides[1] is None:
            return []
        # In one VM the address is part of the name: a redefined method has new counters.
        keyed = [[(self._key(each.method), each) for each in side or ()] for side in sides]
        shared = {key for side in keyed for key, n in Counter(k for k, _ in side).items() if n > 1}
        old, new = ({key: it for key, it in side if key and key not in shared} for side in keyed)
        pairs = [(old[key], each) for key, each in new.items() if key in old]
        ran = [key for side in keyed for key, each in side if heat(each) or each.tier]
        unmatched = [key for key in ran if not (key in old and key in new)]
        unclear = sum(key is None or key in shared for key in unmatched)
        self._leave("methods", "{count} that ran are on one side only", len(unmatched) - unclear)
        reason = "{count} that ran are hidden or share a name, and cannot be matched across VMs"
        self._leave("methods", reason, unclear)
        return pairs

    def _key(self, method: MethodName) -> Hashable:
        return method if self._is_same_vm else None if "/" in method.class_name else method.key

    def _flags(self, old: dict[str, FlagValue], new: dict[str, FlagValue]) -> list[FlagChange]:
        self._leave("flags", "{count} exist on one side only", len(old.keys() ^ new.keys()))
        both = [FlagChange(name, old[name], new[name]) for name in sorted(old.keys() & new.keys())]
        masked = {it.name for it in both if self._may_hide_a_change(it.before, it.after)}
        self._leave("flags", "{count} are masked in a snapshot", len(masked))
        return [it for it in both if repr(it.before) != repr(it.after) and it.name not in masked]

    def _may_hide_a_change(self, old: FlagValue, new: FlagValue) -> bool:
        """Whether a mask, which keeps the length, is all that can be seen to differ."""
        if not (isinstance(old, str) and isinstance(new, str)):
            return False
        is_masked = (self._before.is_masked and "*" in old) or (
            self._after.is_masked and "*" in new
        )
        return is_masked and len(old.encode()) == len(new.encode())

    def _findings(self, old: list[Finding], new: list[Finding]) -> list[FindingChange]:
        def keyed(
            found: list[Finding], names: dict[MethodName, MethodName]
        ) -> dict[object, Finding]:
            kept = [each for each in found if not each.method or each.method in names]
            reason = "{count} are in methods that one side lacks"
            self._leave("findings", reason, len(found) - len(kept))
            return {(each.kind, each.method and names[each.method]): each for each in kept}

        was, now = keyed(old, self._old), keyed(new, self._new)
        came = [FindingChange("came", each) for key, each in now.items() if key not in was]
        return came + [FindingChange("went", each) for key, each in was.items() if key not in now]

    def _methods(self) -> list[MethodChange]:
        def order(pair: tuple[MethodCounts, MethodCounts]) -> tuple[bool, int]:
            old, new = pair
            return new.tier >= old.tier, heat(old) * self._is_same_vm - heat(new)

        changed = [
            (old, new)
            for old, new in self._pairs
            if old.tier != new.tier or (self._is_same_vm and heat(new) > heat(old))
        ]
        return [self._method_change(old, new) for old, new in sorted(changed, key=order)]

    def _method_change(self, old: MethodCounts, new: MethodCounts) -> MethodChange:
        if not self._is_same_vm:
            return MethodChange(new.method, old.tier, new.tier, None, None, False)
        calls = new.invocation_count - old.invocation_count
        loops = new.backedge_count - old.backedge_count
        is_lower_bound = old.is_lower_bound or new.is_lower_bound or min(calls, loops) < 0
        return MethodChange(
            new.method, old.tier, new.tier, max(calls, 0), max(loops, 0), is_lower_bound
        )

    def _receivers(
        self, old: list[MethodProfile], new: list[MethodProfile]
    ) -> list[ReceiverChange]:
        earlier = {self._old.get(each.method): each for each in old if not each.lost}
        changes: list[ReceiverChange] = []
        for profile in new:
            if profile.lost or not (first := earlier.get(profile.method)):
                continue
            sites = {(it.bci, it.bytecode, it.member): it for it in first.sites if it.receivers}
            for site in profile.sites:
                if site.receivers and (was := sites.get((site.bci, site.bytecode, site.member))):
                    changes += self._receiver_change(profile.method, was, site)
        return changes

    def _receiver_change(
        self, method: MethodName, old: Site, new: Site
    ) -> Iterator[ReceiverChange]:
        before, after = (
            tuple(self._class_name(each.class_name or "?") for each in site.receivers)
            for site in (old, new)
        )
        # Where both have overflowed, the rows hold whichever classes happened to come first.
        differs = not (old.other and new.other) and sorted(before) != sorted(after)
        if differs or bool(old.other) != bool(new.other):
            yield ReceiverChange(
                method, new.bci, new.line, before, after, bool(old.other), bool(new.other)
            )

    def _deopts(self, old: list[MethodDeopts], new: list[MethodDeopts]) -> list[DeoptChange]:
        was = {self._old[each.method]: each for each in old if each.method in self._old}
        now = {each.method: each for each in new if each.method in self._new}
        changes = []
        for method in now | was:
            first, last = was.get(method), now.get(method)
            # Events name the reason that a profile has mixed, and may come and go on their own.
            known = {each.bci for each in first.traps} if first else set()
            traps = tuple(each for each in last.traps if each.bci not in known) if last else ()
            before, after = (each.discards if each else 0 for each in (first, last))
            # In one VM, fewer discards mean only that it has freed the code that showed them.
            if traps or after > before or (after < before and not self._is_same_vm):
                changes.append(
                    DeoptChange(method, before, max(after, before * self._is_same_vm), traps)
                )
        return sorted(changes, key=lambda each: each.discards_before - each.discards_after)

    def _threads(self, old: list[ThreadStack], new: list[ThreadStack]) -> list[UnmovedThread]:
        earlier = {each.id: each for each in old}
        pairs = [(earlier[each.id], each) for each in new if each.id and each.id in earlier]
        whole = [(first, last) for first, last in pairs if first.is_complete and last.is_complete]
        self._leave("threads", "{count} have a stack that is not whole", len(pairs) - len(whole))
        unmoved = [
            UnmovedThread(
                it.label,
                it.id or 0,
                it.state,
                it.awaits,
                holder.label if holder else None,
                it.frames,
            )
            for first, it in whole
            if it.frames and _place(first) == _place(it) and not self._has_worked(it)
            for holder in [it.blocked_by]
        ]
        return sorted(unmoved, key=lambda each: (each.held_by is None, each.state != "BLOCKED"))

    def _has_worked(self, thread: ThreadStack) -> bool:
        """A worker that is back at its queue has the same stack, which only a live VM can show."""
        if thread.state == "BLOCKED":  # it wakes now and then to try the lock again
            return False
        old, new = (it.activity.get(thread.tid or 0) for it in (self._before, self._after))
        return bool(old and new and old != new)

    def _classes(self, old: list[ClassUsage], new: list[ClassUsage]) -> list[ClassGrowth]:
        instances: Counter[str] = Counter()
        sizes: Counter[str] = Counter()
        for sign, side in ((-1, old), (1, new)):
            for each in side:
                instances[name := self._class_name(each.name)] += sign * each.instances
                sizes[name] += sign * each.bytes
        grown = (
            ClassGrowth(name, instances[name], size) for name, size in sizes.items() if size > 0
        )
        return sorted(grown, key=lambda each: (-each.bytes, each.name))


def _place(thread: ThreadStack) -> Iterable[object]:
    return [thread.state, *((frame.method, frame.bci) for frame in thread.frames)]
