"""The first lines of `disasm`: what the code is."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sa.disassembly.calls import Dispatch
from sa.disassembly.results import Allocation, CodeSummary, Disassembly, SourcePlace
from sa.render.text import Line, Styled

_SHOWN = 4  # of each list
_DISPATCHES: dict[Dispatch, str] = {
    "interface": "by interface dispatch",
    "virtual": "by virtual dispatch",
    "inline_cache": "by inline cache",
    "direct": "direct",
}


def summary_lines(listing: Disassembly) -> Iterator[Line]:
    summary = listing.summary
    rows = {
        "vectors": [_vectors(summary)],
        "allocates": [_allocations(summary)],
        "calls": list(_calls(summary)),
        "polls": [_polls(summary)],
    }
    if listing.share is not None:
        rows["samples"] = [f"{listing.share:.1%} of the VM's; the margin shows how they fall here"]
    for label, texts in rows.items():
        for index, text in enumerate(texts):
            yield "  ", Styled(f"{'' if index else label:10}", "bold"), text


def _vectors(summary: CodeSummary) -> str:
    if not summary.vector_bits:
        return "not vectorised"
    return f"vectorised, up to {summary.vector_bits} bits wide"


def _allocations(summary: CodeSummary) -> str:
    def what(each: Allocation) -> str:
        return each.allocates.rpartition(".")[2] if each.allocates else f"for {each.place.invokes}"

    return _listed(f"{what(each)} {_at(each.place)}" for each in summary.allocations) or "nothing"


def _calls(summary: CodeSummary) -> Iterator[str]:
    for dispatch, words in _DISPATCHES.items():
        if calls := [each.place for each in summary.calls if each.dispatch == dispatch]:
            yield f"{len(calls)} {words}: {_listed(f'{it.invokes} {_at(it)}' for it in calls)}"
    if not summary.calls:
        yield "no Java method"


def _polls(summary: CodeSummary) -> str:
    if not (loops := summary.loops_without_poll):
        return "no loop lacks a safepoint poll"
    places = _listed(f"{loop.address:#x}-{loop.end:#x}" for loop in loops)
    count = "1 loop has" if len(loops) == 1 else f"{len(loops)} loops have"
    if summary.loop_limit:
        return (
            f"{count} none, but C2 ends counted ones within {summary.loop_limit:,} rounds: {places}"
        )
    return Styled(f"{count} none, so a safepoint must wait there: {places}", "yellow")


def _at(place: SourcePlace) -> str:
    where = f":{place.line}" if place.line else f" at bci {place.bci}"
    return f"({place.method.short_name}{where})"


def _listed(texts: Iterable[str]) -> str:
    counted = [f"{text} ×{n}" if n > 1 else text for text, n in Counter(texts).items()]
    rest = [f"and {len(counted) - _SHOWN} more"] if len(counted) > _SHOWN else []
    return ", ".join(counted[:_SHOWN] + rest)
