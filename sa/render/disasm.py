"""`disasm`."""

from collections.abc import Iterable, Iterator

from sa.code.sites import Counter, CounterSite
from sa.disassembly.results import CodeLine, Disassembly, SourcePlace
from sa.render.code import heading
from sa.render.code_summary import summary_lines
from sa.render.text import Line, Styled, method_label, number

_TEXT_WIDTH = 44
_HOT = 0.05


def as_text(listings: Iterable[Disassembly], sites_only: bool, show_bytes: bool) -> Iterator[Line]:
    for count, listing in enumerate(listings):
        if count:
            yield ""
        yield from heading(listing.nmethod)
        yield from summary_lines(listing)
        lines = listing.lines
        width = 3 * max((len(line.code) for line in lines), default=0) if show_bytes else 0
        hits = sum(line.hits or 0 for line in lines)
        for line in lines:
            yield from _line_text(line, width, _heat(line, hits))
        if sites_only and not lines:
            yield Styled("  This code counts nothing.", "dim")
        for bci, at, bytecode, total, reason in listing.uncounted:
            yield Styled(
                f"  No instruction counts the {bytecode} at {_where(bci, at)}, which has a count "
                f"of {total:,}: {reason or 'the reason is not known'}.",
                "yellow",
            )


def _line_text(line: CodeLine, bytes_width: int, heat: str) -> Iterator[Line]:
    if line.label:
        yield Styled(f"{line.label}:", "bold")
    code = f"{line.code.hex(' '):{bytes_width}} " if bytes_width else ""
    start = f"  {line.address:#x}  {code}"
    notes = [Styled(note, "green") for note in _site_notes(line.site)] if line.site else []
    notes += [Styled(line.comment, "cyan")] if line.comment else []
    notes += [Styled(_scope(depth, place), "dim") for depth, place in enumerate(line.scopes)]
    if not notes:
        yield heat, start + line.text
        return
    yield heat, f"{start}{line.text:{_TEXT_WIDTH}} ; ", notes[0]
    yield from ((" " * (len(heat) + len(start) + _TEXT_WIDTH) + " ; ", note) for note in notes[1:])


def _heat(line: CodeLine, total: int) -> str:
    """Its share of this code's samples."""
    if not line.hits:
        return " " * 7 if total else ""
    is_hot = line.hits >= _HOT * total
    return Styled(f"{line.hits / total:6.1%}{'>' if is_hot else ' '}", "red" if is_hot else "dim")


def _site_notes(site: CounterSite) -> Iterator[str]:
    counters = [_counter(counter) for counter in site.counters]
    place = "" if site.method is None else f" of {method_label(site.method)}"
    if site.method and site.bci is not None:
        where = _where(site.bci, site.line)
        place = f" of the {site.bytecode} in {method_label(site.method)} at {where}"
    if len(counters) == 1:
        yield f"counts {counters[0]}{place}"
    else:
        yield f"counts an edge{place}"
        yield from (f"  {counter}" for counter in counters)


def _counter(counter: Counter) -> str:
    target = "" if counter.target_bci is None else f" (to bci {counter.target_bci})"
    return f"{counter.name}{target} = {number(counter.value)}"


def _scope(depth: int, place: SourcePlace) -> str:
    where = _where(place.bci, place.line)
    if place.invokes and not depth:
        where += f", which calls {place.invokes}"
    return f"{'  inlined into' if depth else 'in'} {method_label(place.method)} at {where}"


def _where(bci: int, line: int | None) -> str:
    return f"{'entry' if bci < 0 else f'bci {bci}'}{'' if line is None else f', line {line}'}"
