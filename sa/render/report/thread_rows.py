"""The page's data on threads. Those with one stack share its frames, and each keeps its locks."""

from collections.abc import Iterable, Iterator, Sequence

from sa.render.report.method_rows import Json, MethodRows
from sa.render.threads import lock_text
from sa.stacks.results import JavaFrame, Lock, ThreadStack

_BELOW_THE_STACK = -1
_OWNS = "owns the synchronizer"


class ThreadRows:
    """Each frame has one row, and so has each wording of a lock, which lacks its address."""

    def __init__(self, methods: MethodRows) -> None:
        self.frames: list[Json] = []
        self.wordings: dict[tuple[str, str], int] = {}
        self._methods = methods
        self._ids: dict[object, int] = {}

    def group(self, threads: list[ThreadStack]) -> Json:
        """Its threads may run the same method in different code, so only a lone one has tiers."""
        first = threads[0]
        return {
            "state": first.state,
            "detail": first.state_detail,
            "frames": self.ids(first.frames, with_tiers=len(threads) == 1),
            "problem": first.problem,
            "members": [
                (each.label, each.blocked_by and each.blocked_by.label, self._all_locks(each))
                for each in threads
            ],
        }

    def ids(self, frames: Iterable[object], with_tiers: bool = True) -> list[int]:
        """What is no Java frame is shown as its text."""
        return [self._id(frame, with_tiers) for frame in frames]

    def locks(self, frames: Sequence[object]) -> Iterator[tuple[int, int, str]]:
        """Each is the index of its frame, its wording, and its address in hexadecimal."""
        for depth, frame in enumerate(frames):
            if isinstance(frame, JavaFrame) and frame.locks:
                yield from (self._lock(depth, each) for each in frame.locks)

    def _all_locks(self, thread: ThreadStack) -> list[tuple[int, int, str]]:
        owned = (self._lock(_BELOW_THE_STACK, Lock(_OWNS, each)) for each in thread.synchronizers)
        return [*self.locks(thread.frames), *owned]

    def _lock(self, depth: int, lock: Lock) -> tuple[int, int, str]:
        address = lock.object.address or 0
        before, found, after = lock_text(lock).partition(f"{address:#018x}")
        wording = self.wordings.setdefault((before, after), len(self.wordings))
        return depth, wording, found and f"{address:x}"

    def _id(self, frame: object, with_tiers: bool) -> int:
        key: object = frame
        if isinstance(frame, JavaFrame):
            key = frame.method.address, frame.line, with_tiers and (frame.kind, frame.tier)
        found = self._ids.setdefault(key, len(self.frames))
        if found == len(self.frames):
            row: Json = {"text": str(frame)}
            if isinstance(frame, JavaFrame):
                row["method"] = self._methods.id(frame.method)
                row |= {"kind": frame.kind, "tier": frame.tier} if with_tiers else {}
            self.frames.append(row)
        return found
