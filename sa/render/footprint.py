"""`footprint`."""

from collections.abc import Iterator
from textwrap import wrap

from sa.footprint.results import Footprint, MallocArena, MemoryOwner, NmtRow
from sa.render.text import Line, Styled, pairs, shown_of, size, table

_WHAT = {
    "heap": "the Java heap",
    "heap_views": "the heap again, in ZGC's other views of it",
    "metaspace": "classes and their profiles",
    "code": "compiled code",
    "gc_tables": "the collector's card tables and bitmaps",
    "stacks": "{:,} threads",
    "direct_buffers": "{:,} from ByteBuffer.allocateDirect",
    "malloc": "in use by the VM and native libraries",
    "malloc_free": "freed, and not given back to the system",
    "mapped_files": "{:,} libraries, archives and other files",
    "other": "mapped by something else",
}
URGENT = ("near_limit", "heap_can_outgrow", "near_maximum")
_WIDTH = 98


def as_text(found: Footprint, limit: int) -> Iterator[Line]:
    yield from pairs(totals(found))
    yield ""
    rows = (_owner(found, *each) for each in owner_rows(found))
    yield from table(["owner", ">resident", ">share", ">maximum", "what"], rows)
    if found.findings:
        yield from ("", Styled("What stands out:", "bold"))
    for finding in found.findings:
        lines = wrap(
            finding.message,
            _WIDTH,
            initial_indent="- ",
            subsequent_indent="  ",
            break_on_hyphens=False,
            break_long_words=False,
        )
        yield from (Styled(line, "red") if finding.kind in URGENT else line for line in lines)
    if found.arenas:
        arenas = sorted(found.arenas, key=lambda arena: -arena.in_use - arena.free)
        yield ""
        yield from table(["malloc arena", ">in use", ">free"], map(_arena, arenas[: limit or None]))
        yield from shown_of(limit or len(arenas), len(arenas), "arenas")
    if found.files:
        files = ((size(file.resident), file.path) for file in found.files[: limit or None])
        yield ""
        yield from table([">resident", "mapped file"], files)
        yield from shown_of(limit or len(found.files), len(found.files), "files")
    if found.nmt:
        yield ""
        yield from _nmt(found.nmt)


def totals(found: Footprint) -> Iterator[tuple[str, str]]:
    if found.is_estimate:
        yield "resident", f"about {size(found.resident)}, without mapped files"
        return
    peak = f", at most {size(max(found.peak, found.resident))} so far" if found.peak else ""
    swapped = f"; {size(found.swapped)} more is swapped out" if found.swapped else ""
    yield "resident", size(found.resident) + peak + swapped
    if container := found.container:
        use = f"{size(container.used)} ({container.used / container.limit:.0%})"
        yield "limit", f"{size(container.limit)}, of which {container.name} uses {use}"
    else:
        yield "limit", f"none: {found.reasons['container']}"


def owner_rows(found: Footprint) -> Iterator[tuple[MemoryOwner, str]]:
    """The largest first, each with what it is, or with why its size is not known."""
    owners = [each for each in found.owners if each.name != "heap_views" or each.resident]
    for each in sorted(owners, key=lambda it: 1 if it.resident is None else -it.resident):
        if each.resident is None:
            yield each, found.reasons[each.name]
        else:
            yield each, _WHAT[each.name].format(each.instances)


def _owner(found: Footprint, owner: MemoryOwner, what: str) -> list[str]:
    if owner.resident is None:
        return [owner.name, "?", "", "", Styled(what, "dim")]
    share = f"{owner.resident / max(found.resident, 1):.0%}"
    maximum = size(owner.maximum) if owner.maximum else ""
    return [owner.name, size(owner.resident), share, maximum, what]


def _arena(arena: MallocArena) -> list[str]:
    if arena.address is None:
        return ["large blocks", size(arena.in_use), ""]
    return [
        "main" if arena.is_main else f"{arena.address:#x}",
        size(arena.in_use),
        size(arena.free),
    ]


def _nmt(rows: list[NmtRow]) -> Iterator[Line]:
    total = NmtRow("Total", *map(sum, zip(*(row[1:] for row in rows), strict=True)))
    ordered = [total, *sorted(rows, key=lambda row: -row.committed)]
    cells = ([name, *map(size, sizes)] for name, *sizes in ordered)
    return table(["Native Memory Tracking", ">reserved", ">committed", ">from malloc"], cells)
