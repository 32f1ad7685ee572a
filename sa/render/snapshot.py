from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sa.render.text import Line

if TYPE_CHECKING:
    from sa.snapshot.record import Snapshot


def as_json(snapshot: Snapshot) -> dict[str, Any]:
    return {"file": str(snapshot.path), "bytes": snapshot.size, "memory": snapshot.memory}


def as_text(snapshot: Snapshot) -> Iterator[Line]:
    size, memory = snapshot.size / 1e6, snapshot.memory / 1e6
    yield f"Wrote {snapshot.path}: {size:.1f} MB, holding {memory:.1f} MB of the VM's memory."
    yield "It has the program's bytecode, its command line and the names of its threads."
