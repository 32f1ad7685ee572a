"""`info`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.text import (
    Line,
    Styled,
    inline_tree_lines,
    method_label,
    number,
    pairs,
    size,
)
from sa.triage.info import VmInfo

if TYPE_CHECKING:
    from sa.triage.crash import Crash
    from sa.triage.out_of_memory import OutOfMemory
    from sa.triage.pointees import Register

_NEWEST_FRAMES, _OLDEST_FRAMES = 45, 15
_ACTIONS = {"read": "reading", "write": "writing", "execute": "executing", None: "touching"}
_RAN_OUT_OF = {
    "heap": "Java heap space",
    "metaspace": "metaspace",
    "direct": "direct buffer memory",
    "threads": "no thread could be started",
    "native": "memory outside the heap, or threads",
}


def as_text(info: VmInfo) -> Iterator[Line]:
    yield from pairs(
        [
            ("version", info.version),
            ("build", info.build or "?"),
            ("libjvm", info.libjvm),
            ("process", f"{info.pid} on {info.arch}, {number(info.thread_count)} Java threads"),
            ("gc", f"{info.gc}, heap of up to {size(info.max_heap)}"),
            ("command", info.command or "-"),
            ("arguments", "?" if info.arguments is None else shlex.join(info.arguments) or "-"),
        ]
    )
    for error in info.out_of_memory:
        if not (info.crash and info.crash.next_command == error.next_command):
            yield from ("", Styled(out_of_memory_text(error), "red"))
            yield Styled("Next: ", "bold"), error.next_command
    if info.crash:
        yield from _crash(info.crash)


def out_of_memory_text(error: OutOfMemory) -> str:
    return f"It has thrown an OutOfMemoryError: {error.message or _RAN_OUT_OF[error.kind]}"


def _crash(crash: Crash) -> Iterator[Line]:
    yield from ("", Styled(crash_cause(crash), "red"))
    yield from pairs(facts) if (facts := fault_facts(crash)) else ()
    if thread := crash.thread:
        state = f", {thread.vm_state}" if thread.vm_state else ""
        yield from ("", Styled(f'Thread "{thread.label}" (tid {thread.tid}{state}):', "bold"))
        yield from _frames(crash)
    if compilation := crash.compiling:
        osr = "" if compilation.osr_bci is None else f", OSR at bci {compilation.osr_bci}"
        what = f"(id {compilation.id}, tier {compilation.tier}{osr})"
        yield from ("", Styled(f"Compiling {method_label(compilation.method)} {what}", "bold"))
        yield from inline_tree_lines(compilation.inline_tree[1:])
    if crash.registers:
        yield from ("", Styled("Registers:", "bold"))
        yield from map(register_text, crash.registers)
    if crash.related_events:
        yield from ("", Styled("Events that bear on it, in seconds since the VM started:", "bold"))
        for event in crash.related_events:
            text = event.text.strip().partition("\n")[0]
            yield f"{event.time:10.3f}  ", Styled(f"{event.ring}: ", "dim"), text
    yield from ("", (Styled("Next: ", "bold"), crash.next_command))


def _frames(crash: Crash) -> Iterator[Line]:
    from sa.render.threads import FrameLines  # only for a crash
    from sa.triage.recursion import Recursion, folded

    lines, frames = FrameLines(), list(folded(crash.frames, crash.recursions))
    hidden = range(_NEWEST_FRAMES, len(frames) - _OLDEST_FRAMES)
    for index, frame in enumerate(frames):
        if index in hidden[:1]:
            yield Styled(f"\t... {len(hidden):,} more lines; --json shows all frames.", "dim")
        elif index in hidden:
            continue
        elif isinstance(frame, Recursion):
            yield Styled(f"\t   {frame}", "yellow")
        else:
            yield from lines.of([frame])


def fault_facts(crash: Crash) -> list[tuple[str, str]]:
    facts = [("instruction", str(crash.instruction))] if crash.instruction else []
    if access := crash.access:
        address = "" if access.address is None else f"{access.address:#x}: "
        facts.append((_ACTIONS[access.action], address + access.description))
    return facts


def register_text(register: Register) -> str:
    value = "(left out)" if register.value is None else f"{register.value:#018x}"
    import json

    text = register.text and json.dumps(register.text, ensure_ascii=False)
    return "  ".join(filter(None, (f"  {register.name:<6}", value, register.points_to, text)))


def crash_cause(crash: Crash) -> str:
    if crash.signal is None:
        where = f" in {crash.source}" if crash.source else ""
        return f"Fatal error{where}: {crash.message or 'its cause is not known'}"
    text = f"Crashed with {crash.signal}"
    if crash.is_stack_overflow:
        text = f"Stack overflow: crashed with {crash.signal}"
    if signal := crash.signal_info:
        if signal.sender_pid is not None:
            return f"Ended by {crash.signal}, sent by process {signal.sender_pid}"
        text += f" ({signal.code_name})"
        if signal.fault_address is not None and not signal.is_without_address:
            text += f" at address {signal.fault_address:#x}"
    return text if crash.pc is None else f"{text}, pc {crash.pc:#x}"
