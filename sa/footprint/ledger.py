"""The books of a footprint: each owner in turn takes its addresses from those still unowned."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from sa.errors import Damaged, Unsupported, incomplete
from sa.footprint.results import MemoryOwner, OwnerName
from sa.footprint.spans import Spans


class Ledger:
    def __init__(self, mapped: Spans, resident: Spans, lacks_zeroed: bool = False) -> None:
        self.unowned = mapped | resident
        self.resident = resident
        self.lacks_zeroed = lacks_zeroed  # `resident` lacks the pages that hold only zeros
        self.owners = {name: MemoryOwner(name, None) for name in get_args(OwnerName)}
        self.reasons: dict[str, str] = {}

    def take(self, spans: Spans) -> int:
        """The resident bytes in those of these addresses that had no owner."""
        size = self.resident.size_within(spans & self.unowned)
        self.unowned -= spans
        return size

    def give(
        self, name: OwnerName, size: int, maximum: int | None = None, instances: int | None = None
    ) -> None:
        self.owners[name] = MemoryOwner(name, size, maximum, instances)

    def explain(self, reason: str, *names: str) -> None:
        """Say why these owners or fields are None."""
        self.reasons |= dict.fromkeys(names, reason)

    @contextmanager
    def or_unknown(self, *names: str) -> Iterator[None]:
        """Let a failure cost these alone. What they would have taken goes to a later owner."""
        try:
            yield
        except (Damaged, Unsupported) as error:
            self.explain(error.cause, *names)
            incomplete(f"`{names[0]}` is missing: {error.cause}")
