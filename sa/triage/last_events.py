"""Which of the VM's last events bear on a crash."""

import re
from collections import Counter
from collections.abc import Iterator

from sa.oops.method_names import MethodName
from sa.runtime.events import Event
from sa.stacks.results import JavaFrame, NativeFrame
from sa.triage.crash import Crash

_OF_EACH_REASON = 3
_NEWEST_FRAMES = 3
_OF_THE_HEAP = re.compile(r"GC|Heap|VM Operations")
_VM_OPERATION = re.compile(r"Executing .*VM operation")
_CLASS_LOADING = re.compile(r"[Ll]oading class ")
# Every healthy VM logs these; the exception is how it looks for a ready-made method handle.
_ROUTINE = re.compile(r"Thread (added|exited)|Protecting memory|Exception.*NoSuchMethod.*\$Holder")
_SYSTEM_LIBRARIES = ("libjvm.", "libc.", "libc-", "libpthread", "libjli.", "ld-")


def related_events(crash: Crash) -> list[Event] | None:
    """The last few for each reason, oldest first."""
    if crash.events is None:
        return None
    names, counts, found = list(_names(crash)), Counter[str](), []
    texts = {event.text for event in crash.events}
    for event in reversed(crash.events):
        if reason := _reason(event, crash, names, is_finished=f"{event.text} done" in texts):
            counts[reason] += 1
            found += [event] * (counts[reason] <= _OF_EACH_REASON)
    return found[::-1]


def _reason(event: Event, crash: Crash, names: list[str], is_finished: bool) -> str | None:
    thread = crash.thread and (crash.thread.carrier or crash.thread)
    if _CLASS_LOADING.match(event.text) and (is_finished or event.text.endswith(" done")):
        return None
    if _ROUTINE.match(event.text):
        return None
    if name := next((each for each in names if each in f"{event.text} "), None):
        return name
    if "redefined" in event.ring.lower():
        return event.ring
    if _OF_THE_HEAP.search(event.ring) or _VM_OPERATION.match(event.text):
        is_vm_work = not thread or thread.kind == "native" or "OutOfMemory" in (crash.message or "")
        return event.ring if is_vm_work else None
    if thread and event.thread and event.thread == thread.address:
        # Of a compiler's work, the earlier compilations are finished and gone.
        is_other_work = event.ring.startswith(("Compilation", "Dll")) or "library" in event.text
        return None if is_other_work else event.ring
    return None


def _names(crash: Crash) -> Iterator[str]:
    """How events spell the methods and libraries in which it crashed."""
    if crash.compiling:
        yield from _spellings(crash.compiling.method)
    for frame in crash.frames[:_NEWEST_FRAMES]:
        if isinstance(frame, JavaFrame):
            yield from _spellings(frame.method)
    libraries = (each.library for each in crash.frames if isinstance(each, NativeFrame))
    own = (each for each in libraries if each and not each.startswith(_SYSTEM_LIBRARIES))
    yield from (f"/{library}" for library in dict.fromkeys(own))


def _spellings(method: MethodName) -> tuple[str, str]:
    return f" {method.class_name}::{method.name} ", f"={method.class_name}.{method.name}("
