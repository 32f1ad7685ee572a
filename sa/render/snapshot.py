from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.secrets import secrets_line
from sa.render.text import Line, Styled

if TYPE_CHECKING:
    from sa.snapshot.take import Snapshot


def as_text(snapshot: Snapshot) -> Iterator[Line]:
    size, memory = snapshot.size / 1e6, snapshot.memory / 1e6
    yield f"Wrote {snapshot.path}: {size:.1f} MB, holding {memory:.1f} MB of the VM's memory."
    yield "It has the program's bytecode with its literals, and the names of its threads."
    yield secrets_line(snapshot.has_secrets, snapshot.left_out)
    if snapshot.pause_seconds:
        yield Styled(f"The VM was paused for {1000 * snapshot.pause_seconds:,.0f} ms.", "dim")
