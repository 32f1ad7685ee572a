"""The file and line of native code, from the DWARF of its library or of that one's debug file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from sa.target.files import ElfFile
from sa.target.module import Module
from sa.target.symbol_files import symbol_files

_MAX_DWARF = 1 << 30  # bytes, unpacked


class SourceLine(NamedTuple):
    file: str  # without its folder
    line: int


class LineTable:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._file: ElfFile | None = next(
            (each for each in symbol_files(module) if each.has_section(".debug_line")), None
        )

    def at(self, pc: int) -> SourceLine | None:
        """For code that was inlined, the line in the inlined function."""
        with suppress(Exception):  # pyelftools meets bad input with errors of any type
            if self._file and self._dwarf:
                address = pc - self._module.base + self._file.start
                lines = (self._line_in(unit, address) for unit in self._units(address))
                return next(filter(None, lines), None)
        return None

    @cached_property
    def _dwarf(self) -> Any:
        from elftools.elf.elffile import ELFFile  # most machines have no DWARF

        file: Any = self._file and ELFFile(self._file.content)  # type: ignore[arg-type,unused-ignore]
        if sum(each.data_size for each in file.iter_sections()) > _MAX_DWARF:
            return None
        return file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    @cached_property
    def _index(self) -> Any:
        return self._dwarf.get_aranges()

    def _units(self, address: int) -> Iterator[Any]:
        """The compilation units that may hold it. Clang writes no index of them."""
        if self._index and (offset := self._index.cu_offset_at_addr(address)) is not None:
            yield self._dwarf.get_CU_at(offset)
            return
        indexed = {each.info_offset for each in self._index.entries} if self._index else set()
        for unit in self._dwarf.iter_CUs():
            if unit.cu_offset not in indexed and _may_hold(unit.get_top_DIE().attributes, address):
                yield unit

    def _line_in(self, unit: Any, address: int) -> SourceLine | None:
        if not (program := self._dwarf.line_program_for_CU(unit)):
            return None
        states = (entry.state for entry in program.get_entries() if entry.state)
        for state, following in pairwise(states):
            if not state.end_sequence and state.address <= address < following.address:
                name = program["file_entry"][state.file - (program["version"] < 5)].name
                file = os.path.basename(name.decode(errors="replace"))
                return SourceLine(file, state.line) if state.line else None
        return None


def _may_hold(attributes: dict[str, Any], address: int) -> bool:
    low, high = attributes.get("DW_AT_low_pc"), attributes.get("DW_AT_high_pc")
    if not (low and high):
        return "DW_AT_ranges" in attributes
    end = high.value + (0 if high.form.startswith("DW_FORM_addr") else low.value)
    return bool(low.value <= address < end)
