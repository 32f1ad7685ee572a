"""Finding the core in what a customer sends: compressed, in an archive, or in an apport report.

Each wrapping is taken off as a stream, so a pipe does as well as a file, and only the core itself
is written out. The first bytes tell what something is, never its name.
"""

import binascii
import io
import mmap
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import BinaryIO

from sa.errors import BadTarget, incomplete
from sa.progress import report_progress
from sa.target import elf
from sa.target.compression import format_of
from sa.target.scratch import PIECE, scratch_file

Pieces = Iterator[bytes]
Names = tuple[str, ...]  # of the file, and of the members that lead from it to something
Errors = tuple[type[Exception], ...]

_HEAD = 4096
_SMALL_PIECE = 1 << 16  # the last piece of an archive that is cut short is lost
_MAX_DEPTH = 8
_MAX_MEMBERS = 200_000
_JOB = "Unpacking the core"
_TAR_MAGIC_AT = 257
_JAVA_ARCHIVES = (".jar", ".war", ".ear", "/src.zip", "/ct.sym")
_OTHER_FILES = (
    (
        rb"(?s).*^# (A fatal error has been detected by|There is insufficient memory for) the Java",
        "an hs_err file",
        "It is text, to be read as it is. Give the core of that crash, which its first lines name.",
    ),
    (
        rb"JAVA PROFILE 1\.0",
        "an HPROF heap dump",
        "Open it in Eclipse MAT or VisualVM. `sa leaks` and `sa histo` take a process or a core.",
    ),
    (
        rb"FLR\0",
        "a JFR recording",
        "Open it with `jfr print` or JDK Mission Control. `sa record` profiles a process.",
    ),
)


def unpacked(file: BinaryIO, name: str, remedy: str) -> mmap.mmap:
    """The one core in a file or pipe. `BadTarget` says what else is there, or gives `remedy`."""
    search = _Search(name)
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    search.look_into(_with_progress(file, name, size), (name,), 0, file if size else None)
    report_progress(_JOB, 1, 1)
    return search.result(remedy)


class _Search:
    def __init__(self, name: str) -> None:
        self._name = name
        self._content: mmap.mmap | None = None
        self._cores: list[Names] = []
        self._damage: list[tuple[Names, str]] = []
        self._refusals: list[BadTarget] = []  # for what is known to be no core
        self._members = 0
        self._is_archive = False

    def result(self, remedy: str) -> mmap.mmap:
        if len(self._cores) > 1:
            raise _several(self._cores)
        if self._content is None:
            raise self._why_none(remedy)
        for names, error in self._damage:
            if names == self._cores[0][: len(names)]:
                incomplete(
                    f"{_label(names)} is damaged ({error}), so what was unpacked may be wrong"
                )
        return self._content

    def look_into(
        self, pieces: Pieces, names: Names, depth: int, file: BinaryIO | None = None
    ) -> None:
        """`file` has the same bytes, if they lie in one already."""
        head = b""
        while len(head) < _HEAD and (piece := next(pieces, b"")):
            head += piece
        whole = chain((head[at : at + PIECE] for at in range(0, len(head), PIECE)), pieces)
        before = len(self._cores)
        if not (head or depth):
            raise BadTarget(f"nothing was written to {self._name}", "Check the command before it.")
        if head.startswith(elf.MAGIC):
            # Of a lone ELF file, its reader says best what is wrong.
            if len(names) == 1 or head[16:18] == elf.ET_CORE.to_bytes(2, "little"):
                self._keep(whole, names)
        elif depth == _MAX_DEPTH:
            cause = f"{_label(names)} is packed more than the limit of {_MAX_DEPTH} times over"
            self._refusals.append(BadTarget(cause, "Unpack it yourself."))
        elif head.startswith(b"ustar", _TAR_MAGIC_AT):
            self._tar(whole, names, depth + 1)
        elif kind := format_of(head):
            stream = kind.open(_reader(whole), "rb")
            content = self._guarded(partial(stream.file.read1, PIECE), stream.errors, names)
            self.look_into(content, names, depth + 1)
        elif head.startswith(b"PK\x03\x04") and not names[-1].endswith(_JAVA_ARCHIVES):
            with ExitStack() as opened:  # a zip has its table at the end
                file = file or opened.enter_context(scratch_file(whole, self._name))
                self._zip(file, names, depth + 1)
            return
        elif head.startswith(b"ProblemType: "):
            self._apport(whole, names, depth + 1)
        else:
            self._recognise(head[:_HEAD], names)
        if len(self._cores) > before:
            for _ in whole:  # up to the checksum
                pass

    def _keep(self, pieces: Pieces, names: Names) -> None:
        self._cores.append(names)
        if len(self._cores) == 1:
            with scratch_file(pieces, self._name) as file:
                self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _tar(self, pieces: Pieces, names: Names, depth: int) -> None:
        import tarfile

        self._is_archive = True
        try:
            with tarfile.open(fileobj=_reader(pieces), mode="r|", bufsize=_SMALL_PIECE) as archive:
                for member in archive:
                    inner = self._member(names, member.name)
                    if member.isfile() and (file := archive.extractfile(member)):
                        read = partial(file.read, _SMALL_PIECE)
                        self.look_into(
                            self._guarded(read, (tarfile.TarError,), inner), inner, depth
                        )
        except tarfile.TarError as error:
            if not self._cores:  # else a core that is cut short says so itself
                self._damage.append((names, str(error)))

    def _zip(self, file: BinaryIO, names: Names, depth: int) -> None:
        import lzma
        import zipfile
        import zlib

        self._is_archive = True
        errors = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, ValueError)
        try:
            archive = zipfile.ZipFile(file)
        except (*errors, NotImplementedError) as error:
            self._damage.append((names, f"its table of contents is lost ({error})"))
            return
        members = archive.infolist()
        total = sum(member.file_size for member in members)
        done = 0
        for member in members:
            inner = self._member(names, member.filename)
            try:
                opened = archive.open(member)
            except RuntimeError:  # NotImplementedError too
                cause = f"{_label(inner)} is encrypted, or packed by a method that sa lacks"
                remedy = f"Try `unzip -p FILE {shlex.quote(member.filename)} | sa VERB -`."
                self._refusals.append(BadTarget(cause, remedy))
            except errors as error:
                self._damage.append((inner, str(error)))
            else:
                content = self._guarded(partial(opened.read, _SMALL_PIECE), errors, inner)
                self.look_into(_counted(content, done, total), inner, depth)
            done += member.file_size

    def _apport(self, pieces: Pieces, names: Names, depth: int) -> None:
        text = _reader(pieces)
        for line in iter(partial(text.readline, PIECE), b""):
            if line.rstrip() == b"CoreDump: base64":
                read = partial(next, _base64_lines(text), b"")
                self.look_into(self._guarded(read, (binascii.Error,), names), names, depth)
                return
        cause = f"{_label(names)} is an apport report without a core"
        self._refusals.append(BadTarget(cause, "Look for the core in /var/lib/apport/coredump."))

    def _member(self, names: Names, name: str) -> Names:
        self._members += 1
        if self._members > _MAX_MEMBERS:
            cause = f"{self._name} holds more than the limit of {_MAX_MEMBERS:,} files"
            raise BadTarget(cause, "Unpack the core yourself.")
        return (*names, name)

    def _guarded(self, read: Callable[[], bytes], errors: Errors, names: Names) -> Pieces:
        try:
            yield from iter(read, b"")
        except EOFError:
            pass  # the core's own headers say how much is missing
        except errors as error:
            if str(error) != "unexpected end of data":  # tarfile's way to say the same
                self._damage.append((names, str(error)))

    def _recognise(self, head: bytes, names: Names) -> None:
        for pattern, what, remedy in _OTHER_FILES:
            if re.match(pattern, head, re.MULTILINE):
                self._refusals.append(BadTarget(f"{_label(names)} is {what}, not a core", remedy))

    def _why_none(self, remedy: str) -> BadTarget:
        for names, error in self._damage:
            return BadTarget(f"{_label(names)} cannot be unpacked: {error}", "Copy it again.")
        for refusal in self._refusals:
            start = f"no core was found in {self._name}: " if self._is_archive else ""
            return BadTarget(start + refusal.cause, refusal.remedy)
        if self._is_archive:
            return BadTarget(f"no core was found in {self._name}", remedy)
        return BadTarget(f"{self._name} is not a core file", remedy)


def _label(names: Names) -> str:
    return " in ".join(reversed(names))


def _several(cores: list[Names]) -> BadTarget:
    listed = ", ".join(_label(names[1:]) for names in cores[:10]) + ", ..." * (len(cores) > 10)
    return BadTarget(
        f"{cores[0][0]} holds {len(cores):,} cores: {listed}",
        "Unpack the one that you mean, or pipe it in, as with `tar -xOf FILE CORE | sa VERB -`.",
    )


def _base64_lines(text: BinaryIO) -> Pieces:
    """A value of an apport report: indented lines of any length, each encoded on its own."""
    rest, is_line_start = b"", True
    while (part := text.readline(PIECE)) and (part[:1] == b" " or not is_line_start):
        is_line_start = part.endswith(b"\n")
        rest += part.strip()
        whole = len(rest) if is_line_start else len(rest) & -4
        if decoded := binascii.a2b_base64(rest[:whole]):
            yield decoded
        rest = rest[whole:]


def _with_progress(file: BinaryIO, name: str, size: int) -> Pieces:
    """`size` is 0 for a pipe."""
    try:
        yield from _counted(iter(partial(file.read, _SMALL_PIECE), b""), 0, size)
    except OSError as error:
        raise BadTarget(f"cannot read {name}: {error.strerror}", "Copy it again.") from error


def _counted(pieces: Pieces, done: int, total: int) -> Pieces:
    for piece in pieces:
        yield piece
        done += len(piece)
        if total > PIECE and done % PIECE < len(piece):
            report_progress(_JOB, done, total + 1)


class _Raw(io.RawIOBase):
    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _reader(pieces: Pieces) -> BinaryIO:
    return io.BufferedReader(_Raw(pieces), _SMALL_PIECE)
