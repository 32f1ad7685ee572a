"""Classes whose constant pool may differ from one run to the next.

The VM appends constants for the overpass methods that it gives some abstract types. Their order
follows the addresses of their names, so a replay may find other tags at the end of the pool than
its file lists, and reject the line. By then it has read all that matters of that line.

A JVM that has only just started puts names in one order: the archived ones first, then the others
as it meets them. So a file loads these classes first, and lists the tags for that.
"""

import re
from itertools import groupby

from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_ABSTRACT
from sa.oops.constant_pool import ConstantPool, Tag
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import Method
from sa.oops.method_names import declared_methods

# Else the JVM maps its archive at a random address, which may be above the names that it mallocs.
ARCHIVE_FIRST = "-XX:ArchiveRelocationMode=0"

# For each overpass: its message as Utf8 and String, then its name and signature unless known. The
# constants of the error's constructor follow the first message.
_TAIL = re.compile(rb"\x01\x08\x01*\x0c?\x0a\x01{0,2}(?:\x01\x08\x01{0,2}){2,}\Z")
_MESSAGE = re.compile(r"Method [^.]+\.([^(]+)(\(.*) is abstract")
_LONGEST_TAIL = 4000


def pool_varies_between_runs(klass: Klass) -> bool:
    if not isinstance(klass, InstanceKlass) or not klass.access_flags & ACC_ABSTRACT:
        return False
    tail = _tail(klass.constants)
    # The order shows only if some overpasses share a name or a signature, and so append less.
    rest = tail[tail.index(Tag.METHODREF) + 1 :] if tail else b""
    is_shared = tail and len(rest) < 4 * tail.count(Tag.STRING) - 2
    return bool(is_shared) and not _is_archived(klass.vm, klass.address)


class FreshStart:
    """The order of names in a JVM that loads these classes before any others."""

    def __init__(self, classes: list[InstanceKlass]) -> None:
        self._met: dict[int, int] = {}  # by the address of the name's Symbol
        self._loaded: set[InstanceKlass] = set()
        for klass in classes:
            self._load(klass)

    def tags(self, klass: InstanceKlass) -> bytes:
        """The tags that this JVM gives the class."""
        pool, tail = klass.constants, _tail(klass.constants)
        start = len(pool.tags) - len(tail)
        texts = [pool.text(at) for at, tag in enumerate(tail, start) if tag == Tag.UTF8]
        overpasses = [(found[1], found[2]) for text in texts if (found := _MESSAGE.fullmatch(text))]
        has_archive = _is_archived(klass.vm, klass.vm.well_known_class("Object"))
        if not has_archive or len(overpasses) != tail.count(Tag.STRING):
            return pool.tags
        # Each supertype's methods come together, sorted by name.
        sources = {
            key: (each, at)
            for each in reversed(_supertypes(klass))
            for key, at in declared_methods(each).items()
        }
        if not sources.keys() >= set(overpasses):
            return pool.tags
        tags, appended = list(pool.tags[:start]), set(texts)
        constructor = list(tail[2 : tail.index(Tag.METHODREF) + 1])
        for _, run in groupby(overpasses, lambda key: sources[key][0]):
            for key in sorted(run, key=lambda key: self._rank(Method(klass.vm, sources[key][1]))):
                tags += [Tag.UTF8, Tag.STRING, *constructor, *[Tag.UTF8] * len(appended & set(key))]
                constructor = []
                appended -= set(key)
        return bytes(tags) if len(tags) == len(pool.tags) else pool.tags

    def _rank(self, method: Method) -> tuple[bool, int]:
        name = method.constants.slot(method.const.name_index)
        return (False, name) if _is_archived(method.vm, name) else (True, self._met.get(name, 0))

    def _load(self, klass: InstanceKlass) -> None:
        if klass in self._loaded or _is_archived(klass.vm, klass.address):
            return
        self._loaded.add(klass)
        self._meet(klass.constants, range(len(klass.constants.tags) - len(_tail(klass.constants))))
        for supertype in [*klass.interfaces, klass.super]:
            if isinstance(supertype, InstanceKlass):
                self._load(supertype)

    def _meet(self, pool: ConstantPool, indexes: range) -> None:
        for index in indexes:
            if pool.tags[index] == Tag.UTF8:
                self._met.setdefault(pool.slot(index), len(self._met))


def _supertypes(klass: InstanceKlass) -> list[InstanceKlass]:
    found = [klass]
    for each in found:
        direct = [*each.interfaces, each.super]
        found += [it for it in direct if isinstance(it, InstanceKlass) and it not in found]
    return found[1:]


def _tail(pool: ConstantPool) -> bytes:
    tail = _TAIL.search(pool.tags[-_LONGEST_TAIL:])
    return tail[0] if tail else b""


def _is_archived(vm: HotSpot, address: int) -> bool:
    """Whether an address is in the JDK's archive of classes, which is the same in every run."""
    mapping = vm.target.mapping_at(address)
    return bool(mapping and mapping.path.endswith(".jsa"))
