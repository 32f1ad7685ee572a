"""A class's constant pool, and the cache that rewritten bytecodes index instead."""

from collections.abc import Iterable
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.containers import array_length, metadata_array, metadata_bytes
from sa.hotspot.vm import VmRecord
from sa.oops.references import oop_or_handle
from sa.oops.symbol import Symbol, symbol_text, symbol_texts
from sa.schema import Key, json_form
from sa.target.memory import WORD
from sa.types import Field, address_of, integer, nullable
from sa.types.cached import cached_property


class Tag:
    """The class file's tags, then the VM's own. Plain numbers, for they are used in hot loops."""

    INVALID = 0
    UTF8 = 1
    INTEGER = 3
    FLOAT = 4
    LONG = 5
    DOUBLE = 6
    CLASS = 7
    STRING = 8
    FIELDREF = 9
    METHODREF = 10
    INTERFACE_METHODREF = 11
    NAME_AND_TYPE = 12
    METHOD_HANDLE = 15
    METHOD_TYPE = 16
    DYNAMIC = 17
    INVOKE_DYNAMIC = 18
    UNRESOLVED_CLASS = 100
    UNRESOLVED_CLASS_IN_ERROR = 103
    METHOD_HANDLE_IN_ERROR = 104
    METHOD_TYPE_IN_ERROR = 105
    DYNAMIC_IN_ERROR = 106


CLASS_TAGS = (Tag.CLASS, Tag.UNRESOLVED_CLASS, Tag.UNRESOLVED_CLASS_IN_ERROR)
MEMBER_TAGS = (Tag.FIELDREF, Tag.METHODREF, Tag.INTERFACE_METHODREF)
# What the VM's own tags stand for.
_FILE_TAGS = bytes.maketrans(
    bytes(
        [*CLASS_TAGS, Tag.METHOD_HANDLE_IN_ERROR, Tag.METHOD_TYPE_IN_ERROR, Tag.DYNAMIC_IN_ERROR]
    ),
    bytes([*[Tag.CLASS] * len(CLASS_TAGS), Tag.METHOD_HANDLE, Tag.METHOD_TYPE, Tag.DYNAMIC]),
)


@json_form(class_name=Key(via='value.replace("/", ".") or None'))
class MemberRef(NamedTuple):
    """A field, method or class as a constant pool names it."""

    class_name: str  # with slashes; empty for an invokedynamic site
    name: str
    signature: str


class CacheEntry(VmRecord, ctype="ConstantPoolCacheEntry"):
    """The one kind of entry that older VMs use for fields, methods and call sites alike."""

    indices = integer("_indices")
    f1 = integer("_f1")
    f2 = integer("_f2")
    bits = integer("_flags")

    @property
    def pool_index(self) -> int:
        return self.indices & 0xFFFF


class FieldEntry(VmRecord, ctype="ResolvedFieldEntry"):
    pool_index = integer("_cpool_index")


class CallEntry(VmRecord):
    pool_index = integer("_cpool_index")
    method = integer("_method")
    appendix_index = integer("_resolved_references_index")


class MethodEntry(CallEntry, ctype="ResolvedMethodEntry"):
    bits = integer("_flags")


class IndyEntry(CallEntry, ctype="ResolvedIndyEntry"):
    pass


class ConstantPoolCache(VmRecord, ctype="ConstantPoolCache"):
    length = integer("_length")
    field_entries = integer("_resolved_field_entries")
    method_entries = integer("_resolved_method_entries")
    indy_entries = integer("_resolved_indy_entries")
    reference_map = integer("_reference_map")
    resolved_references = integer("_resolved_references")

    def entry(self, kind: str, index: int) -> CacheEntry | FieldEntry | CallEntry:
        """The entry that a rewritten "field", "method" or "indy" instruction names."""
        cls, first, count = self.table(kind)
        bounded(index, count - 1, "a constant pool cache index")
        return cls(self.vm, first + index * cls.sizeof(self.vm))

    def pool_indexes(self, kind: str) -> tuple[int, ...]:
        """The `pool_index` of every entry of one kind."""
        cls, first, count = self.table(kind)
        stride = max(cls.sizeof(self.vm) // 2, 1)
        field = CacheEntry.indices if issubclass(cls, CacheEntry) else cls.pool_index
        size = 2 * stride * bounded(count, 1 << 20, "a cache's size")
        halves = memoryview(self.vm.target.read(first, size) if size else b"").cast("H")
        return tuple(halves[cls.offset_of(self.vm, field) // 2 :: stride].tolist())

    def table(self, kind: str) -> tuple[type[CacheEntry | FieldEntry | CallEntry], int, int]:
        """The type of the entries, the address of the first, and their number."""
        array, cls = ENTRY_ARRAYS[kind]
        if not self.has(self.vm, array):
            return CacheEntry, self.address + self.sizeof(self.vm), self.length
        address = self.raw(array)
        return cls, address + 8, array_length(self.vm, address) if address else 0


ENTRY_ARRAYS: dict[str, tuple[Field[int], type[FieldEntry | CallEntry]]] = {
    "field": (ConstantPoolCache.field_entries, FieldEntry),
    "method": (ConstantPoolCache.method_entries, MethodEntry),
    "indy": (ConstantPoolCache.indy_entries, IndyEntry),
}


class ConstantPool(VmRecord, ctype="ConstantPool"):
    length = integer("_length")
    holder_address = integer("_pool_holder")
    cache = nullable(ConstantPoolCache, "_cache")  # None until the bytecodes are rewritten
    operands = integer("_operands")
    bootstrap_entries = address_of("_bsm_entries")  # in place of the operands, in newer VMs
    resolved_klasses = integer("_resolved_klasses")
    tags_array = integer("_tags")
    _reference_map = integer("_reference_map")
    _resolved_references = integer("_resolved_references")

    @cached_property
    def tags(self) -> bytes:
        return metadata_bytes(self.vm, self.tags_array)[: self.length]

    @cached_property
    def file_tags(self) -> bytes:
        """The tags as a class file has them, whether or not their entries are resolved."""
        return self.tags.translate(_FILE_TAGS)

    def slot(self, index: int) -> int:
        """The raw word of an entry."""
        bounded(index, self.length - 1, "a constant pool index")
        return self.vm.target.word(self.address + self.sizeof(self.vm) + 8 * index)

    def slots(self, count: int) -> tuple[int, ...]:
        """The raw words of the first entries, in one read."""
        return self.vm.target.array(self.address + self.sizeof(self.vm), "Q", count)

    def symbol_addresses(self) -> list[int]:
        """The addresses of the Symbols of its Utf8 entries."""
        slots, utf8 = self.slots(len(self.tags)), Tag.UTF8
        return [slot for slot, tag in zip(slots, self.tags, strict=True) if tag == utf8]

    def tag(self, index: int) -> int:
        return self.tags[bounded(index, len(self.tags) - 1, "a constant pool index")]

    def text(self, index: int) -> str:
        """A Utf8 entry."""
        return symbol_text(self.vm, self.slot(index))

    def texts(self, indexes: Iterable[int]) -> dict[int, str]:
        """Many Utf8 entries at once."""
        wanted, first = set(indexes), self.address + self.sizeof(self.vm)
        bounded(max(wanted, default=0), self.length - 1, "a constant pool index")
        rows = self.vm.target.unpack_each(WORD, [first + 8 * index for index in wanted])
        symbols = [row[0] if row else 0 for row in rows]
        found = symbol_texts(self.vm, symbols)
        pairs = zip(wanted, symbols, strict=True)
        return {index: found.get(symbol) or self.text(index) for index, symbol in pairs}

    def index_pair(self, index: int) -> tuple[int, int]:
        """The two indexes of a member, name-and-type, method handle or dynamic entry."""
        slot = self.slot(index)
        return slot & 0xFFFF, slot >> 16 & 0xFFFF

    def class_symbol(self, index: int) -> Symbol:
        if self.tag(index) not in CLASS_TAGS:
            raise Damaged(f"constant pool entry {index} is not a class")
        if self.has(self.vm, ConstantPool.resolved_klasses):
            return Symbol(self.vm, self.slot(self.index_pair(index)[1]))
        slot = self.slot(index)
        if slot & 1:  # marks a name; a resolved entry points to the class
            return Symbol(self.vm, slot - 1)
        return Symbol(self.vm, self.vm.target.word(slot + self.vm.types["Klass"]["_name"].offset))

    def class_name(self, index: int) -> str:
        """The name of the class at an index, with slashes."""
        return self.class_symbol(index).text

    def resolved_class(self, index: int) -> int:
        """The address of the Klass that an entry has resolved to, or 0."""
        if self.tag(index) != Tag.CLASS:
            return 0
        if self.has(self.vm, ConstantPool.resolved_klasses):
            return self.vm.target.word(self.resolved_klasses + 8 + 8 * self.index_pair(index)[0])
        return self.slot(index)

    def name_symbols(self, index: int) -> tuple[int, int]:
        """The addresses of the Symbols of a member's name and signature."""
        name, signature = self.index_pair(self.index_pair(index)[1])
        return self.slot(name), self.slot(signature)

    def member(self, index: int) -> MemberRef:
        """A field, a method or a dynamic call site."""
        holder, name_and_type = self.index_pair(index)
        name, signature = self.index_pair(name_and_type)
        class_name = self.class_name(holder) if self.tag(index) in MEMBER_TAGS else ""
        return MemberRef(class_name, self.text(name), self.text(signature))

    @cached_property
    def bootstrap_methods(self) -> list[tuple[int, ...]]:
        """Each as in a class file: its method handle, the number of its arguments, and those."""
        vm = self.vm
        if self.has(vm, ConstantPool.operands):
            words = metadata_array(vm, self.operands, "H")
            # The array starts with a 32-bit offset for each entry.
            first = words[0] | words[1] << 16 if len(words) > 1 else 0
            starts = [words[at] | words[at + 1] << 16 for at in range(0, len(words[:first]) - 1, 2)]
        else:
            offsets, entries = vm.target.array(self.bootstrap_entries, "Q", 2)
            starts, words = list(metadata_array(vm, offsets, "I")), metadata_array(vm, entries, "H")
        bounded(len(starts), 0xFFFF, "the number of bootstrap methods")
        methods = []
        for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
            if not start + 2 <= end <= len(words) or start + 2 + words[start + 1] > end:
                raise Damaged("the table of bootstrap methods is out of order")
            methods.append(words[start : start + 2 + words[start + 1]])
        return methods

    @cached_property
    def reference_map(self) -> tuple[int, ...]:
        """The index in this pool of each element of the resolved references."""
        if self.has(self.vm, ConstantPool._reference_map):
            return metadata_array(self.vm, self._reference_map, "H")
        return metadata_array(self.vm, self.cache.reference_map, "H") if self.cache else ()

    @property
    def resolved_references_handle(self) -> int:
        """A handle to the array of this pool's strings, method handles and appendixes, or 0."""
        if self.has(self.vm, ConstantPool._resolved_references):
            return self._resolved_references
        return self.cache.resolved_references if self.cache else 0

    @property
    def resolved_references_address(self) -> int:
        """The address of the array of resolved references, or 0."""
        return oop_or_handle(self.vm, "OopHandle", self.resolved_references_handle)
