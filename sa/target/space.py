"""Memory that was mapped from files, and where those files may be found."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sa.target.arch import Arch
from sa.target.memory import Mapping, Memory, Span


class FileHints(NamedTuple):
    """Where the user says that the target's files are."""

    jdk: Path | None = None
    sysroot: Path | None = None


class AddressSpace(Memory):
    """All that a module needs to know of its target."""

    arch: Arch
    hints: FileHints
    root = ""  # the folder in which a live process finds "/"

    @abstractmethod
    def held(self, start: int, end: int) -> list[Span]:
        """The parts of a range that the target itself has, without the help of files."""

    def places(self, mapping: Mapping) -> Iterator[str]:
        """Where the file of a mapping may be now, best first."""
        path = mapping.path.removesuffix(" (deleted)")
        if self.hints.sysroot:
            yield f"{self.hints.sysroot}/{path.lstrip('/')}"
        if self.hints.jdk:
            parts = path.split("/")
            for folder in (self.hints.jdk, self.hints.jdk / "jre"):
                yield from (os.path.join(folder, *parts[-n:]) for n in range(1, 7))
        if self.root:
            yield self.root + path
        yield path
