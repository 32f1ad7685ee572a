"""The policy for secrets, applied to the parts of a report."""

from dataclasses import replace
from pathlib import Path

from sa.runtime.events import Event
from sa.secrets.policy import Policy
from sa.stacks.results import ThreadStack
from sa.triage.access import Access
from sa.triage.crash import Crash
from sa.triage.info import VmInfo
from sa.triage.pointees import HOLDS_TEXT, Register

_SMALL_NUMBER = 256


def masked_info(info: VmInfo, policy: Policy) -> VmInfo:
    return info._replace(
        command=info.command and policy.command(info.command),
        main=info.main and policy.command(info.main),
        arguments=info.arguments and [policy.option(each) for each in info.arguments],
        crash=info.crash and _masked_crash(info.crash, policy),
    )


def masked_threads(threads: list[ThreadStack], policy: Policy) -> list[ThreadStack]:
    """They are changed in place, since they refer to each other."""
    pending, seen = list(threads), set(threads)
    for thread in pending:
        thread.name = thread.name and policy.name(thread.name)
        others = {each for each in (thread.blocked_by, thread.carrier, thread.carries) if each}
        others |= {each.thread for each in thread.waits_for}
        pending += others - seen
        seen |= others
    return threads


def _masked_crash(crash: Crash, policy: Policy) -> Crash:
    return replace(
        crash,
        target=Path(crash.target).name,
        message=crash.message and policy.fatal_message(crash.message),
        thread=crash.thread and masked_threads([crash.thread], policy)[0],
        events=crash.events and _masked_events(crash.events, policy),
        related_events=crash.related_events and _masked_events(crash.related_events, policy),
        registers=crash.registers and [_masked_register(it, policy) for it in crash.registers],
        access=crash.access and _masked_access(crash.access, policy),
    )


def _masked_events(events: list[Event], policy: Policy) -> list[Event]:
    return [each._replace(text=policy.event(each.text)) for each in events]


def _masked_register(register: Register, policy: Policy) -> Register:
    """A value that points to nothing may be a piece of a string."""
    name, value, points_to, text = register
    is_pointer = points_to not in (None, HOLDS_TEXT)
    is_plain = is_pointer or name == "eflags" or (value or 0) < _SMALL_NUMBER
    if text and not policy.allows("computed strings"):
        text = None
    shown = value if is_plain or policy.keeps_secrets else None
    return Register(name, shown, points_to and policy.name(points_to), text)


def _masked_access(access: Access, policy: Policy) -> Access:
    may_be_text = access.kind == "invalid" and not policy.keeps_secrets
    return access._replace(
        address=None if may_be_text else access.address,
        description=policy.name(access.description),
        file=access.file and policy.name(access.file),
    )
