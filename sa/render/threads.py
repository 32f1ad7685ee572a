"""`threads`. The text is jstack's, so that thread-dump analysers read it."""

from collections.abc import Iterable, Iterator
from math import isfinite
from typing import Any

from sa.render.text import Line, Styled, method_keys
from sa.stacks.results import (
    PARKING,
    JavaFrame,
    Local,
    Lock,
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


def as_json(threads: list[ThreadStack], with_locals: bool = False) -> dict[str, Any]:
    frames = _FrameKeys(with_locals)
    return {
        "threads": [_thread_json(thread, frames) for thread in threads],
        "deadlocks": [[each.label for each in cycle] for cycle in find_deadlocks(threads)],
    }


class _FrameKeys(dict[int, dict[str, Any]]):
    """Threads share their frames, so each is converted once."""

    def __init__(self, with_locals: bool = False) -> None:
        self._with_locals = with_locals

    def of(self, frames: Iterable[JavaFrame | NativeFrame]) -> list[dict[str, Any]]:
        return [self.get(id(frame)) or self._add(frame) for frame in frames]

    def _add(self, frame: JavaFrame | NativeFrame) -> dict[str, Any]:
        keys = self[id(frame)] = frame_json(frame)
        if self._with_locals and isinstance(frame, JavaFrame):
            keys["locals"] = [_local_json(each) for each in frame.locals]
        return keys


def _thread_json(thread: ThreadStack, frames: _FrameKeys) -> dict[str, Any]:
    holder = thread.blocked_by
    keys = {
        "name": thread.name,
        "kind": thread.kind,
        "id": thread.id,
        "tid": thread.tid,
        "address": thread.address,
        "daemon": thread.is_daemon,
        "priority": thread.priority,
        "state": thread.state,
        "state_detail": thread.state_detail,
        "vm_state": thread.vm_state,
        "carrier": thread.carrier and thread.carrier.label,
        "awaits": thread.awaits
        and _lock_json(thread.awaits) | {"held_by": holder and holder.label},
        "synchronizers": [_object_json(each) for each in thread.synchronizers],
        "frames": frames.of(thread.frames),
        "complete": thread.is_complete,
        "problem": thread.problem,
    }
    if thread.mixed_frames is not None:
        keys["mixed_frames"] = frames.of(thread.mixed_frames)
    return keys


def frame_json(frame: JavaFrame | NativeFrame) -> dict[str, Any]:
    if isinstance(frame, NativeFrame):
        kind = "signal" if frame.signal else "native" if frame.library else "stub"
        return frame._asdict() | {"kind": kind, "signal": frame.signal and frame.signal.name}
    return method_keys(frame) | {
        "line": frame.line,
        "bci": frame.bci,
        "file": frame.source_file,
        "module": frame.module,
        "kind": frame.kind,
        "tier": frame.tier,
        "native": frame.is_native,
        "locks": [_lock_json(lock) for lock in frame.locks],
    }


def _lock_json(lock: Lock) -> dict[str, Any]:
    return {"action": lock.action, **_object_json(lock.object)}


def _object_json(target: ObjectRef) -> dict[str, Any]:
    return {"address": target.address, "class": target.class_name, "detail": target.detail}


def _local_json(local: Local) -> dict[str, Any]:
    value: object = local.value
    if isinstance(value, ObjectRef):
        value = _object_json(value)
    elif isinstance(value, float) and not isfinite(value):
        value = str(value)  # JSON has no such numbers
    return {"slot": local.slot, "name": local.name, "value": value}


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
    for slot, name, value in frame.locals:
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
