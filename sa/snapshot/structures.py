"""The VM's classes and code, kept whole, so that any method can be asked about afterwards."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sa.code.cache import code_heaps, nmethods
from sa.errors import Damaged, bounded
from sa.hotspot.containers import array_length
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool, ConstantPoolCache
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import ConstMethod, Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.symbol import Symbol
from sa.target.memory import Memory, Span
from sa.types import Record

_MAX_STRUCTURE = 64 << 20


def metadata_spans(klass: Klass) -> Iterator[Span]:
    """Of a class, its constant pool, its methods and their profiles."""
    yield _struct(klass)
    if not isinstance(klass, InstanceKlass):
        return
    vm, pool = klass.vm, klass.constants
    yield _sized(pool.address, ConstantPool.sizeof(vm) + 8 * pool.length)
    yield from _arrays(pool, "_tags", "_operands", "_resolved_klasses", "_reference_map")
    yield from _arrays(klass, "_methods", "_local_interfaces", "_fields", "_fieldinfo_stream")
    if cache := pool.cache:
        yield _struct(cache)
        yield from _arrays(cache, "_reference_map")
        for kind in ("field", "method", "indy"):
            cache.pool_indexes(kind)
    yield from _method_spans(vm, klass.method_addresses)


def _method_spans(vm: HotSpot, methods: tuple[int, ...]) -> Iterator[Span]:
    rows = Method.rows(vm, methods, Method.const, Method.counters, Method.data)
    found = [row for row in rows if row]
    words = ConstMethod.rows(vm, [row[0] for row in found], ConstMethod.size_in_words)
    method_size, counters_size = Method.sizeof(vm), MethodCounters.sizeof(vm)
    yield from ((address, address + method_size) for address in methods)
    for (const, counters, data), size in zip(found, words, strict=True):
        if size:
            yield _sized(const, 8 * size[0])
        if counters:
            yield counters, counters + counters_size
        if data:
            yield _sized(data, MethodData(vm, data).size)
    if len(found) < len(methods) or None in words:
        raise Damaged("a method cannot be read")


def symbol_addresses(klass: Klass) -> Iterator[int]:
    yield klass.raw(Klass.symbol)
    if isinstance(klass, InstanceKlass):
        yield from klass.constants.symbol_addresses()


def symbol_spans(vm: HotSpot, addresses: set[int]) -> Iterator[Span]:
    body, ordered = Symbol.offset_of(vm, Symbol.body), sorted(addresses)
    for address, row in zip(ordered, Symbol.rows(vm, ordered, Symbol.length), strict=True):
        if row:
            yield address, address + body + row[0]


def symbol_bodies(vm: HotSpot, memory: Memory, reads: Iterable[Span]) -> Iterator[Span]:
    """Those reads that took the text of a Symbol: each is as long as the header before it says."""
    body, length = Symbol.offset_of(vm, Symbol.body), Symbol.offset_of(vm, Symbol.length)
    aligned = [(start, end) for start, end in reads if (start - body) % 8 == 0 and end - start >= 8]
    lengths = memory.unpack_each(struct.Struct("<H"), [at - body + length for at, _ in aligned])
    return (span for span, row in zip(aligned, lengths, strict=True) if row == (span[1] - span[0],))


def code_spans(vm: HotSpot) -> Iterator[Span]:
    """The code cache with its maps, and what newer VMs keep of an nmethod outside it."""
    for heap in code_heaps(vm):
        yield heap.memory.low, heap.memory.high
        yield heap.segment_map.low, heap.segment_map.high
    for nmethod in nmethods(vm):
        with suppress(Damaged):  # dead code has lost these
            for section in (
                nmethod.metadata_section,
                nmethod.scopes_section,
                nmethod.pcs_section,
                nmethod.dependencies_section,
            ):
                yield _sized(section.start, section.stop - section.start)


def _arrays(owner: InstanceKlass | ConstantPool | ConstantPoolCache, *names: str) -> Iterator[Span]:
    """The `Array<T>`s in those of these fields that this VM has."""
    vm = owner.vm
    for field in (vm.types.find(f"{owner.ctypes[0]}::{name}") for name in names):
        if field and (address := vm.target.word(owner.address + field.offset)):
            element = field.type_name.removeprefix("Array<").partition(">")[0]
            width = {"u1": 1, "u2": 2}.get(element, 8)
            yield _sized(address, 8 + width * array_length(vm, address))


def _struct(record: Record) -> Span:
    return _sized(record.address, record.sizeof(record.vm))


def _sized(address: int, size: int) -> Span:
    if not 0 <= size <= _MAX_STRUCTURE:
        bounded(size, _MAX_STRUCTURE, f"the size of the data at {address:#x}")
    return address, address + size
