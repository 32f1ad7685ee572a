"""A recording as text."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sa.render.record.names import THREAD_KINDS, error_rates, headline, percent, remarks, running
from sa.render.text import Line, Styled, method_label, shown_of, size, table
from sa.sampling.results import LockWait, Recording, SampledStack
from sa.sampling.summary import MethodTime, method_times, outside_jdk

_ROWS, _THREADS, _HOLDERS = 25, 4, 3
_WIDTH = 100


def as_text(recording: Recording, limit: int | None, by_total: bool) -> Iterator[Line]:
    limit = _ROWS if limit is None else limit
    yield from _head(recording)
    if stacks := running(recording):
        yield from _threads(stacks)
        yield ""
        if recording.is_wall:
            yield Styled("Running", "bold")
        yield from _methods(stacks, recording.rate, limit, by_total)
    else:
        yield "No thread ran." + ("" if recording.is_wall else " --wall shows where they wait.")
    if recording.is_wall:
        yield from _waiting(recording, limit, by_total)
    yield from _remarks(recording)


def written(recording: Recording, path: Path, form: str) -> Iterator[Line]:
    yield from _head(recording)
    yield f"Wrote {form} to {path} ({size(path.stat().st_size)})."
    yield from _remarks(recording)


def _head(recording: Recording) -> Iterator[Line]:
    yield headline(recording)
    yield error_rates(recording)


def _remarks(recording: Recording) -> Iterator[Line]:
    for remark in remarks(recording):
        yield ""
        lines = textwrap.wrap(remark, _WIDTH, break_on_hyphens=False)
        yield from (Styled(line, "dim") for line in lines)


def _threads(stacks: list[SampledStack]) -> Iterator[Line]:
    kinds, names = Counter[str](), Counter[str]()
    for stack in stacks:
        kinds[THREAD_KINDS[stack.thread_kind]] += stack.hits
        names[stack.thread] += stack.hits
    for label, shares in (("By kind:   ", kinds), ("By thread: ", names)):
        shown = shares.most_common(_THREADS if shares is names else None)
        parts = [f"{name} {percent(hits, shares.total())}" for name, hits in shown]
        more = [f"{len(shares) - len(shown):,} more"] if len(shown) < len(shares) else []
        yield Styled(label, "bold"), ", ".join(parts + more)


def _methods(stacks: list[SampledStack], rate: int, limit: int, by_total: bool) -> Iterator[Line]:
    times, whole = method_times(stacks), sum(stack.hits for stack in stacks)
    if by_total:
        times.sort(key=lambda each: -each.total)
    shown = times[: limit or None]
    yield from table(
        (">SELF", ">SECONDS", ">TOTAL", "TIER", ">LINE", "METHOD"),
        (
            (
                percent(each.own, whole),
                f"{each.own / rate:.2f}",
                percent(each.total, whole),
                _tier(each),
                "-" if each.line is None else str(each.line),
                _name(each),
            )
            for each in shown
        ),
    )
    yield from shown_of(len(shown), len(times), "methods")


def _tier(time: MethodTime) -> str:
    if time.method:
        return f"{time.tier} inlined" if time.is_inlined else str(time.tier)
    return "native" if time.library else "-"


def _name(time: MethodTime) -> str:
    if time.method:
        return method_label(time.method)
    name = time.symbol or ""
    return f"{name} [{time.library}]" if time.library and time.library not in name else name


def _waiting(recording: Recording, limit: int, by_total: bool) -> Iterator[Line]:
    stacks, rate = recording.stacks, recording.rate
    waiting = [it._replace(frames=outside_jdk(it.frames)) for it in stacks if it.state == "waiting"]
    if waiting:
        yield ""
        yield Styled("Waiting, by the last method outside the JDK", "bold")
        yield from _methods(waiting, rate, limit, by_total)
    if runnable := sum(stack.hits for stack in stacks if stack.state == "runnable"):
        yield ""
        kernel = "" if recording.has_kernel else ", or ran in the kernel"
        yield f"For {runnable / rate:.2f} s, threads waited for a processor{kernel}."
    yield ""
    if not recording.locks:
        yield "No thread waited for a lock."
        return
    shown = recording.locks[: limit or None]
    yield Styled("Waiting for locks", "bold")
    yield from table(
        (">SECONDS", ">THREADS", "LOCK", "WANTED AT", "HELD BY"),
        (_lock_row(lock, rate) for lock in shown),
    )
    yield from shown_of(len(shown), len(recording.locks), "locks")


def _lock_row(lock: LockWait, rate: int) -> tuple[str, ...]:
    line = "" if lock.line is None else f":{lock.line}"
    holders = [f"{it.thread} {it.hits / lock.hits:.0%}" for it in lock.holders[:_HOLDERS]]
    more = [f"{len(lock.holders) - _HOLDERS} more"] if len(lock.holders) > _HOLDERS else []
    return (
        f"{lock.hits / rate:.2f}",
        str(lock.waiters),
        (lock.class_name or "?").removeprefix("java.util.concurrent.locks."),
        f"{lock.method.short_name}{line}" if lock.method else "-",
        ", ".join(holders + more) or "no one thread",
    )
