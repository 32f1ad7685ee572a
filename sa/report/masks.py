"""The policy for secrets, applied to the parts of a report."""

from dataclasses import replace
from pathlib import Path

from sa.secrets.policy import Policy
from sa.stacks.results import ThreadStack
from sa.triage.crash import Crash
from sa.triage.info import VmInfo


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
        events=crash.events and [it._replace(text=policy.event(it.text)) for it in crash.events],
    )
