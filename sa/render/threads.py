"""`threads`. The text is jstack's, so that thread-dump analysers read it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from sa.hotspot.layouts.thread_names import WATCHER
from sa.render.diagnoses import diagnosis_lines
from sa.render.headings import heading, jni_references, preamble
from sa.render.text import Line, Styled
from sa.stacks.results import (
    INITIALIZING,
    PARKING,
    JavaFrame,
    Lock,
    NativeFrame,
    ObjectRef,
    ThreadStack,
    group_threads,
)

if TYPE_CHECKING:
    from sa.triage.jstack import JstackDetails
    from sa.triage.thread_dump import ThreadDump

_NAMES_OF_A_GROUP = 8
_SHOWN_TEXT = 120


def as_text(dump: ThreadDump, grouped: bool = False) -> Iterator[Line]:
    """The VM's watcher comes last, since TDA stops at it and looks for deadlocks just after."""
    details, frames = dump.jstack, FrameLines()
    assert details
    yield from preamble(dump.threads, details)
    own = {each.tid: each for each in details.vm_threads}
    threads = [
        replace(each, name=own[each.tid].name or each.name, activity=own[each.tid].activity)
        if each.kind == "native" and each.tid in own
        else each
        for each in dump.threads
    ]
    shown = {each.tid for each in threads}
    last = [each for each in details.vm_threads if each.tid not in shown and not grouped]
    groups = group_threads(threads) if grouped else [[each] for each in (*threads, *last)]
    for group in sorted(groups, key=lambda it: it[0].kind == "native" and it[0].name == WATCHER):
        yield from _thread(group[0], frames, details) if len(group) == 1 else _group(group, frames)
        yield ""
    yield from jni_references(details)
    for cycle in dump.deadlocks:
        yield from _deadlock(cycle, frames)
    if count := len(dump.deadlocks):
        yield from ("", Styled(f"Found {count} deadlock{'s' * (count > 1)}.", "red"), "")
    yield from diagnosis_lines(dump.diagnoses, dump.unchecked)


class FrameLines(dict[int, list[Line]]):
    """Threads share their frames, so each is drawn once."""

    def of(
        self, frames: Iterable[JavaFrame | NativeFrame], with_values: bool = True
    ) -> Iterator[Line]:
        for frame in frames:
            lines = self.get(id(frame)) or self.setdefault(id(frame), list(_frame(frame)))
            yield from lines if with_values else lines[:1]

    def of_thread(self, thread: ThreadStack, with_values: bool = True) -> Iterator[Line]:
        yield from self.of(thread.mixed_frames or thread.frames, with_values)
        if thread.problem:
            yield Styled(f"\t... incomplete: {thread.problem}", "yellow")


def _thread(thread: ThreadStack, frames: FrameLines, details: JstackDetails) -> Iterator[Line]:
    yield Styled(_quoted(thread), "bold"), heading(thread, details)
    yield from _state(thread)
    if thread.tid in details.compile_tasks:
        task = details.compile_tasks[thread.tid]
        yield f"   Compiling: {task}" if task else "   No compile task"
    if thread.carries:
        yield f"   Carrying virtual thread #{thread.carries.id}"
    if thread.carrier:
        yield f"   Mounted on thread #{thread.carrier.id}"
    yield from frames.of_thread(thread)
    if thread.registers:
        cells = [f"{name:>6}={value:#018x}" for name, value in thread.registers.items()]
        yield from ("", "   Registers:")
        yield from ("\t" + " ".join(cells[at : at + 3]) for at in range(0, len(cells), 3))
    if thread.synchronizers:
        yield from ("", "   Locked ownable synchronizers:")
        yield from (f"\t- {_object(each)}" for each in thread.synchronizers)


def _group(group: list[ThreadStack], frames: FrameLines) -> Iterator[Line]:
    names = [_quoted(thread) for thread in group[:_NAMES_OF_A_GROUP]]
    more = f" and {len(group) - len(names):,} more" if len(group) > len(names) else ""
    kind = "virtual " * (group[0].kind == "virtual")
    yield Styled(f"{len(group):,} {kind}threads: ", "bold"), ", ".join(names), more
    yield from _state(group[0])
    yield from frames.of_thread(group[0], with_values=False)


def _quoted(thread: ThreadStack) -> str:
    """Other control characters are escaped in all text, but a tab would pass for a frame's."""
    return f'"{thread.label}"'.replace("\t", "\\u0009")


def _state(thread: ThreadStack) -> Iterator[Line]:
    if thread.state:
        detail = f" ({thread.state_detail})" if thread.state_detail else ""
        yield f"   java.lang.Thread.State: {thread.state}{detail}"


def _frame(frame: JavaFrame | NativeFrame) -> Iterator[Line]:
    if isinstance(frame, NativeFrame):
        yield Styled(f"\t   {frame}", "red" if frame.signal else "dim")
        return
    yield f"\tat {frame}"
    for lock in frame.locks:
        yield f"\t{lock_text(lock)}"
    for slot, name, value in frame.locals or ():
        yield Styled(f"\t\t{name or f'slot {slot}'} = {_value(value)}", "cyan")


def lock_text(lock: Lock) -> str:
    action, target = lock
    what = target.detail if action == INITIALIZING else _object(target)
    return f"- {action}{' ' * (action == PARKING)} {what}"


def _object(target: ObjectRef) -> str:
    where = "owner is scalar replaced" if target.address is None else f"{target.address:#018x}"
    return f"<{where}> (a {_class_of(target)})"


def _class_of(target: ObjectRef) -> str:
    name = target.class_name or "?"
    return f"{name} for {target.detail}" if name == "java.lang.Class" and target.detail else name


def _value(value: object) -> str:
    if value is None:
        return "null"
    if not isinstance(value, ObjectRef):
        return f"'{value}'" if isinstance(value, str) else str(value).lower()
    if value.address is None:
        return f"<scalar replaced> (a {_class_of(value)})"
    if value.class_name == "java.lang.String" and (text := value.detail) is not None:
        return f'"{text[:_SHOWN_TEXT]}"{"..." * (len(text) > _SHOWN_TEXT)} <{value.address:#018x}>'
    return _object(value)


def _deadlock(cycle: list[ThreadStack], frames: FrameLines) -> Iterator[Line]:
    """It has only those of jstack's empty lines that Eclipse Jifa can take."""
    yield from (Styled("Found one Java-level deadlock:", "red"), "=" * 29)
    for thread in cycle:
        if thread.awaits and thread.blocked_by:
            action, target = thread.awaits
            address, name = f"{target.address or 0:#018x}", target.class_name
            yield f"{_quoted(thread)}:"
            if action == PARKING:
                yield f"  waiting for ownable synchronizer {address}, (a {name}),"
            else:
                monitor = thread.awaited_monitor or 0
                yield f"  waiting to lock monitor {monitor:#018x} (object {address}, a {name}),"
            yield f"  which is held by {_quoted(thread.blocked_by)}"
    yield from ("", "Java stack information for the threads listed above:", "=" * 51)
    for thread in cycle:
        yield f"{_quoted(thread)}:"
        yield from frames.of_thread(thread)
