"""Which pages of a live process are resident, as the kernel counts them.

smaps has the count for each mapping. One mapping may have several owners, so pagemap is asked which
of its pages they are. Neither file touches a page.
"""

import mmap
import os
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.errors import TargetGone, Unsupported
from sa.footprint.spans import Spans
from sa.target import procfs
from sa.target.absent import PRESENT
from sa.target.memory import Mapping
from sa.target.process import Process

_EXCLUSIVE = 1 << 56  # in an entry of pagemap: no other mapping has this page
_STEP = mmap.PAGESIZE << 20
_LINE = re.compile(r"^(?:([0-9a-f]+)-([0-9a-f]+) |(?:Rss|\w+_Hugetlb): +([1-9]\d*))", re.MULTILINE)
_EARLY_FILES = 256  # the VM opens its heap's file before the program opens any


class Totals(NamedTuple):
    swapped: int | None
    peak: int | None


def resident_pages(process: Process) -> Spans:
    try:
        sizes = resident_by_mapping(procfs.read_text(f"{process.proc}/smaps"))
        with open(f"{process.proc}/pagemap", "rb", buffering=0) as pagemap:
            pages = Spans.union(_pages(pagemap.fileno(), *each) for each in sizes.items())
    except OSError as error:
        if os.path.exists(f"{process.proc}/exe"):
            raise Unsupported(
                f"this kernel does not tell which pages are resident ({error})",
                "Sandboxes such as gVisor do not. Ask a core of the process instead.",
            ) from error
        raise TargetGone(process.pid) from error
    if not pages.size:
        raise TargetGone(process.pid)
    return pages


def resident_by_mapping(smaps: str) -> dict[range, int]:
    """For those that have any. Pages from the pool of huge pages count, which Rss leaves out."""
    sizes: dict[range, int] = {}
    span = range(0)
    for start, end, kilobytes in _LINE.findall(smaps):
        if start:
            span = range(int(start, 16), int(end, 16))
        else:
            sizes[span] = sizes.get(span, 0) + (int(kilobytes) << 10)
    return sizes


def totals(process: Process) -> Totals:
    try:
        status = procfs.status(os.path.basename(process.proc))
    except OSError as error:
        raise TargetGone(process.pid) from error
    texts = (status.get(name) for name in ("VmSwap", "VmHWM"))
    return Totals(*(int(text.split()[0]) << 10 if text else None for text in texts))


def allocated_size(process: Process, mapping: Mapping) -> int | None:
    """The memory that the file of a mapping takes, if the process has it open."""
    for number in range(_EARLY_FILES):
        with suppress(OSError):
            if os.readlink(link := f"{process.proc}/fd/{number}") == mapping.path:
                return 512 * os.stat(link).st_blocks
    return None


def _pages(pagemap: int, span: range, resident: int) -> Spans:
    if resident >= len(span):
        return Spans.of([span])
    present, exclusive = [], []
    for start in range(span.start, span.stop, _STEP):
        count = min(span.stop - start, _STEP) // mmap.PAGESIZE
        entries = np.frombuffer(os.pread(pagemap, 8 * count, 8 * start // mmap.PAGESIZE), np.uint64)
        present.append(Spans.of_pages(start, mmap.PAGESIZE, entries >= PRESENT))
        both = np.uint64(PRESENT | _EXCLUSIVE)
        exclusive.append(Spans.of_pages(start, mmap.PAGESIZE, entries & both == both))
    # A page that was only ever read is present too, as the one page of zeros that all share.
    choices = (present[0] if len(present) == 1 else Spans.union(present), Spans.union(exclusive))
    return min(choices, key=lambda pages: abs(pages.size - resident))
