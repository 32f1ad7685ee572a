"""What a live process and a core file have in common."""

import os
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sa.target.arch import Arch, Registers
from sa.target.memory import Mapping, Memory
from sa.target.module import Module


class NativeThread(NamedTuple):
    tid: int  # as the target itself knows it, inside its pid namespace
    registers: Registers | None  # None if the thread could not be stopped
    signal: int = 0  # in a core, the signal that was being delivered
    host_tid: int | None = None  # in a live process, its name in this machine's /proc


class FileHints(NamedTuple):
    """Where the user says that the target's files are."""

    jdk: Path | None = None
    sysroot: Path | None = None


class Target(Memory):
    name: str  # for messages: "process 123" or the core's path
    pid: int
    arch: Arch
    is_live: bool
    hints: FileHints

    @property
    @abstractmethod
    def mappings(self) -> list[Mapping]:
        """In order of address."""

    @abstractmethod
    def threads(self) -> list[NativeThread]:
        """Every thread with its registers. A live process is paused for this, if it is not yet."""

    @abstractmethod
    def close(self) -> None: ...

    def paused(self) -> AbstractContextManager[None]:
        """Hold every thread still inside the block. Blocks may nest."""
        return nullcontext()

    def mapping_at(self, address: int) -> Mapping | None:
        mappings = self.mappings
        index = bisect_right(mappings, address, key=lambda mapping: mapping.start) - 1
        return mappings[index] if index >= 0 and address < mappings[index].end else None

    @cached_property
    def modules(self) -> list[Module]:
        """The executable and the shared libraries: each mapped file that has code."""
        by_path: dict[str, list[Mapping]] = {}
        for mapping in self.mappings:
            if mapping.path.startswith("/"):
                by_path.setdefault(mapping.path, []).append(mapping)
        return [
            Module(self, parts, list(self._places(path)))
            for path, parts in by_path.items()
            if parts[0].offset == 0 and any("x" in part.permissions for part in parts)
        ]

    def module(self, name: str) -> Module | None:
        return next((module for module in self.modules if module.name == name), None)

    def module_at(self, address: int) -> Module | None:
        return next((each for each in self.modules if each.base <= address < each.end), None)

    def _places(self, path: str) -> Iterator[str]:
        """Where the file that was mapped from `path` may be now, best first."""
        if self.hints.sysroot:
            yield f"{self.hints.sysroot}{path}"
        if self.hints.jdk:
            parts = path.split("/")
            yield from (os.path.join(self.hints.jdk, *parts[-n:]) for n in range(2, 6))
        if self.is_live:
            yield f"/proc/{self.pid}/root{path}"
        yield path
