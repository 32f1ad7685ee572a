"""`heapdump`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sa.render.histo import footnotes
from sa.render.text import Line, size

if TYPE_CHECKING:
    from sa.heap.hprof import HeapDump


def as_json(dump: HeapDump) -> dict[str, Any]:
    return dump._asdict() | {"path": str(dump.path), "pause_seconds": round(dump.pause_seconds, 4)}


def as_text(dump: HeapDump) -> Iterator[Line]:
    content = f"{dump.objects:,} objects and {dump.classes:,} classes"
    yield f"Wrote {content} to {dump.path} ({size(dump.size)})."
    yield from footnotes(dump.counted, dump.pause_seconds)
