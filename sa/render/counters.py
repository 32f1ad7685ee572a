"""`counters`."""

from collections.abc import Iterator

from sa.render.text import Line, Styled, number, table
from sa.runtime.jvmci_counters import BenchmarkCounter, BenchmarkCounters


def as_text(found: BenchmarkCounters, per_thread: bool) -> Iterator[Line]:
    if not found.counters:
        yield "Nothing has been counted yet."
        return
    rows = []
    for counter in sorted(found.counters, key=lambda each: (each.group or "", -(each.value or 0))):
        name = counter.name or "?"
        rows.append((str(counter.index), number(counter.value), counter.group or "?", name))
        if per_thread:
            rows += [
                ("", value, "", Styled(f"  {who}", "dim")) for value, who in _shares(found, counter)
            ]
    yield from table((">INDEX", ">VALUE", "GROUP", "NAME"), rows)


def _shares(found: BenchmarkCounters, counter: BenchmarkCounter) -> Iterator[tuple[str, str]]:
    for thread in found.threads:
        value = None if thread.values is None else thread.values.get(counter.index, 0)
        if value != 0:
            note = ", not in the total" if thread.is_excluded else ""
            yield number(value), f'"{thread.name or "?"}" (tid {thread.tid}){note}'
    if counter.exited != 0:
        yield number(counter.exited), "exited threads"
