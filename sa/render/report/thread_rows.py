"""The page's data on threads. Those with one stack share its frames, and each keeps its locks."""

from collections.abc import Iterable, Iterator, Sequence

from sa.render.report.method_rows import Json, MethodRows
from sa.render.threads import lock_text
from sa.report.results import Report
from sa.stacks.results import JavaFrame, Lock, ThreadStack

_BELOW_THE_STACK = -1
_OWNS = "owns the synchronizer"
_OWNED = "when the heap was read, owned the synchronizer"  # in a live VM, just after the stacks


class ThreadRows:
    """Each frame has one row, and so has each wording of a lock, which lacks its address."""

    def __init__(self, methods: MethodRows, report: Report) -> None:
        self.frames: list[Json] = []
        self.wordings: dict[tuple[str, str], int] = {}
        self._methods = methods
        self._ids: dict[object, int] = {}
        self._owned = report.owned_locks or {}
        self._owned_wording = _OWNED if report.is_live else _OWNS
        # The owners of these are of the same moment as the stacks.
        self._awaited = {lock for each in report.threads or () for lock in each.synchronizers}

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
        owned = [Lock(_OWNS, each) for each in thread.synchronizers]
        others = (each for each in self._owned.get(thread.id or 0, ()) if each not in self._awaited)
        owned += (Lock(self._owned_wording, each) for each in others)
        return [*self.locks(thread.frames), *(self._lock(_BELOW_THE_STACK, it) for it in owned)]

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
