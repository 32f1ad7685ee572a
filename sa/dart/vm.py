"""The facade that `attach()` and `open_core()` return for a Dart VM."""

from __future__ import annotations

import signal
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, final

from sa.dart import groups, layout
from sa.dart.binary import Binary, NotUnderstood
from sa.dart.functions import DartFunction
from sa.dart.heap import Heap
from sa.dart.search import read_matching
from sa.dart.snapshots import is_mapped_snapshot
from sa.errors import BadTarget, Damaged, NoMatch, bounded
from sa.target.base import Target
from sa.target.core import WHY_TRUNCATED
from sa.target.module import Module
from sa.types import Image

if TYPE_CHECKING:
    from sa.dart.listing import DartListing
    from sa.dart.profiles import DartDeoptHistory, DartProfile

_KNOWN_CLASSES = ("Class", "Function", "Code", "ICData", "PcDescriptors")
_DEBUGGER_STOPS = (0, signal.SIGSTOP, signal.SIGTRAP, signal.SIGINT)


class DartCrash(NamedTuple):
    """The signal that ended a Dart VM."""

    signal: str
    tid: int
    thread: None = None  # a JVM's crash has these two, which Dart cannot tell
    compiling: None = None


class DartInfo(NamedTuple):
    """What a Dart VM is."""

    version: str
    arguments: list[str]
    main: str | None
    crash: DartCrash | None
    isolate_groups: list[groups.IsolateGroup]
    vm: Literal["Dart"] = "Dart"
    gc: Literal["generational"] = "generational"  # it has only the one collector


@final
class DartVm(Image):
    """A Dart VM in JIT mode, live or in a core. Close it, or use it in a `with` block.

    Queries cover every isolate group. They let the VM run on, and pause it only if its collector
    keeps moving what they read.
    """

    def __init__(self, target: Target, module: Module) -> None:
        self._binary = Binary(target, module)
        super().__init__(target, layout.load_types(self._binary))
        self._kinds = layout.function_kinds(self._binary)
        self._check_types()
        target.data_file_proof = partial(is_mapped_snapshot, self)

    def __repr__(self) -> str:
        return f"<DartVm {self.version}, {self.target.name}>"

    def paused(self) -> AbstractContextManager[None]:
        """Hold a live VM still between collections, so that several queries see one state."""
        return groups.between_collections(self, patient=True)

    @cached_property
    def version(self) -> str:
        """Such as "3.12.1"."""
        return self.target.c_string(self.static("Version::str_")).partition(" ")[0]

    @property
    def arguments(self) -> list[str]:
        """The VM's options, as `Platform.executableArguments` gives them."""
        argv = self.static("Platform::argv_")
        script = bounded(self.static("Platform::script_index_"), 1 << 16, "the number of options")
        pointers = self.target.array(argv, "Q", script)[1:] if argv else ()
        return [self.target.c_string(pointer) for pointer in pointers]

    @property
    def main(self) -> str | None:
        """The script of the program's first isolate group."""
        return next((group.name for group in self.isolate_groups() if not group.is_system), None)

    def isolate_groups(self) -> list[groups.IsolateGroup]:
        return groups.isolate_groups(self)

    def info(self) -> DartInfo:
        """What this VM is and, in a core, how it died."""
        return DartInfo(
            self.version, self.arguments, self.main, self.crash(), self.isolate_groups()
        )

    def crash(self) -> DartCrash | None:
        """The signal that made this core, or None if the VM did not die."""
        for thread in [] if self.target.is_live else self.target.threads()[:1]:
            if thread.signal not in _DEBUGGER_STOPS and thread.signal in set(signal.Signals):
                return DartCrash(signal.Signals(thread.signal).name, thread.tid)
        return None

    def methods(self, pattern: str | None = None) -> list[DartFunction]:
        """The matching functions with their counters, hottest first.

        for function in vm.methods("package:shapes/*"):
            print(function, function.usage, function.deoptimizations, function.is_optimized)
        """
        return read_matching(self, self._kinds, pattern, lambda _, table: table.functions)

    def profiles(self, pattern: str | None = None) -> list[DartProfile]:
        """The edge counters and call sites of the matching functions that have run.

        for profile in vm.profiles("Circle.area"):
            print(profile.edges, [site.receivers for site in profile.sites])
        """
        from sa.dart.profiles import read_profiles

        return read_matching(self, self._kinds, pattern, read_profiles)

    def deopts(self, pattern: str | None = None) -> list[DartDeoptHistory]:
        """The matching functions that were deoptimized, with the reasons that the VM keeps.

        for history in vm.deopts():
            print(history.function, history.function.deoptimizations, history.traps)
        """
        from sa.dart.profiles import read_deopts

        kept = [reason for reason, is_kept in self.deopt_reasons.items() if is_kept]
        found = read_matching(self, self._kinds, pattern, lambda h, f: read_deopts(h, f, kept))
        found.sort(key=lambda each: (each.function.group.is_system, -each.function.deoptimizations))
        return found

    @cached_property
    def deopt_reasons(self) -> dict[str, bool]:
        """Every reason for a deoptimization, and whether the VM keeps a record of it."""
        last = self.types.constant("ICData::kLastRecordedDeoptReason")
        reasons = layout.deopt_reasons(self._binary)
        return {reason: number <= last for number, reason in enumerate(reasons)}

    def disassemble(self, pattern: str) -> list[DartListing]:
        """The code of the matching functions, with the value of each edge counter in it.

        for listing in vm.disassemble("Circle.area"):
            print([each.counter for each in listing.instructions if each.counter])
        """
        from sa.dart.listing import listing_of, read_machine_code

        codes = read_matching(self, self._kinds, pattern, read_machine_code)
        if not codes:
            remedy = "Dart compiles a function when it is first called."
            raise NoMatch(f"no function that matches '{pattern.strip()}' has code", remedy)
        return [listing_of(self, code) for code in codes]

    def _check_types(self) -> None:
        """The VM's own classes never move, and must read back with their ids and names."""
        own = groups.all_groups(self)[:1]
        if not own or not own[0].class_table:
            raise layout.not_running(self.target)
        expected = {self.types.constant(f"k{name}Cid"): name for name in _KNOWN_CLASSES}
        try:
            is_right = Heap(self, own[0]).class_names(expected) == expected
        except Damaged:
            is_right = False
        if not is_right and self.target.truncation:
            raise BadTarget(f"{self.target.truncation}, with the VM's classes", WHY_TRUNCATED)
        if not is_right:
            raise NotUnderstood(self._binary.module, "its classes are not where its code says")
