"""The whole answer of `threads`."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from sa.hotspot.vm import HotSpot
from sa.schema import Key, json_form
from sa.stacks.describe import Options
from sa.stacks.dump import raw_dump
from sa.stacks.results import ThreadStack, find_deadlocks
from sa.triage.hangs.diagnose import diagnose
from sa.triage.hangs.diagnosis import Diagnosis

if TYPE_CHECKING:
    from sa.triage.jstack import JstackDetails


@json_form(
    deadlocks=Key(via=lambda cycles: [[each.label for each in cycle] for cycle in cycles]),
    jstack=None,
)
class ThreadDump(NamedTuple):
    """The threads of one moment, and what holds them up."""

    threads: list[ThreadStack]
    deadlocks: list[list[ThreadStack]]  # those that jstack finds too
    diagnoses: list[Diagnosis]
    unchecked: dict[str, str]  # by kind of diagnosis, why it could not be looked for
    jstack: JstackDetails | None  # on request


def diagnosed_dump(vm: HotSpot, options: Options, *, for_jstack: bool) -> ThreadDump:
    dump, details = raw_dump(vm, options), None
    if for_jstack:
        from sa.triage.jstack import jstack_details

        details = jstack_details(vm, dump)
    return ThreadDump(dump.threads, find_deadlocks(dump.threads), *diagnose(vm, dump), details)
