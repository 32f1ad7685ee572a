"""The profiles that an AOT cache brings from its training run.

The VM installs such a MethodData where it lies in the mapped cache, and goes on counting in it.
The mapping is private, so the file still has it as the training run left it.
"""

import mmap
from contextlib import suppress
from typing import Any

from sa.errors import Damaged
from sa.hotspot.layouts.cds import is_mapped_archive
from sa.hotspot.vm import HotSpot
from sa.oops.loaders import loaded_classes
from sa.oops.method import Method
from sa.oops.method_data import MethodData
from sa.target.memory import Mapping
from sa.types import Field, per_vm


class TrainingRun:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._files: dict[Mapping, mmap.mmap | None] = {}
        self._kept: dict[int, bytes] = {}
        self.span = range(0)  # a MethodData in it comes from the training run
        if vm.flags.get("AOTReplayTraining"):
            base, top = (
                vm.static(
                    f"MetaspaceObj::_aot_metaspace_{end}", f"MetaspaceObj::_shared_metaspace_{end}"
                )
                for end in ("base", "top")
            )
            self.span = range(base, top)
            self._kept = vm.target.originals()

    def as_left(self, address: int, size: int) -> bytes | None:
        """What this run started with at an address; None if the cache's file is not at hand."""
        if len(kept := self._kept.get(address, b"")) >= size:
            return kept[:size]
        mapping = self._vm.target.mapping_at(address)
        if mapping is None:
            return None
        if mapping not in self._files:
            self._files[mapping] = self._find_file(mapping)
        if (file := self._files[mapping]) is None:
            return None
        start = mapping.offset + address - mapping.start
        return file[start : start + size] if start + size <= len(file) else None

    def counters(self, profile: int, *fields: Field[Any]) -> list[int] | None:
        """Some 32-bit counters of a MethodData, as the training run left them."""
        if (data := self.as_left(profile, MethodData.sizeof(self._vm))) is None:
            return None
        offsets = (MethodData.offset_of(self._vm, field) for field in fields)
        return [int.from_bytes(data[at : at + 4], "little") for at in offsets]

    def profiles_as_left(self, vm: HotSpot) -> dict[int, bytes]:
        """The training run's bytes of each profile that is installed in `vm`, by address.

        `vm` is this VM or a copy of it.
        """
        methods: list[int] = []
        for klass in loaded_classes(vm) if self.span else ():
            with suppress(Damaged):
                methods += klass.method_addresses
        rows = filter(None, Method.rows(vm, methods, Method.data))
        profiles = [address for (address,) in rows if address in self.span]
        sizes = MethodData.rows(vm, profiles, MethodData.size)
        found = (
            (at, row and self.as_left(at, *row)) for at, row in zip(profiles, sizes, strict=True)
        )
        return {address: data for address, data in found if data}

    def _find_file(self, mapping: Mapping) -> mmap.mmap | None:
        from sa.target.files import existing_files

        for file in existing_files(self._vm.target.places(mapping)) if mapping.path else ():
            with suppress(Damaged):
                if file.inode == mapping.inode or is_mapped_archive(
                    self._vm, self._vm.libjvm, mapping, file.content
                ):
                    return file.content
        return None


training_run = per_vm(TrainingRun)
