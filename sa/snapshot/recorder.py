"""A target that remembers what was read through it."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sa.errors import Unreadable
from sa.snapshot.spans import merged, whole_pages
from sa.target.base import NativeThread, Target
from sa.target.guards import readable_runs
from sa.target.memory import MAX_READ, PAGE, Mapping, Row, Span
from sa.target.module import Module

if TYPE_CHECKING:
    from sa.target.symbols import SymbolTable


class Recorder(Target):
    """To the queries it is a core: of a live process, it keeps each page as it first saw it."""

    is_live = False

    def __init__(self, source: Target) -> None:
        self.source = source
        self.name, self.pid, self.arch = source.name, source.pid, source.arch
        self.hints = source.hints
        self.spans: set[Span] = set()
        self.strings: set[Span] = set()  # the spans that were read as C strings
        self.symbols: dict[int, SymbolTable] = {}  # by the base of their module
        self._pages: dict[int, bytes | memoryview] = {}
        self._public: dict[int, bytes] = {}  # whole pages, in which no read need be remembered
        self._threads = [] if source.is_live else source.threads()

    def begin_anew(self, also: Iterable[Span]) -> None:
        """With the source paused, copy these spans and the pages that a rehearsal has read."""
        runs = merged([*((page, page + PAGE) for page in self._pages), *whole_pages(also)])
        self.spans, self.strings, self._pages, self._public = set(), set(), {}, {}
        self.source.refresh()
        self.__dict__.pop("modules", None)  # what they have read is to be read again
        self._threads = self.source.threads()
        for start, end in runs:
            with suppress(Unreadable):
                data = self.source.view(start, end - start)
                for at in range(0, end - start, PAGE):
                    self._pages[start + at] = data[at : at + PAGE]

    def unrecorded(self, address: int, size: int) -> bytes:
        if not self.source.is_live or not 0 <= size <= MAX_READ:
            return self.source.read(address, size)
        skip = address % PAGE
        if skip + size <= PAGE:
            return bytes(self._page(address - skip)[skip : skip + size])
        pages = range(address - skip, address + size, PAGE)
        return b"".join(map(self._page, pages))[skip : skip + size]

    def keep(self, start: int, end: int) -> None:
        """Record as much of a span as can be read."""
        with suppress(Unreadable):
            self.read(start, end - start)
            return
        for first, last in self.source.held(start, end):
            for _ in readable_runs(self, first, last):
                pass

    def keep_public(self, start: int, end: int) -> None:
        """Like `keep`, for memory that goes into the snapshot as it is."""
        first = start + PAGE - 1 & -PAGE
        try:
            data = self.read(start, end - start)
        except Unreadable:
            return self.keep(start, end)
        for page in range(first, end - PAGE + 1, PAGE):
            self._public[page] = data[page - start : page - start + PAGE]
            if page in self._pages:
                self._pages[page] = self._public[page]

    def peek(self, address: int, size: int) -> bytes:
        skip = address % PAGE
        return self._public.get(address - skip, b"")[skip : skip + size]

    def read(self, address: int, size: int) -> bytes:
        if size > 0 and len(data := self.peek(address, size)) == size:
            return data
        data = self.unrecorded(address, size)
        self.spans.add((address, address + size))
        return data

    def reach(self, address: int) -> int:
        return self.source.reach(address)

    def c_bytes(self, address: int, limit: int = 1 << 20) -> bytes:
        size = len(self.source.c_bytes(address, limit)) + 1
        text = self.read(address, size).partition(b"\0")[0]
        self.strings.add((address, address + size))
        return text

    def unpack_each(self, layout: struct.Struct, addresses: Iterable[int]) -> list[Row | None]:
        unpack, page_at, last = layout.unpack_from, self._public.get, PAGE - layout.size

        def recorded(address: int) -> Row | None:
            data = self.surroundings(address, layout.size) if address else b""
            return unpack(data) if data else None

        return [
            unpack(page, skip)
            if (skip := address % PAGE) <= last and (page := page_at(address - skip))
            else recorded(address)
            for address in addresses
        ]

    def peek_each(self, layout: struct.Struct, addresses: Iterable[int]) -> list[Row | None]:
        return [None for _ in addresses]

    @property
    def mappings(self) -> list[Mapping]:
        return self.source.mappings

    @property
    def auxv(self) -> bytes:
        return self.source.auxv

    def threads(self) -> list[NativeThread]:
        return self._threads

    def held(self, start: int, end: int) -> list[Span]:
        return self.source.held(start, end)

    def places(self, mapping: Mapping) -> Iterator[str]:
        return iter(())  # what a query took straight from a file would not be recorded

    def symbols_of(self, module: Module) -> "SymbolTable":
        self.symbols[module.base] = table = (self.source.module_at(module.base) or module).symbols
        return table

    def close(self) -> None:
        self._pages.clear()
        self._public.clear()

    def _page(self, address: int) -> bytes | memoryview:
        if address not in self._pages:
            self._pages[address] = self.source.read(address, PAGE)
        return self._pages[address]
