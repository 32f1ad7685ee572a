"""Telling apart the methods of classes that have one name and different loaders."""

from collections.abc import Iterable, Iterator

from sa.oops.method_names import MethodName
from sa.render.text import Line, Styled, method_label


class Namesakes:
    """Names a method's loader only if another among the given methods could be taken for it."""

    def __init__(self, methods: Iterable[MethodName | None]) -> None:
        loaders: dict[str, int] = {}
        self._classes = {
            each.class_name
            for each in methods
            if each
            and each.loader
            and loaders.setdefault(each.class_name, each.loader) != each.loader
        }

    def suffix(self, method: MethodName) -> str:
        is_shown = method.loader and method.class_name in self._classes
        return f" in loader {method.loader:#x}" if is_shown else ""

    def label(self, method: MethodName) -> str:
        return method_label(method) + self.suffix(method)

    def note(self, shown: Iterable[MethodName | None]) -> Iterator[Line]:
        if any(each and self.suffix(each) for each in shown):
            yield Styled("`sa classes TARGET CLASS` says which loader is which.", "dim")
