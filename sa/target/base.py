"""What a live process and a core file have in common."""

import mmap
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from sa.target import elf
from sa.target.arch import Registers
from sa.target.memory import Mapping
from sa.target.module import Module
from sa.target.space import AddressSpace

if TYPE_CHECKING:
    from sa.target.symbols import SymbolTable

# Says whether a file's content is what a mapping was made from.
Proof = Callable[[Mapping, mmap.mmap], bool]


class NativeThread(NamedTuple):
    tid: int  # as the target itself knows it, inside its pid namespace
    registers: Registers | None  # None if the thread could not be stopped
    signal: int = 0  # in a core, the signal that was being delivered
    host_tid: int | None = None  # in a live process, its name in this machine's /proc


class Target(AddressSpace):
    """A process or a core: its memory, mappings, modules and threads."""

    name: str  # for messages: "process 123" or the core's path
    pid: int
    is_live: bool
    truncation = ""  # for a core that was cut short, a clause that says by how much
    # A core takes a data file that it leaves out, such as the CDS archive, only on this proof.
    data_file_proof: Proof | None = None

    @property
    @abstractmethod
    def mappings(self) -> list[Mapping]:
        """In order of address."""

    @property
    @abstractmethod
    def auxv(self) -> bytes:
        """The auxiliary vector, which the kernel gave the program. It is empty if it is lost."""

    @abstractmethod
    def threads(self) -> list[NativeThread]:
        """Every thread with its registers. A live process is paused for this, if it is not yet."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def is_running(self) -> bool:
        """Whether another moment can be had: not in a core, nor in a process that is held."""
        return False

    @property
    def is_paused(self) -> bool:
        """Whether a `paused` block of a live process is open."""
        return False

    @property
    def held_seconds(self) -> float:
        """How long all pauses so far have lasted."""
        return 0.0

    def paused(self, *, patient: bool = False) -> AbstractContextManager[None]:
        """Keep every thread from running inside the block. Blocks may nest.

        If the block ends without an error, no thread ran. Otherwise it raises `PauseBroken`, on
        which `until_steady` begins again: a thread that was left asleep woke, or the thread that
        opened the block used no processor time for most of a second. Notices wait for the end of
        the block, and progress is not shown.

        A `patient` block is a user's, which cannot be run again. It may sleep or wait for input,
        and if the target ran after all, that gives an `Incomplete` notice and no error.
        """
        return nullcontext()

    def check_pause(self) -> None:
        """Raise `PauseBroken` now, if the end of the block would. `read_into` does so itself."""
        return

    def expect_pause(self) -> None:
        """Get ready in the background, so that the first pause can begin at once."""
        return

    def sparing_sleepers(self) -> AbstractContextManager[dict[int, NativeThread]]:
        """The threads that sleep now, by host id. Pauses in the block leave them alone.

        That makes a pause short, but they are free to wake in it. So this is for reading their own
        state beforehand: `threads` has only the others. One that is deleted from the dictionary is
        stopped after all, and one that is found to have run is stopped and deleted.
        """
        return nullcontext({})

    def hold_woken(self) -> bool:
        """In a pause, look again for spared threads that have run. Says whether there were any."""
        return False

    def leaving_absent_pages(self) -> AbstractContextManager[None]:
        """Reads inside the block make no page of a live process resident, unless it is in swap.

        They are slower. `gather` is not covered, so it is for pages that are known to be resident.
        """
        return nullcontext()

    def expect_untouched(self, span: range) -> None:
        """Read a span as zeros if a core has no bytes for it, as for any that was never written.

        It is for memory that the process cannot have kept out of its core in any other way.
        """

    def refresh(self, *, modules: bool = True) -> None:
        """Forget the mappings, which a live process may have changed, and perhaps the libraries."""
        if self.is_live:
            self.__dict__.pop("mappings", None)
            if modules:
                self.__dict__.pop("modules", None)

    def mapping_at(self, address: int) -> Mapping | None:
        mappings = self.mappings
        index = bisect_right(mappings, address, key=lambda mapping: mapping.start) - 1
        return mappings[index] if index >= 0 and address < mappings[index].end else None

    @cached_property
    def modules(self) -> list[Module]:
        """The executable and the shared libraries: each mapped file that has code, and the vDSO."""
        vdso = elf.parse_tags(self.auxv).get(elf.AT_SYSINFO_EHDR)
        loads: list[list[Mapping]] = []
        latest: dict[str, list[Mapping]] = {}
        for mapping in self.mappings:
            if mapping.start == vdso and self.held(vdso, vdso + 1):
                loads.append([mapping._replace(path=elf.VDSO)])
                continue
            parts = latest.get(mapping.path)
            # A file may be mapped a second time, as data.
            if mapping.offset == 0 and not (parts and parts[-1].end == mapping.start):
                if mapping.path and not mapping.path.startswith("["):
                    latest[mapping.path] = [mapping]
                    loads.append(latest[mapping.path])
            elif parts:
                parts.append(mapping)
        return [
            Module(self, parts, self.symbols_of)
            for parts in loads
            if any("x" in p.permissions for p in parts)
        ]

    def module(self, name: str) -> Module | None:
        return next((module for module in self.modules if module.name == name), None)

    def module_at(self, address: int) -> Module | None:
        index = bisect_right(self.modules, address, key=lambda module: module.base) - 1
        return self.modules[index] if index >= 0 and address < self.modules[index].end else None

    def originals(self) -> dict[int, bytes]:
        """By address, what a snapshot has kept of mapped files, as it was before any write."""
        return {}

    def symbols_of(self, module: Module) -> "SymbolTable":
        from sa.target.symbol_files import load_symbols

        return load_symbols(module)
