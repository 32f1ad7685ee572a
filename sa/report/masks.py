"""The policy for secrets, applied to the parts of a report. Each function masks its namesake."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sa.footprint.results import Footprint
    from sa.heap.leak_results import Leaks
    from sa.runtime.events import Event
    from sa.sampling.results import Recording, SampledFrame
    from sa.secrets.policy import Policy
    from sa.stacks.results import ThreadStack
    from sa.triage.access import Access
    from sa.triage.crash import Crash
    from sa.triage.hangs.diagnosis import Diagnosis
    from sa.triage.info import VmInfo
    from sa.triage.pointees import Register
    from sa.why.finding import Finding

_SMALL_NUMBER = 256


def info(found: VmInfo, policy: Policy) -> VmInfo:
    return found._replace(
        command=found.command and policy.command(found.command),
        main=found.main and policy.command(found.main),
        arguments=found.arguments and [policy.option(each) for each in found.arguments],
        crash=found.crash and _crash(found.crash, policy),
        out_of_memory=[
            each._replace(message=None)
            if each.message and not policy.allows("exception messages")
            else each
            for each in found.out_of_memory
        ],
    )


def threads(found: list[ThreadStack], policy: Policy) -> list[ThreadStack]:
    """They are changed in place, since they refer to each other."""
    pending, seen = list(found), set(found)
    for thread in pending:
        thread.name = thread.name and policy.name(thread.name)
        others = {each for each in (thread.blocked_by, thread.carrier, thread.carries) if each}
        others |= {each.thread for each in thread.waits_for}
        pending += others - seen
        seen |= others
    return found


def diagnosis(found: Diagnosis, policy: Policy) -> Diagnosis:
    return found._replace(
        threads=list(map(policy.name, found.threads)),
        message=policy.name(found.message),
        evidence=list(map(policy.name, found.evidence)),
    )


def finding(found: Finding, policy: Policy) -> Finding:
    return found._replace(
        message=policy.quoting(found.message),
        evidence=tuple(map(policy.quoting, found.evidence)),
        advice=policy.quoting(found.advice),
    )


def recording(found: Recording, policy: Policy) -> Recording:
    thread_name, name = cache(policy.kernel_name), cache(policy.name)

    @cache
    def frame(it: SampledFrame) -> SampledFrame:
        return it._replace(library=name(it.library)) if it.library else it

    stacks = [
        each._replace(
            thread=thread_name(each.thread),
            frames=tuple(frame(it) if it.library else it for it in each.frames),
        )
        for each in found.stacks
    ]
    return found._replace(stacks=stacks)


def footprint(found: Footprint, policy: Policy) -> Footprint:
    container, files = found.container, found.files
    return found._replace(
        container=container and container._replace(name=policy.name(container.name)),
        files=files and [each._replace(path=policy.name(each.path)) for each in files],
        reasons={part: policy.name(why) for part, why in found.reasons.items()},
        findings=[each._replace(message=policy.name(each.message)) for each in found.findings],
    )


def leaks(found: Leaks, policy: Policy) -> Leaks:
    return found._replace(
        holders=[each._replace(held_by=policy.name(each.held_by)) for each in found.holders],
        loaders=[each._replace(held_by=policy.name(each.held_by)) for each in found.loaders],
    )


def _crash(crash: Crash, policy: Policy) -> Crash:
    return replace(
        crash,
        message=crash.message and policy.fatal_message(crash.message),
        thread=crash.thread and threads([crash.thread], policy)[0],
        events=crash.events and _events(crash.events, policy),
        related_events=crash.related_events and _events(crash.related_events, policy),
        registers=crash.registers and [_register(it, policy) for it in crash.registers],
        access=crash.access and _access(crash.access, policy),
    )


def _events(events: list[Event], policy: Policy) -> list[Event]:
    return [each._replace(text=policy.event(each.text)) for each in events]


def _register(register: Register, policy: Policy) -> Register:
    """A value that points to nothing may be a piece of a string."""
    from sa.triage.pointees import HOLDS_TEXT

    name, value, points_to, text = register
    is_pointer = points_to not in (None, HOLDS_TEXT)
    is_plain = is_pointer or name == "eflags" or (value or 0) < _SMALL_NUMBER
    if text and not policy.allows("computed strings"):
        text = None
    shown = value if is_plain or policy.keeps_secrets else None
    return register._replace(value=shown, points_to=points_to and policy.name(points_to), text=text)


def _access(access: Access, policy: Policy) -> Access:
    may_be_text = access.kind == "invalid" and not policy.keeps_secrets
    return access._replace(
        address=None if may_be_text else access.address,
        description=policy.name(access.description),
        file=access.file and policy.name(access.file),
    )
