"""The loaded classes, by name and loader."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from sa.classfile.loaders import Loader, Loaders
from sa.errors import Damaged, NoMatch, incomplete
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass, internal_names
from sa.oops.loaders import loaded_classes, still_loaded
from sa.patterns import bare_class_name, class_matcher, nearest
from sa.schema import json_form
from sa.types.tie import Tie

ClassState = Literal["loaded", "linked", "initializing", "initialized", "failed"]
_STATES: dict[str, ClassState] = {
    "loaded": "loaded",
    "being_linked": "loaded",
    "linked": "linked",
    "being_initialized": "initializing",
    "fully_initialized": "initialized",
    "initialization_error": "failed",
}


@json_form(tie=None)
class LoadedClass(NamedTuple):
    """A class that the VM has loaded."""

    name: str  # as `Class.getName()` gives it
    loader: Loader | None  # None if it cannot be read
    state: ClassState | None
    is_hidden: bool  # a lambda or the like, which no loader finds by name
    address: int  # of its Klass
    tie: Tie[InstanceKlass]

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<class {self.name}, {self.state}, loader {self.loader}>"

    @property
    def klass(self) -> InstanceKlass:
        return self.tie.follow()

    def class_file(self) -> bytes:
        """The bytes of a class file that defines it again. The VM must still be open."""
        from sa.classfile.rebuild import class_file

        return class_file(self.klass)


def find_classes(
    vm: HotSpot, pattern: str | None = None, loader: str | None = None
) -> list[LoadedClass]:
    """By name. `loader` is a loader's kind, id or name, or the name of its class."""
    classes = loaded_classes(vm)
    texts = internal_names(vm, classes)
    matches = class_matcher(pattern) if pattern is not None else None
    states = {vm.types.constants.get(f"InstanceKlass::{key}"): _STATES[key] for key in _STATES}
    loaders = Loaders(vm)
    names, found, problems = [], [], {}
    for klass in classes:
        try:
            name = klass.external_name(texts.get(klass.address) or klass.symbol.text)
        except Damaged as error:
            problems[klass] = f"the class at {klass.address:#x} is missing: {error.cause}"
            continue
        names.append(name)
        if matches and not matches(name):
            continue
        try:
            owner = loaders.of(klass)
        except Damaged as error:
            owner = None
            problems[klass] = f"the loader of some classes is unknown: {error.cause}"
        is_hidden = "/" in name or klass.is_anonymous
        state = states.get(klass.init_state)
        found.append(LoadedClass(name, owner, state, is_hidden, klass.address, Tie((vm, klass))))
    intact = still_loaded(vm, classes)
    for klass, problem in problems.items():
        if klass.address in intact:
            incomplete(problem)
    found = [each for each in found if each.address in intact]
    if pattern is not None and not found:
        raise _no_class(pattern, names)
    found.sort(key=lambda each: (each.name, each.address))
    return found if loader is None else _of_loader(found, loader)


def _no_class(pattern: str, names: Iterable[str]) -> NoMatch:
    by_simple_name = {name.rpartition(".")[2]: name for name in names}
    typed = bare_class_name(pattern).replace("/", ".").rpartition(".")[2]
    near = [by_simple_name[name] for name in nearest(typed, by_simple_name)]
    hint = f"Nearest: {', '.join(near)}" if near else "Try a wider pattern, like '*Name*'."
    return NoMatch(f"no loaded class matches '{pattern.strip()}'", hint)


def _of_loader(classes: list[LoadedClass], typed: str) -> list[LoadedClass]:
    typed = typed.strip()
    has_class = class_matcher(typed)
    loaders = {each.loader for each in classes if each.loader}
    wanted = {
        loader
        for loader in loaders
        if typed in (loader.name, str(loader))
        or typed.lower() in (loader.kind, hex(loader.id))
        or has_class(loader.class_name or "")
    }
    if not wanted:
        known = ", ".join(sorted(map(str, loaders))[:10])
        raise NoMatch(f"none of these classes has the loader '{typed}'", f"They have: {known}")
    return [each for each in classes if each.loader in wanted]
