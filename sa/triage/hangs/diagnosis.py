"""A cause of a hang, and the words that all diagnoses share."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from sa.stacks.results import ObjectRef, ThreadStack

DiagnosisKind = Literal[
    "deadlock",
    "class_init",
    "lock_upgrade",
    "abandoned_lock",
    "starved_pool",
    "pinned",
    "safepoint",
    "vm_mutex",
]
_JDK = ("java.", "javax.", "jdk.", "sun.")
_NAMES_SHOWN = 3


class Diagnosis(NamedTuple):
    """Why some threads do not go on."""

    kind: DiagnosisKind
    threads: list[str]  # the labels of those at the cause, and not of all that wait behind them
    message: str
    evidence: list[str]  # a sentence for each fact
    thread_ids: list[int | None]  # Java's ids of `threads`, whose names need not be distinct

    @classmethod
    def of(
        cls,
        kind: DiagnosisKind,
        threads: Sequence[ThreadStack],
        message: str,
        evidence: Iterable[str],
    ) -> "Diagnosis":
        labels, ids = [it.label for it in threads], [it.id for it in threads]
        return cls(kind, labels, message, list(evidence), ids)


def quoted(threads: Sequence[ThreadStack]) -> str:
    """Such as `"a", "b", "c" and 5 more`."""
    names = [f'"{each.label}"' for each in threads[:_NAMES_SHOWN]]
    names += [f"{len(threads) - len(names):,} more"] * (len(threads) > len(names))
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def verb(threads: Sequence[ThreadStack], plural: str) -> str:
    """The threads, and what they do: `"a" waits`."""
    return f"{quoted(threads)} {plural}{'s' * (len(threads) == 1)}"


def place_of(thread: ThreadStack) -> str:
    """As a clause, its newest frame outside the JDK, and with a line if there is such a one."""
    own = [frame for frame in thread.frames if not frame.class_name.startswith(_JDK)]
    is_running = thread.vm_state == "in_Java"  # then the newest frame may have no line
    frames = [frame for frame in own if frame.line or is_running] or own or thread.frames
    frame = frames[0] if frames else None
    return f" at {frame}" if frame else ""


def timeout_of(thread: ThreadStack) -> str:
    return ", with a timeout" * (thread.state == "TIMED_WAITING")


def object_name(target: ObjectRef) -> str:
    name = (target.class_name or "?").removesuffix("$NonfairSync").removesuffix("$FairSync")
    detail = f" for {target.detail}" if target.detail else ""
    return f"<{target.address or 0:#018x}> (a {name}{detail})"
