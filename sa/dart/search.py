"""Finding the functions that a pattern names, in every isolate group."""

from collections.abc import Callable
from typing import TypeVar

from sa.dart.functions import DartFunction, FunctionTable
from sa.dart.groups import IsolateGroup, isolate_groups, read_steadily
from sa.dart.heap import Heap
from sa.dart.pattern import FunctionPattern
from sa.errors import Damaged, NoMatch, incomplete
from sa.types import Image

T = TypeVar("T")


def read_matching(
    vm: Image, kinds: list[str], text: str | None, details: Callable[[Heap, FunctionTable], list[T]]
) -> list[T]:
    """What `details` reads about the matching functions, in the same undisturbed attempt.

    The program's groups come before the VM's own, and within a group the hottest function first.
    """
    pattern = None if text is None else FunctionPattern(text)
    known: dict[IsolateGroup, list[DartFunction]] = {}
    matched: dict[IsolateGroup, bool] = {}
    lost: dict[IsolateGroup, int] = {}

    def read(heap: Heap) -> list[T]:
        table = FunctionTable(heap, group, kinds)
        if pattern:
            known[group] = table.functions
            table.narrow(pattern.select(table.functions))
        matched[group], lost[group] = bool(table.functions), heap.lost
        return details(heap, table) if table.functions else []

    results: list[T] = []
    failures: dict[IsolateGroup, Damaged] = {}
    groups = sorted(isolate_groups(vm), key=lambda group: group.is_system)
    for group in groups:
        try:
            results += read_steadily(vm, group, read)
        except Damaged as error:
            failures[group], matched[group] = error, False
    if not any(matched.values()):
        if failures:
            raise next(iter(failures.values()))
        if pattern:
            miss = pattern.no_match([each for functions in known.values() for each in functions])
            unread = [group.name for group, count in lost.items() if count]
            doubt = f", but parts of {' and '.join(unread)} are unreadable" if unread else ""
            raise NoMatch(miss.cause + doubt, miss.remedy)
    for group, failure in failures.items():
        incomplete(f"isolate group {group.name} is missing: {failure.cause}")
    return results
