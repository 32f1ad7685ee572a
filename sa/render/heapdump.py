"""`heapdump`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.histo import footnotes
from sa.render.text import Line, size

if TYPE_CHECKING:
    from sa.heap.hprof import HeapDump


def as_text(dump: HeapDump) -> Iterator[Line]:
    content = f"{dump.objects:,} objects and {dump.classes:,} classes"
    yield f"Wrote {content} to {dump.path} ({size(dump.size)})."
    yield from footnotes(dump.counted, dump.pause_seconds)
