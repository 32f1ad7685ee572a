"""Which pages of a core the process had written to. That is all that a core says of residency.

The kernel leaves a hole in the file for each page that was never written. gcore writes zeros for
them, and copying a core loses or adds holes. Then only the pages with some content are known.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.footprint.spans import Flags, Spans
from sa.progress import report_progress
from sa.target import elf
from sa.target.core import Core
from sa.target.memory import PAGE

_STEP = 16 << 20
_JOB = "Looking for written pages"


class Written(NamedTuple):
    pages: Spans
    lacks_zeroed: bool  # whether pages that were filled with zeros are missing from them


def written_pages(core: Core, wanted: Spans) -> Written:
    held = Spans.of(range(*span) for each in wanted for span in core.held(each.start, each.stop))
    if (stored := _stored(core)) is not None:
        held &= stored
        is_from_kernel = not any(load.offset % PAGE for load in core.loads)
        # Some file systems have only large holes. A copy has one for every page of zeros.
        if is_from_kernel and np.any(np.diff(held.edges)[1::2] == PAGE):
            return Written(held, all(has.all() for _, has in _content(core, held)))
    parts = (Spans.of_pages(start, PAGE, has) for start, has in _content(core, held))
    return Written(Spans.union(parts), lacks_zeroed=True)


def _stored(core: Core) -> Spans | None:
    """The addresses whose bytes are in no hole. None for a compressed file."""
    with suppress(OSError), open(core.name, "rb", buffering=0) as file:
        if file.read(len(elf.MAGIC)) != elf.MAGIC:
            return None
        pieces = []
        size = os.fstat(file.fileno()).st_size
        for load in core.loads:
            at, end = load.offset, min(load.offset + load.filesz, size)
            shift = load.vaddr - load.offset
            with suppress(OSError):  # there is no data from here on
                while at < end and (start := file.seek(at, os.SEEK_DATA)) < end:
                    at = min(file.seek(start, os.SEEK_HOLE), end)
                    # gcore does not align its segments in the file.
                    pieces.append(range(start + shift & -PAGE, at + shift + PAGE - 1 & -PAGE))
        return Spans.of(pieces)
    return None


def _content(core: Core, spans: Spans) -> Iterator[tuple[int, Flags]]:
    """Addresses, each with a flag for the pages from there on: whether it holds more than zeros."""
    done = 0
    try:
        for span in spans:
            for start in range(span.start, span.stop, _STEP):
                size = min(span.stop - start, _STEP) & -PAGE
                words = np.frombuffer(core.view(start, size), np.uint64).reshape(-1, PAGE // 8)
                yield start, words.max(axis=1) > 0
                report_progress(_JOB, done := done + size, spans.size)
    finally:
        report_progress(_JOB, 1, 1)
