"""Memory that a core leaves out: taken from the file behind it, or else explained."""

import mmap
from contextlib import suppress

from sa.errors import Damaged, Unreadable, notice
from sa.target import elf
from sa.target.base import Target
from sa.target.files import existing_files
from sa.target.memory import Mapping

_FIND_THE_FILE = (
    "Name the JDK that it ran on with --jdk, or a copy of its machine's files with --sysroot;"
    " with 0x3f in /proc/PID/coredump_filter a core needs neither."
)


class OmittedFiles:
    """The mapped files of one core."""

    def __init__(self, core: Target) -> None:
        self._core = core
        self._data_files: dict[Mapping, mmap.mmap | None] = {}
        self._missing: dict[str, str] = {}

    def read(self, address: int, size: int, is_unchanged: bool) -> bytes:
        """At most `size` bytes, and none if no file has them."""
        core, data = self._core, b""
        mapping = core.mapping_at(address)
        if mapping and mapping.path:
            size = min(size, mapping.end - address)
            module = core.module_at(address)
            if module and module.image:
                in_file = address - module.base + module.image.start
                load = module.image.load_at(in_file)
                if load and (is_unchanged or not load.flags & elf.PF_W):
                    data = module.image.read(in_file, size)
            elif is_unchanged:
                if not module and (file := self._data_file(mapping)):
                    offset = mapping.offset + address - mapping.start
                    data = file[offset : offset + size]
                else:
                    raise Unreadable(address, size, self._explain(mapping), _FIND_THE_FILE)
        return data

    def _data_file(self, mapping: Mapping) -> mmap.mmap | None:
        if mapping not in self._data_files and (proves := self._core.data_file_proof):
            self._data_files[mapping] = None  # the proof reads memory too
            for file in existing_files(self._core.places(mapping)):
                with suppress(Damaged):
                    if proves(mapping, file.content):
                        self._data_files[mapping] = file.content
                        break
        return self._data_files.get(mapping)

    def _explain(self, mapping: Mapping) -> str:
        """A walk may pass over the error, so the first one for each file is a notice as well."""
        if mapping.path not in self._missing:
            other = next(existing_files(self._core.places(mapping)), None)
            found = f"{other.path} is a different build" if other else "that file was not found"
            why = f"the core leaves out part of {mapping.path}, and {found}"
            self._missing[mapping.path] = why
            notice(f"{why}. {_FIND_THE_FILE}")
        return self._missing[mapping.path]
