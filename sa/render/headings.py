"""The lines of jstack's text that stand before and after the stacks, and above each."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.stacks.results import ThreadStack

if TYPE_CHECKING:
    from sa.triage.jstack import JstackDetails

_PAGE_MASK = ~0xFFF
_ACTIVITIES = {
    ("BLOCKED", "on object monitor"): "waiting for monitor entry",
    ("WAITING", "on object monitor"): "in Object.wait()",
    ("TIMED_WAITING", "on object monitor"): "in Object.wait()",
}


def preamble(threads: list[ThreadStack], details: JstackDetails) -> Iterator[str]:
    if details.time:
        yield time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(details.time))
    yield from (f"Full thread dump {details.title}:", "")
    if details.thread_list:
        listed = [f"{each.address:#018x}" for each in threads if each.kind == "platform"]
        yield "Threads class SMR info:"
        yield f"_java_thread_list={details.thread_list:#018x}, length={len(listed)}, elements={{"
        for start in range(0, len(listed), 4):
            yield ", ".join(listed[start : start + 4]) + "," * (start + 4 < len(listed))
        yield from ("}", "")


def heading(thread: ThreadStack, details: JstackDetails) -> str:
    """After the name. Eclipse Jifa takes a line that ends in no bracket for the end of Java's."""
    if thread.kind == "virtual":
        number = f" #{thread.id}" if thread.id else ""
        activity = f" {_activity(thread)}" if thread.state else ""
        return f"{number} virtual{activity} [{'mounted' if thread.carrier else 'unmounted'}]"
    style, text = details.style, ""
    if thread.id is not None:
        text += f" #{thread.id}{' daemon' if thread.is_daemon else ''} prio={thread.priority}"
    if known := details.scheduling.get(thread.tid):
        text += f" os_prio={known.nice}"
        if known.cpu_seconds is not None:
            text += f" cpu={1000 * known.cpu_seconds:.2f}ms"
        if known.elapsed_seconds is not None:
            text += f" elapsed={known.elapsed_seconds:.2f}s"
    if thread.address:
        text += f" tid={thread.address:#018x}"
    if thread.tid:
        text += f" nid={thread.tid}" if style.has_decimal_ids else f" nid={thread.tid:#x}"
    if thread.state or thread.activity:
        text += f" {_activity(thread)}{'  ' if style.has_wide_gap else ' '}"
    if thread.kind == "native":
        return text
    return f"{text}{' ' * (text[-1:] != ' ')}[{thread.last_java_sp & _PAGE_MASK:#018x}]"


def jni_references(details: JstackDetails) -> Iterator[str]:
    match details.jni_references:
        case strong, weak:
            yield from (f"JNI global refs: {strong}, weak refs: {weak}", "")
        case (both,):
            yield from (f"JNI global references: {both}", "")


def _activity(thread: ThreadStack) -> str:
    if thread.activity:
        return thread.activity
    if thread.state == "RUNNABLE" and thread.vm_state != "blocked":
        return "runnable"
    return _ACTIVITIES.get((thread.state or "", thread.state_detail or ""), "waiting on condition")
