"""From what a user types to a Java object: an address, a class, or a path from one."""

import re
from collections.abc import Callable
from functools import partial

from sa.classfile.listing import find_classes
from sa.errors import NoMatch, notice
from sa.gc.registry import collector_of
from sa.heap.fields import type_name
from sa.heap.following import Found, as_object, follow
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ArrayKlass, ClassLoaderData, Klass
from sa.oops.loaders import all_classes, boot_loader_data, loader_data_addresses
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from sa.patterns import class_matcher
from sa.types.addresses import parse_address

_ADDRESS = re.compile(r"(?<![\w/+$])0x[0-9a-f]|^\W*(?=[a-f]*\d)[0-9a-f]+\W*$|::_", re.I)
_KEY = r"""\[\s*(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\[\]"']+)\s*\]"""
_STEP = re.compile(rf"(?:\.|#|::)([\w$]+)|({_KEY})")
_AFTER_ADDRESS = re.compile(
    r"""(?:\W*(?=[a-f]*\d)[0-9a-f]{8,}|\W*[^"'\[]*?(?<![\w/+$])0x[0-9a-f]+)>?(?=\.+[\w$]|#|\[)""",
    re.I,
)
_CURLY_QUOTED = re.compile(r"\[[“‘](.*?)[”’]\]")  # as a document or a chat has changed them
_MAX_STEPS, _MAX_LENGTH = 64, 4000
_MAX_LISTED = 8
_PATH_FORMS = 'Write it like Cache.INSTANCE.table[3], Config.MAP["db.url"] or 0xfc36ce10.name.'


def is_address(typed: int | str) -> bool:
    """Whether it is an address and no more. A key in a path may look like one."""
    if isinstance(typed, int):
        return True
    return not _AFTER_ADDRESS.match(typed) and bool(
        _ADDRESS.search(re.sub(rf"(?<=\w){_KEY}.*", "", typed))
    )


def _at_address(vm: HotSpot, address: int, found: JavaObject | None) -> JavaObject:
    if found is None:
        remedy = "A collection may have moved it since; a path like Class.field stays good."
        raise NoMatch(
            f"there is no Java object at {address:#x}", remedy if vm.target.is_live else ""
        )
    if offset := (address - found.address) & 0xFFFFFFFFFF:  # without ZGC's colour
        notice(f"{address:#x} lies {offset} bytes into the object at {found.address:#x}")
    return JavaObject(vm, object_model(vm).resolve(found.address))


def classes_named(vm: HotSpot, typed: str) -> list[Klass]:
    """The classes that match a name, array classes too, as `[B` or `byte[]`.

    A full name does not also match as a simple one.
    """
    name = typed.strip()
    if name.startswith("[") or name.endswith("[]"):
        element, brackets = re.split(r"(?=\[)", name, maxsplit=1)
        matches = class_matcher(element or "*")
        found: list[Klass] = [
            klass
            for klass in all_classes(vm)
            if isinstance(klass, ArrayKlass)
            for base, bracket, rest in [type_name(klass).partition("[")]
            if klass.name == name.replace("/", ".")
            or (bracket + rest == brackets and matches(base))
        ]
        if not found:
            raise NoMatch(f"no loaded class matches '{name}'", "`sa histo` lists those in use.")
        return found
    found = [each.klass for each in find_classes(vm, name)]
    return [klass for klass in found if klass.name == name] or found


def finder(vm: HotSpot, typed: int | str) -> Callable[[], Found]:
    """A function that finds an address or a class, and follows a path from it.

    Call it inside a pause.
    """
    if isinstance(typed, int) or is_address(typed):
        return _start_at(vm, parse_address(vm, typed))
    text = _CURLY_QUOTED.sub(r'["\1"]', typed[:_MAX_LENGTH]).strip(" \t\r\n'\"`;")
    if start := _AFTER_ADDRESS.match(text):
        if (path := _steps(text[start.end() :])) is None:
            raise NoMatch(f"'{text[start.end() :]}' is no path", _PATH_FORMS)
        find = _start_at(vm, address := parse_address(vm, start[0]))
        return lambda: follow(vm, find(), hex(address), path)
    if re.search(r"\w\[(?!\])", re.sub(_KEY, "", text)):
        raise NoMatch(f"'{text}' has a bracket or a quote that is not closed", _PATH_FORMS)
    failure = None
    cuts = [step.start() for step in _STEP.finditer(text)]
    for cut in [len(text), *reversed(cuts[-_MAX_STEPS:])]:
        # Text in a key would be taken for a pattern.
        if (steps := _steps(text[cut:])) is None or re.search(_KEY, name := text[:cut]):
            continue
        try:
            klass = _only(classes_named(vm, name), name)
        except _Ambiguous:
            raise
        except NoMatch as error:
            failure = failure or error
        else:
            return partial(_from_class, klass, steps)
    if re.search(r"\.\w+\(", text):
        raise NoMatch(f"'{text}' calls a method, and sa runs no code in the VM", _PATH_FORMS)
    raise failure or NoMatch(f"'{text}' names nothing", _PATH_FORMS)


def object_finder(vm: HotSpot, typed: int | str) -> Callable[[], int]:
    """A function like `finder`'s, which gives an address and takes nothing but an object."""
    find = finder(vm, typed)
    return lambda: as_object(vm, find(), str(typed)).address


def _steps(text: str) -> list[str] | None:
    """Names of fields, and indexes or keys in their brackets. None if it is no path."""
    steps = list(_STEP.finditer(text))
    is_whole = sum(len(step[0]) for step in steps) == len(text)
    return [step[1] or step[2] for step in steps] if is_whole else None


def _from_class(klass: Klass, steps: list[str]) -> Found:
    return follow(klass.vm, _mirror(klass), klass.name, steps)


def _mirror(klass: Klass) -> JavaObject:
    return JavaObject(klass.vm, Klass(klass.vm, klass.address).mirror_address)


def _start_at(vm: HotSpot, address: int) -> Callable[[], JavaObject]:
    """A function that finds the object at an address.

    A Klass stands for its class, and a ClassLoaderData for its loader.
    """
    if address in collector_of(vm).reserved:
        from sa.heap import search  # it loads numpy

        return lambda: _at_address(vm, address, search.object_holding(vm, address))
    if any(klass.address == address for klass in all_classes(vm)):
        return partial(_mirror, Klass(vm, address))
    if address == boot_loader_data(vm):
        raise NoMatch(f"{address:#x} is the boot loader, which is no Java object")
    if address in loader_data_addresses(vm):
        return lambda: JavaObject(vm, ClassLoaderData(vm, address).loader_address)
    raise NoMatch(
        f"{address:#x} is outside the Java heap, and is no class and no class loader",
        "`sa whatis` says what it is.",
    )


class _Ambiguous(NoMatch):
    pass


def _only(classes: list[Klass], typed: str) -> Klass:
    if len(classes) > 1:
        listed = ", ".join(
            f"{each.name} ({each.mirror_address:#x})" for each in classes[:_MAX_LISTED]
        )
        raise _Ambiguous(
            f"{len(classes)} classes match '{typed}'", f"Give a full name or an address: {listed}"
        )
    return classes[0]
