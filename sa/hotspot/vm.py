"""A HotSpot VM at its lowest level: its types, flags and version."""

import re
from functools import cached_property

from sa.hotspot.flags import Flags
from sa.hotspot.layouts.derived import add_derived_fields
from sa.hotspot.layouts.expected import expect_entries
from sa.hotspot.layouts.method_data import add_method_data_fields
from sa.hotspot.tables import load_types, not_created, still_starting
from sa.target.base import Target
from sa.target.module import Module
from sa.types import Image, Record


class HotSpot(Image):
    def __init__(self, target: Target, libjvm: Module) -> None:
        super().__init__(target, load_types(target, libjvm))
        self.libjvm = libjvm
        add_derived_fields(self.types)
        add_method_data_fields(self)
        expect_entries(self)
        if not self.well_known_class("Thread"):
            raise still_starting(target) if self._was_created() else not_created(target)

    def _was_created(self) -> bool:
        """Whether it has taken its options, which is about the first thing that a new VM does."""
        signs = ("Arguments::_num_jvm_args", "Arguments::_java_command", "Universe::_collectedHeap")
        return any(map(self.static, signs))

    @cached_property
    def flags(self) -> Flags:
        """The -XX flags: `vm.flags["TieredCompilation"]`, or `.get(name)` if it may not exist."""
        return Flags(self)

    @cached_property
    def version(self) -> str:
        """The Java version, such as "21.0.10+7" or "1.8.0_472-b08"."""
        release = self.static_text("Abstract_VM_Version::_s_vm_release") or ""
        build = self.static_text("Abstract_VM_Version::_s_internal_vm_info_string") or ""
        # JDK 8 numbers its VM apart from its Java version, which only the long text holds.
        java = re.search(r"\((1\.\d\.[^()]*)\), built", build)
        return java[1] if java else release

    def static_text(self, name: str) -> str | None:
        address = self.static(name)
        return self.target.c_string(address) if address else None

    def well_known_class(self, name: str) -> int:
        """The Klass address of Object, Class, String, System, Thread or ClassLoader."""
        return self.target.word(self.well_known_class_slot(name))

    def well_known_class_slot(self, name: str) -> int:
        return self.static_address(
            f"vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]",
            f"SystemDictionary::_well_known_klasses[SystemDictionary::{name}_klass_knum]",
        )


class VmRecord(Record):
    """A record of a HotSpot VM."""

    vm: HotSpot
