"""`threads`. The text is jstack's, so that thread-dump analysers read it."""

from collections.abc import Iterable, Iterator

from sa.render.text import Line, Styled
from sa.stacks.results import (
    PARKING,
    JavaFrame,
    NativeFrame,
    ObjectRef,
    ThreadStack,
    find_deadlocks,
    group_threads,
)

_NAMES_OF_A_GROUP = 8
_SHOWN_TEXT = 120
_ACTIVITIES = {
    ("BLOCKED", "on object monitor"): "waiting for monitor entry",
    ("WAITING", "on object monitor"): "in Object.wait()",
    ("TIMED_WAITING", "on object monitor"): "in Object.wait()",
}


def as_text(threads: list[ThreadStack], title: str, grouped: bool = False) -> Iterator[Line]:
    yield f"Full thread dump {title}:"
    yield ""
    frames = FrameLines()
    for group in group_threads(threads) if grouped else ([thread] for thread in threads):
        yield from _thread(group[0], frames) if len(group) == 1 else _group(group, frames)
        yield ""
    cycles = find_deadlocks(threads)
    for cycle in cycles:
        yield from _deadlock(cycle, frames)
    if cycles:
        yield Styled(f"Found {len(cycles)} deadlock{'s' * (len(cycles) > 1)}.", "red")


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


def _thread(thread: ThreadStack, frames: FrameLines) -> Iterator[Line]:
    yield Styled(_quoted(thread), "bold"), _heading(thread)
    yield from _state(thread)
    if thread.carries:
        yield f"   Carrying virtual thread #{thread.carries.id}"
    if thread.carrier:
        yield f"   Mounted on thread #{thread.carrier.id}"
    yield from frames.of_thread(thread)
    if thread.synchronizers:
        yield from ("", "   Locked ownable synchronizers:")
        yield from (f"\t- {_object(each)}" for each in thread.synchronizers)


def _group(group: list[ThreadStack], frames: FrameLines) -> Iterator[Line]:
    names = [_quoted(thread) for thread in group[:_NAMES_OF_A_GROUP]]
    more = f" and {len(group) - len(names):,} more" if len(group) > len(names) else ""
    yield Styled(f"{len(group):,} threads: ", "bold"), ", ".join(names), more
    yield from _state(group[0])
    yield from frames.of_thread(group[0], with_values=False)


def _quoted(thread: ThreadStack) -> str:
    """Other control characters are escaped in all text, but a tab would pass for a frame's."""
    return f'"{thread.label}"'.replace("\t", "\\u0009")


def _heading(thread: ThreadStack) -> str:
    parts = (
        thread.id is not None and f"#{thread.id}",
        thread.kind == "virtual" and "virtual",
        thread.is_daemon and "daemon",
        thread.priority is not None and f"prio={thread.priority}",
        thread.address and f"tid={thread.address:#018x}",
        thread.tid and f"nid={thread.tid:#x}",
        thread.state and _activity(thread),
    )
    return "".join(f" {part}" for part in parts if part)


def _activity(thread: ThreadStack) -> str:
    if thread.state == "RUNNABLE" and thread.vm_state != "blocked":
        return "runnable"
    return _ACTIVITIES.get((thread.state or "", thread.state_detail or ""), "waiting on condition")


def _state(thread: ThreadStack) -> Iterator[Line]:
    if thread.state:
        detail = f" ({thread.state_detail})" if thread.state_detail else ""
        yield f"   java.lang.Thread.State: {thread.state}{detail}"


def _frame(frame: JavaFrame | NativeFrame) -> Iterator[Line]:
    if isinstance(frame, NativeFrame):
        yield Styled(f"\t   {frame}", "red" if frame.signal else "dim")
        return
    yield f"\tat {frame}"
    for action, target in frame.locks:
        yield f"\t- {action}{' ' * (action == PARKING)} {_object(target)}"
    for slot, name, value in frame.locals or ():
        yield Styled(f"\t\t{name or f'slot {slot}'} = {_value(value)}", "cyan")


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
    yield from ("", Styled("Found one Java-level deadlock:", "red"), "=" * 29)
    for thread in cycle:
        if thread.awaits and thread.blocked_by:
            action, target = thread.awaits
            address, name = f"{target.address or 0:#018x}", target.class_name
            yield f"{_quoted(thread)}:"
            if action == PARKING:
                yield f"  waiting for ownable synchronizer {address}, (a {name}),"
            else:
                yield f"  waiting to lock monitor {address} (object {address}, a {name}),"
            yield from (f"  which is held by {_quoted(thread.blocked_by)}", "")
    yield from ("Java stack information for the threads listed above:", "=" * 51)
    for thread in cycle:
        yield f"{_quoted(thread)}:"
        yield from frames.of_thread(thread)
    yield ""
