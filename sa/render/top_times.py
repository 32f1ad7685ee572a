"""The rows at the head of `top`: who had the processors, collections and safepoints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.cells import Row
from sa.render.record.names import THREAD_KINDS
from sa.render.text import Styled, number, size

if TYPE_CHECKING:
    from sa.sampling.stops import CollectionTime, SafepointTime
    from sa.top.samples import Sample

_NOTABLE, _ALARMING = 0.05, 0.25  # shares of the time


def time_rows(sample: Sample) -> Iterator[Row]:
    if sampled := sample.sampled:
        kinds = (f"{THREAD_KINDS[it]} {share:.0%}   " for it, share in sampled.thread_kinds.items())
        yield [_label("Time"), *kinds, Styled(f"{sampled.samples:,} samples", "dim")]
    if sample.collections:
        yield [_label("Collections"), *_collections(sample.collections, sample.seconds)]
    if sample.safepoints:
        yield [_label("Safepoints"), *_safepoints(sample.safepoints, sample.seconds)]


def _collections(collections: CollectionTime, seconds: float) -> Iterator[str]:
    yield number(collections.times) + (f" ({collections.full:,} full)" if collections.full else "")
    yield from _part("stopped", collections.seconds / seconds)
    if collections.allocated is not None:
        yield from (
            Styled("   allocating ", "dim"),
            f"{size(round(collections.allocated / seconds))}/s",
        )
    if collections.old_used is not None and collections.old_limit:
        yield from (
            Styled("   old ", "dim"),
            f"{size(collections.old_used)} of {size(collections.old_limit)}",
        )


def _safepoints(safepoints: SafepointTime, seconds: float) -> Iterator[str]:
    yield number(safepoints.times)
    yield from _part("stopped", safepoints.seconds / seconds)
    yield from _part("pending", pending := safepoints.pending_seconds / seconds)
    if safepoints.stragglers and pending >= _NOTABLE:
        yield Styled(f'   waiting for "{safepoints.stragglers[0].thread}"', "red")


def _part(name: str, share: float) -> Row:
    text = f"{share:.1%}"
    shown = Styled(text, "red" if share >= _ALARMING else "yellow") if share >= _NOTABLE else text
    return [Styled(f"   {name} ", "dim"), shown]


def _label(text: str) -> Styled:
    return Styled(f"{text:15}", "bold")
