"""Metaspace and the class archive, whole, and the symbols that classes name.

No table says what part of metaspace is in use, and the kernel joins its mappings with their
neighbours. So it is found from what lies in it: the classes with their pools, methods and profiles.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sa.errors import Damaged, Unsupported
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool, ConstantPoolCache, Tag
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.loaders import all_classes
from sa.oops.metaspace import metaspace_spans
from sa.oops.method import ConstMethod, Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.symbol import Symbol
from sa.snapshot import spans
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Numbers, Spans, distinct, merged, sized, spans_of, steps, within
from sa.target.memory import PAGE
from sa.types import Field, Record

# Less than the smallest block that malloc maps by itself, so such a gap is metadata too.
_GAP = 64 << 10
_MAX_STRUCTURE = 64 << 20
_MAX_ENTRIES = 0xFFFF  # of a constant pool, and of a class's methods
_ARRAY = re.compile(r"Array<(.*)>\s*\*")
_TEXT = re.compile(rb"[ -~]{16}")


def column(
    vm: HotSpot, recorder: Recorder, at: Numbers, cls: type[Record], field: Field[Any]
) -> Numbers:
    """One field of many records. It is 0 throughout if this VM has no such field."""
    if not (found := cls.find(vm, field)):
        return np.zeros_like(at)
    return recorder.values(at, field.code or vm.types.integer_format(found), found.offset)


def anonymous_memory(vm: HotSpot) -> Spans:
    """What is writable, and neither a file nor the Java heap."""
    heap = collector_of(vm).reserved
    mappings = (each for each in vm.target.mappings if "w" in each.permissions)
    found = spans_of((each.start, each.end) for each in mappings if each.path[:1] != "/")
    return spans.without(merged(found), spans_of([(heap.start, heap.stop)]))


class Metadata:
    """The addresses of the VM's classes and of their parts."""

    def __init__(self, vm: HotSpot, recorder: Recorder) -> None:
        self._vm, self._recorder = vm, recorder
        self.classes = spans.numbers(klass.address for klass in all_classes(vm))
        self.instance_classes = self.classes[self.of(self.classes, Klass, Klass.layout_helper) > 0]
        self.loaders = distinct(self.of(self.classes, Klass, Klass.loader_data))
        self.pools = distinct(
            self.of(self.instance_classes, InstanceKlass, InstanceKlass.constants)
        )
        arrays = self.of(self.instance_classes, InstanceKlass, InstanceKlass.methods_array)
        counts = recorder.values(arrays, "i").clip(0, _MAX_ENTRIES)
        self.methods = distinct(recorder.values(steps(arrays + 8, counts, 8)))

    def of(self, addresses: Numbers, cls: type[Record], field: Field[Any]) -> Numbers:
        return column(self._vm, self._recorder, addresses, cls, field)

    def add_methods_among(self, metadata: Numbers) -> None:
        """Compiled code also names methods that no class lists: old versions, and intrinsics."""
        others = np.setdiff1d(
            distinct(metadata), np.concatenate((self.methods, self.classes)), True
        )
        pools = self.of(self.of(others, Method, Method.const), ConstMethod, ConstMethod.constants)
        is_method = np.isin(self.of(pools, ConstantPool, ConstantPool.holder_address), self.classes)
        self.methods = distinct(np.concatenate((self.methods, others[is_method])))
        self.pools = distinct(np.concatenate((self.pools, pools[is_method])))

    def structures(self) -> Spans:
        """Those whose place and size the tables give."""
        return merged(*(each[each[:, 1] - each[:, 0] < _MAX_STRUCTURE] for each in self._parts()))

    def outline(self) -> Spans:
        """Roughly where the structures are. It takes a fraction of the reading."""
        methods = self.methods
        others = (self.of(methods, Method, field) for field in (Method.counters, Method.data))
        points = sized(np.concatenate((self.classes, self.pools, methods, *others)), 8)
        return merged(spans.aligned(points, PAGE), self._archives(merged(points)))

    def regions(self, structures: Spans, source: HotSpot) -> Spans:
        """The structures with all that lies between them, and the class archives."""
        anonymous = anonymous_memory(self._vm)
        with suppress(Damaged, Unsupported):  # what borders on metaspace may be the program's data
            reserved = spans_of((it.start, it.stop) for it in metaspace_spans(source))
            anonymous = within(anonymous, merged(reserved))
        runs = within(
            spans.aligned(merged(within(structures, anonymous), gap=_GAP), PAGE), anonymous
        )
        return merged(structures, runs, self._tails(runs, anonymous), self._archives(structures))

    def keep_symbols(self) -> Spans:
        """Symbols lie scattered in memory from malloc, so each is kept by itself."""
        vm, recorder, pools = self._vm, self._recorder, self.pools
        tag_arrays = self.of(pools, ConstantPool, ConstantPool.tags_array)
        counts = np.minimum(recorder.values(tag_arrays, "i"), self._lengths(pools)).clip(0)
        is_utf8 = recorder.values(steps(tag_arrays + 4, counts), "B") == Tag.UTF8
        slots = steps(pools + ConstantPool.sizeof(vm), counts, 8)[is_utf8]
        table = vm.static_address("Symbol::_vm_symbols[0]", "vmSymbols::_symbols[0]")
        own = table + 8 * np.arange(min(vm.types.constants.get("vmSymbols::SID_LIMIT", 0), 1 << 16))
        named = recorder.values(np.concatenate((slots, own)))
        symbols = distinct(np.concatenate((named, self.of(self.classes, Klass, Klass.symbol))))
        sizes = Symbol.offset_of(vm, Symbol.body) + self.of(symbols, Symbol, Symbol.length)
        recorder.keep(found := sized(symbols, sizes), public=True)
        recorder.keep_zeros(sized(symbols + sizes, -sizes % 8))
        if field := vm.types.find("InstanceKlass::_source_debug_extension"):
            texts = recorder.values(self.instance_classes, offset=field.offset)
            recorder.keep_strings(distinct(texts).tolist())
        return merged(found)

    def symbols_among(self, reads: Spans) -> Spans:
        """The reads that took a symbol's text: each is as long as the header before it says."""
        starts, sizes = reads[:, 0], reads[:, 1] - reads[:, 0]
        symbols = starts - Symbol.offset_of(self._vm, Symbol.body)
        may_be = (symbols % 8 == 0) & (sizes >= 8)
        lengths = self.of(symbols[may_be], Symbol, Symbol.length)
        return merged(reads[may_be][lengths == sizes[may_be]])

    def _lengths(self, pools: Numbers) -> Numbers:
        return self.of(pools, ConstantPool, ConstantPool.length).clip(0, _MAX_ENTRIES)

    def _parts(self) -> Iterator[Spans]:
        vm, methods, pools = self._vm, self.methods, self.pools
        consts = self.of(methods, Method, Method.const)
        caches = distinct(self.of(pools, ConstantPool, ConstantPool.cache))
        profiles = distinct(self.of(methods, Method, Method.data))
        yield sized(self.classes, Klass.sizeof(vm))
        yield sized(self.instance_classes, InstanceKlass.sizeof(vm))
        yield sized(pools, ConstantPool.sizeof(vm) + 8 * self._lengths(pools))
        entry = vm.types.get("ConstantPoolCacheEntry")
        entries = self.of(caches, ConstantPoolCache, ConstantPoolCache.length)
        yield sized(caches, ConstantPoolCache.sizeof(vm) + entries * (entry.size if entry else 0))
        yield sized(methods, Method.sizeof(vm))
        yield sized(consts, 8 * self.of(consts, ConstMethod, ConstMethod.size_in_words))
        yield sized(self.of(methods, Method, Method.counters), MethodCounters.sizeof(vm))
        yield sized(profiles, self.of(profiles, MethodData, MethodData.size))
        yield from self._arrays("InstanceKlass", self.instance_classes)
        yield from self._arrays("ConstantPool", pools)
        yield from self._arrays("ConstantPoolCache", caches)
        yield from self._arrays("ConstMethod", consts)

    def _arrays(self, ctype: str, owners: Numbers) -> Iterator[Spans]:
        types, recorder = self._vm.types, self._recorder
        for field in types[ctype].all_fields():
            if field.address is None and (found := _ARRAY.fullmatch(field.type_name)):
                element = types.get(found[1])
                width = element.size if element and element.size else 8
                arrays = distinct(recorder.values(owners, offset=field.offset))
                yield sized(arrays, min(max(width, 4), 8) + width * recorder.values(arrays, "i"))

    def _tails(self, runs: Spans, anonymous: Spans) -> Spans:
        """What follows the last known structure of each run, unless its text shows a neighbour."""
        pages = steps(runs[:, 1], np.full(len(runs), _GAP // PAGE), PAGE)
        tails = []
        for start, content in zip(
            runs[:, 1].tolist(), self._rows_of(pages, anonymous), strict=True
        ):
            foreign = _TEXT.search(content)
            size = foreign.start() & -PAGE if foreign else len(content)
            tails.append((start, start + min(size, len(content.rstrip(b"\0")) + PAGE - 1 & -PAGE)))
        return within(spans_of(tails), anonymous)

    def _rows_of(self, pages: Numbers, anonymous: Spans) -> Iterator[bytes]:
        rows = self._recorder.rows(np.where(spans.index_in(anonymous, pages) < 0, 0, pages), PAGE)
        return (row.tobytes() for row in rows.reshape(-1, _GAP))

    def _archives(self, structures: Spans) -> Spans:
        """An archive is a mapped file or, where it had to be moved, between exported bounds."""
        vm = self._vm
        files = [each for each in vm.target.mappings if each.path[:1] == "/"]
        used = {it.path for it in files if len(within(spans_of([(it.start, it.end)]), structures))}
        used -= {module.path for module in vm.target.modules}
        found = [(each.start, each.end) for each in files if each.path in used]
        for kind in ("shared", "aot"):
            base, top = (f"MetaspaceObj::_{kind}_metaspace_{end}" for end in ("base", "top"))
            found += [(vm.static(base), vm.static(top))] if vm.types.find(base) else []
        heap = collector_of(vm).reserved
        mapped = merged(
            spans_of((it.start, it.end) for it in vm.target.mappings if "r" in it.permissions)
        )
        return spans.without(within(spans_of(found), mapped), spans_of([(heap.start, heap.stop)]))
