"""Code blobs and nmethods. Their sections have moved several times; here each has one name."""

import struct
from collections.abc import Callable

from sa.errors import bounded
from sa.hotspot.layouts.encodings import nmethod_states
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.method import Method
from sa.types import Field, Image, address_of, c_string, integer, nullable, per_vm
from sa.types.cached import cached_property

NMETHOD_NAMES = ("nmethod", "native nmethod")
NORMAL_ENTRY = -1  # the entry bci of a compilation that is not OSR
_MAX_SECTION = 64 << 20
_USUAL_METADATA = struct.Struct("<12Q")


class CodeBlob(VmRecord, ctype="CodeBlob"):
    name = c_string("_name")
    size = integer("_size")
    header_size = integer("_header_size")
    frame_words = integer("_frame_size")
    frame_complete_offset = integer("_frame_complete_offset")
    oop_maps = integer("_oop_maps")
    _code_begin = integer("_code_begin")
    _code_offset = integer("_code_offset")
    _code_end = integer("_code_end")
    _content_begin = integer("_content_begin")
    _content_offset = integer("_content_offset")
    _data_offset = integer("_data_offset")

    @property
    def content_begin(self) -> int:
        """Where the constants start. The instructions follow them."""
        return self._place(CodeBlob._content_begin, CodeBlob._content_offset, self.address)

    @cached_property
    def code_begin(self) -> int:
        return self._place(CodeBlob._code_begin, CodeBlob._code_offset, self.address)

    @cached_property
    def code_end(self) -> int:
        return self._place(CodeBlob._code_end, CodeBlob._data_offset, self.address)

    @cached_property
    def code_size(self) -> int:
        """The instructions and their stubs."""
        limit = min(self.size, _MAX_SECTION)
        return bounded(self.code_end - self.code_begin, limit, "the size of a blob's code")

    @classmethod
    def code_sizes(cls, vm: HotSpot, addresses: list[int]) -> list[int | None]:
        """The `code_size` of many blobs at once; None where it is unreadable or impossible."""
        is_absolute = cls.has(vm, cls._code_begin)
        bounds = (
            (cls._code_begin, cls._code_end)
            if is_absolute
            else (cls._code_offset, cls._data_offset)
        )
        rows = (row or (0, 0, -1) for row in cls.rows(vm, addresses, *bounds, cls.size))
        return [end - begin if 0 <= end - begin <= size else None for begin, end, size in rows]

    def read_section(self, section: range) -> bytes:
        limit = min(self._largest_part, _MAX_SECTION)
        size = bounded(section.stop - section.start, limit, "the size of a blob's section")
        return self.vm.target.read(section.start, size) if size else b""

    @property
    def _largest_part(self) -> int:
        return self.size

    def _place(self, absolute: Field[int], relative: Field[int], base: int) -> int:
        """An address that some VMs store whole and others as an offset."""
        return self.raw(absolute) if self.has(self.vm, absolute) else base + self.raw(relative)


class NMethod(CodeBlob, ctype="nmethod"):
    method = nullable(Method, "_method")  # None once its class is unloaded
    compile_id = integer("_compile_id")
    tier = integer("_comp_level")
    entry_bci = integer("_entry_bci")
    osr_entry = integer("_osr_entry_point")
    orig_pc_offset = integer("_orig_pc_offset")
    _state = integer("_state", code="b")
    _entry_point = integer("_entry_point")
    _entry_offset = integer("_entry_offset")
    _verified_entry_point = integer("_verified_entry_point")
    _verified_entry_offset = integer("_verified_entry_offset")
    _stub_offset = integer("_stub_offset")
    _skipped_size_address = address_of("_skipped_instructions_size")
    _exception_offset = integer("_exception_offset")
    _deopt_begin = integer("_deopt_handler_begin")
    _deopt_offset = integer(
        "_deopt_handler_entry_offset", "_deopt_handler_offset", "_deoptimize_offset"
    )
    _deopt_mh_begin = integer("_deopt_mh_handler_begin")
    _deopt_mh_offset = integer("_deopt_mh_handler_offset", "_deoptimize_mh_offset")
    _oops_offset = integer("_oops_offset")
    _metadata_offset = integer("_metadata_offset")
    _scopes_data_begin = integer("_scopes_data_begin")
    _scopes_data_offset = integer("_scopes_data_offset")
    _scopes_pcs_offset = integer("_scopes_pcs_offset")
    _dependencies_offset = integer("_dependencies_offset")
    _handler_table_offset = integer("_handler_table_offset")
    _nul_chk_table_offset = integer("_nul_chk_table_offset")
    _immutable_data = integer("_immutable_data")
    _immutable_data_size = integer("_immutable_data_size")
    _mutable_data = integer("_mutable_data")
    _mutable_data_size = integer("_mutable_data_size")
    _relocation_size = integer("_relocation_size")

    @cached_property
    def state(self) -> str:
        """One of "not_installed", "in_use", "not_entrant" (running calls finish) or "dead"."""
        if (state := self.raw(NMethod._state)) < 0:
            return "not_installed"
        if self._is_purged:
            return "dead"
        states = _states(self.vm)
        return states[bounded(state, len(states) - 1, "an nmethod's state")]

    @property
    def is_osr(self) -> bool:
        return self.entry_bci != NORMAL_ENTRY

    @property
    def entry(self) -> int:
        """Where a virtual call enters, to have its receiver checked."""
        return self._place(NMethod._entry_point, NMethod._entry_offset, self.code_begin)

    @property
    def verified_entry(self) -> int:
        absolute, relative = NMethod._verified_entry_point, NMethod._verified_entry_offset
        return self._place(absolute, relative, self.code_begin)

    @property
    def stub_begin(self) -> int:
        """Where the method's own instructions end."""
        return self.address + self._stub_offset

    @property
    def instructions_size(self) -> int:
        """The size of its code without the stubs.

        Older VMs give the wrapper of a native method no place for them.
        """
        size, whole = self.stub_begin - self.code_begin, self.code_size
        return size if 0 < size <= whole else whole

    @property
    def size_for_inlining(self) -> int:
        """What C2 compares with InlineSmallCode. Newer VMs leave out barriers and padding."""
        skipped = 0
        if self.has(self.vm, NMethod._skipped_size_address):  # an early snapshot may lack it
            skipped = int.from_bytes(self.vm.target.peek(self._skipped_size_address, 4), "little")
        return self.stub_begin - self.verified_entry - skipped

    @property
    def exception_handler(self) -> int:
        return self.address + self._exception_offset

    @property
    def deopt_handlers(self) -> list[int]:
        """The return addresses that mark a frame as deoptimized."""
        handlers = [self._place(NMethod._deopt_begin, NMethod._deopt_offset, self.address)]
        absolute, relative = NMethod._deopt_mh_begin, NMethod._deopt_mh_offset
        if self.has(self.vm, absolute) or self.has(self.vm, relative):  # for method handle calls
            handlers.append(self._place(absolute, relative, self.address))
        return handlers

    @property
    def _is_purged(self) -> bool:
        """The collector frees the debug information first, and leaves its pointer at the end."""
        return (
            _is_split(self.vm)
            and self._scopes_data_offset > 0
            and self._immutable_data == self.address + self.size
        )

    @classmethod
    def unchanged(cls, vm: HotSpot, nmethods: list["NMethod"]) -> list[bool]:
        """Whether each is still the same compilation and has its debug information."""
        fields = [each for each in (cls.compile_id, cls._immutable_data) if cls.has(vm, each)]
        rows = cls.rows(vm, [each.address for each in nmethods], *fields)
        return [row == tuple(map(n.raw, fields)) for n, row in zip(nmethods, rows, strict=True)]

    @cached_property
    def _largest_part(self) -> int:
        return max([self.raw(NMethod.size), *map(self.raw, _outside_sizes(self.vm))])

    @property
    def oops_section(self) -> range:
        if not _is_split(self.vm):
            return range(self.address + self._oops_offset, self.address + self._metadata_offset)
        inline_metadata = self.has(self.vm, NMethod._metadata_offset)
        end = self.metadata_section.start if inline_metadata else self.address + self.size
        return range(self.address + self._data_offset, end)

    @property
    def metadata_section(self) -> range:
        fields, place = _metadata_place(self.vm)
        return place(self.address, *map(self.raw, fields))

    @cached_property
    def scopes_section(self) -> range:
        if _is_split(self.vm):
            base = self._immutable_data
            return range(base + self._scopes_data_offset, base + self._immutable_data_size)
        start = self._place(NMethod._scopes_data_begin, NMethod._scopes_data_offset, self.address)
        return range(start, self.address + self._scopes_pcs_offset)

    @cached_property
    def pcs_section(self) -> range:
        if _is_split(self.vm):
            base = self._immutable_data
            return range(base + self._scopes_pcs_offset, base + self._scopes_data_offset)
        base = self.address
        return range(base + self._scopes_pcs_offset, base + self._dependencies_offset)

    @property
    def dependencies_section(self) -> range:
        if _is_split(self.vm):
            return range(self._immutable_data, self._immutable_data + self._nul_chk_table_offset)
        base = self.address
        return range(base + self._dependencies_offset, base + self._handler_table_offset)

    @property
    def handler_section(self) -> range:
        """The table of exception handlers, by the return address of each call."""
        if _is_split(self.vm):
            base = self._immutable_data
            return range(base + self._handler_table_offset, base + self._scopes_pcs_offset)
        base = self.address
        return range(base + self._handler_table_offset, base + self._nul_chk_table_offset)

    @cached_property
    def metadata(self) -> tuple[int, ...]:
        """The methods, classes and profiles that the code and its scopes name. Index 1 is first."""
        return self._words(self.metadata_section)

    @classmethod
    def read_metadata(cls, vm: HotSpot, nmethods: list["NMethod"]) -> None:
        """Reads in one go the `metadata` of those that have little, as most do."""
        fields, place = _metadata_place(vm)
        rows = cls.rows(vm, [each.address for each in nmethods], *fields)
        sound = [each for each, row in zip(nmethods, rows, strict=True) if row]
        sections = [
            place(it.address, *row) for it, row in zip(sound, filter(None, rows), strict=True)
        ]
        found = vm.target.peek_each(_USUAL_METADATA, [each.start for each in sections])
        for nmethod, section, words in zip(sound, sections, found, strict=True):
            if words and 0 <= (size := section.stop - section.start) <= _USUAL_METADATA.size:
                nmethod.metadata = words[: size // 8]

    @property
    def oops(self) -> tuple[int, ...]:
        """The references to Java objects that the code and its scopes hold, as they are stored."""
        return self._words(self.oops_section)

    def _words(self, section: range) -> tuple[int, ...]:
        data = self.read_section(section)
        return tuple(memoryview(data[: len(data) & ~7]).cast("Q"))


@per_vm
def _metadata_place(vm: Image) -> tuple[tuple[Field[int], ...], Callable[..., range]]:
    """The fields that locate an nmethod's metadata, and a function from them to its range.

    The function takes the nmethod's address and the fields' values.
    """
    if NMethod.has(vm, NMethod._mutable_data):
        fields = NMethod._mutable_data, NMethod._relocation_size, NMethod._mutable_data_size
        return fields, lambda _, base, start, end: range(base + start, base + end)
    if NMethod.has(vm, NMethod._immutable_data):
        fields = NMethod._data_offset, NMethod._metadata_offset, NMethod.size
        return fields, lambda at, data, start, end: range(at + data + start, at + end)
    if NMethod.has(vm, NMethod._scopes_data_begin):
        pair = NMethod._metadata_offset, NMethod._scopes_data_begin
        return pair, lambda at, start, end: range(at + start, end)
    pair = NMethod._metadata_offset, NMethod._scopes_data_offset
    return pair, lambda at, start, end: range(at + start, at + end)


@per_vm
def _outside_sizes(vm: Image) -> list[Field[int]]:
    """The sizes of the parts that lie outside the code cache."""
    sizes = NMethod._immutable_data_size, NMethod._mutable_data_size
    return [size for size in sizes if NMethod.has(vm, size)]


@per_vm
def _is_split(vm: Image) -> bool:
    """Whether the debug information lies outside the code cache."""
    return NMethod.has(vm, NMethod._immutable_data)


_states = per_vm(nmethod_states)
