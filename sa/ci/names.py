"""How a replay file names things.

A hidden class has no name that another VM would know. So a file names a call site or a constant
whose resolution makes the class, and the path of fields from there to it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sa.ci.call_sites import DYNAMIC_OPCODES, Found, HandleWalk, References
from sa.errors import bounded
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import INVOKEHANDLE, Instruction, instructions
from sa.oops.constant_pool import Tag
from sa.oops.klass import MAX_CLASSES, InstanceKlass, Klass, internal_names
from sa.oops.method import Method
from sa.oops.utf8 import encode_modified_utf8

# The VM leaves quotes and backslashes as they are, and then cannot read them back.
_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")
_PLAIN_NAME = re.compile(r"[\w/$;()\[<>+]*", re.ASCII)
_DYNAMIC_CALL = re.compile(b"[%b]" % re.escape(bytes(DYNAMIC_OPCODES)))


def quoted(text: str) -> str:
    """ASCII, with an escape for every other UTF-16 unit."""

    def escape(match: re.Match[str]) -> str:
        units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    return _NEEDS_ESCAPE.sub(escape, text)


def word(name: str) -> str:
    """A name in a form that the VM's parser reads back. Kotlin and Groovy allow almost any.

    The parser takes raw UTF-8, and spaces between quotes. It loses whatever follows an escape but
    other escapes, so those come as late as they can, and then go on to the end.
    """
    if _PLAIN_NAME.fullmatch(name):
        return name
    bare = 0 if name.startswith(('"', "@")) else _length_before(name, " ")
    in_quotes = _length_before(name, '"')
    if bare >= in_quotes:
        return name[:bare] + _escapes(name[bare:])
    return f'"{name[:in_quotes]}{_escapes(name[in_quotes:])}"'


def _length_before(name: str, end: str) -> int:
    awkward = (at for at, char in enumerate(name) if char in (end, "\\") or not char.isprintable())
    return next(awkward, len(name))


def _escapes(text: str) -> str:
    """The parser steps over one byte for an escape, and a filler takes it over each further one."""
    units = memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")
    return "".join(
        f"\\u{unit:04x}" + "_" * (len(encode_modified_utf8(chr(unit))) - 1) for unit in units
    )


class ReplayLocation(NamedTuple):
    text: str
    host: InstanceKlass  # the class with the call site or the constant
    klass: int  # the address of the class that it leads to
    runs_application: bool  # to follow it, a JVM calls a bootstrap method that is not the JDK's

    @property
    def may_lead_elsewhere(self) -> bool:
        """A handle can get another lambda form once it has run, and in a replay none runs."""
        return " form vmentry " in self.text


def hidden_class_locations(
    vm: HotSpot, wanted: set[int], hosts: set[str] | None, is_sealed: bool
) -> dict[int, ReplayLocation]:
    """A location for each wanted class that has one: the first, in the order the VM searches.

    With `hosts`, only the classes of these names are searched. With `is_sealed`, no location
    runs the application's code.
    """
    locations: dict[int, ReplayLocation] = {}
    walk = HandleWalk(into_forms=hosts is None)
    classes = _hierarchy(vm) if wanted else []
    if hosts is not None:
        names = internal_names(vm, classes)
        classes = [klass for klass in classes if names.get(klass.address) in hosts]
    for klass in classes:
        if len(locations) == len(wanted):
            break
        if klass.has_reached("linked"):
            for location in _reachable_from(klass, walk):
                if location.klass in wanted and not (is_sealed and location.runs_application):
                    locations.setdefault(location.klass, location)
    return locations


def site_locations(method: Method) -> Iterator[list[ReplayLocation]]:
    """The locations that the handles of each dynamic call site of a method lead to."""
    references = References(method.constants)
    for call in dynamic_calls(method):
        yield list(_site_locations(method, call, references, HandleWalk(into_forms=False)))


def dynamic_calls(method: Method) -> list[Instruction]:
    if not _DYNAMIC_CALL.search(method.bytecodes):
        return []
    return [call for call in instructions(method.bytecodes) if call.raw_opcode in DYNAMIC_OPCODES]


def has_foreign_bootstrap(method: Method, call: Instruction) -> bool:
    """Whether the application's code links this call, as Groovy's runtime does."""
    pool = method.constants
    if call.raw_opcode == INVOKEHANDLE or not method.holder.loader_data.loader_address:
        return False
    handle = References(pool).bootstrap_index(call)
    return not pool.member(pool.index_pair(handle)[1]).class_name.startswith("java/")


def _site_locations(
    method: Method, call: Instruction, references: References, walk: HandleWalk
) -> Iterator[ReplayLocation]:
    found = list(_behind_site(method, call, references, walk))
    return _locations(method.holder, found, bool(found) and has_foreign_bootstrap(method, call))


def _locations(
    host: InstanceKlass, found: Iterable[Found], runs_application: bool = False
) -> Iterator[ReplayLocation]:
    for path, target in found:
        klass = target.constants.holder_address if isinstance(target, Method) else target.address
        yield ReplayLocation(
            f" {path} ;", host, klass, runs_application
        )  # the VM has the space too


def _hierarchy(vm: HotSpot) -> list[InstanceKlass]:
    """Depth first from Object."""
    pending = [vm.well_known_class("Object")]
    seen: set[int] = set()
    classes = []
    while pending:
        address = pending.pop()
        if not address or address in seen:
            continue
        seen.add(address)
        bounded(len(seen), MAX_CLASSES, "the number of classes")
        klass = InstanceKlass(vm, address)
        pending += (klass.raw(Klass.next_sibling), klass.raw(Klass.first_subclass))
        if klass.layout_helper > 0:
            classes.append(klass)
    return classes


def _reachable_from(klass: InstanceKlass, walk: HandleWalk) -> Iterator[ReplayLocation]:
    pool = klass.constants
    references = References(pool)
    if not (references.has_call_sites or Tag.METHOD_HANDLE in pool.tags) or klass.is_hidden:
        return
    for address in klass.method_addresses if references.has_call_sites else ():
        method = Method(klass.vm, address)
        for call in dynamic_calls(method):
            yield from _site_locations(method, call, references, walk)
    for index, tag in enumerate(pool.tags):
        if tag == Tag.METHOD_HANDLE:
            path = f"@cpi {word(klass.internal_name)} {index}"
            yield from _locations(klass, walk.walk(references.constant(index), path))


def _behind_site(
    method: Method, call: Instruction, references: References, walk: HandleWalk
) -> Iterator[Found]:
    if site := references.site(call):
        names = (method.holder.internal_name, method.name, method.signature)
        path = f"@bci {' '.join(map(word, names))} {call.bci}"
        yield f"{path} <adapter>", site.adapter
        yield from walk.walk(site.appendix, f"{path} <appendix>")
        if call.raw_opcode != INVOKEHANDLE and walk.into_forms:
            yield from walk.walk(references.bootstrap_method(call), f"{path} <bsm>")
