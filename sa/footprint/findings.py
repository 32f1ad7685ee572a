"""What stands out in a footprint. It follows from the result alone."""

from collections.abc import Iterator

from sa.footprint.results import Footprint, MemoryOwner, Standout
from sa.units import size as size_text

_NEAR = 0.9  # of a limit
_LEAST = 32 << 20  # less than this is not worth a remark
_SHARE = 0.1  # of the whole, from which an owner is large
_WHEN_FULL = {
    "metaspace": "-XX:MaxMetaspaceSize; `sa leaks --loaders` shows which loaders hold it",
    "direct_buffers": "-XX:MaxDirectMemorySize, or else the heap's; `sa leaks` shows what is kept",
    "code": "-XX:ReservedCodeCacheSize; the compilers stop when it is full",
}


def what_stands_out(found: Footprint) -> list[Standout]:
    views = found.owner("heap_views").resident or 0
    real = found.resident - views
    large = sorted(_large_owners(found, real), key=lambda each: -each.size)
    return [*_against_limit(found, real), *_near_maximum(found), *large, *_caveats(found, views)]


def _against_limit(found: Footprint, real: int) -> Iterator[Standout]:
    if not (container := found.container):
        return
    limit, heap = container.limit, found.owner("heap")
    if container.used >= _NEAR * limit:
        text = f"The container uses {container.used / limit:.0%} of its {size_text(limit)}."
        yield Standout("near_limit", None, container.used, f"{text} At the limit it is killed.")
    # The kernel can drop the pages of files.
    own = real - (found.owner("mapped_files").resident or 0)
    if heap.resident is not None and heap.maximum:
        beside = own - heap.resident
        if heap.maximum + beside > limit:
            text = (
                f"The heap may grow to {size_text(heap.maximum)}. With the {size_text(beside)} "
                f"beside it, that is more than the limit of {size_text(limit)}, so the kernel can "
                "kill the process before it throws an OutOfMemoryError. Lower -Xmx or what is "
                "beside the heap, or raise the limit."
            )
            yield Standout("heap_can_outgrow", "heap", heap.maximum + beside - limit, text)
    outside = container.used - own - (found.unmapped_heap or 0)
    if outside >= max(_LEAST, 2 * _SHARE * limit):
        text = (
            f"{size_text(outside)} of the container's use is not in this process: other processes, "
            "files in a tmpfs such as /dev/shm, or the kernel's sockets and page tables."
        )
        yield Standout("outside_process", None, outside, text)


def _near_maximum(found: Footprint) -> Iterator[Standout]:
    for name, resident, maximum, _ in found.owners:
        if name in _WHEN_FULL and resident and maximum and resident >= _NEAR * maximum:
            text = f"`{name}` has {size_text(resident)} of its {size_text(maximum)}"
            yield Standout("near_maximum", name, resident, f"{text} ({_WHEN_FULL[name]}).")


def _large_owners(found: Footprint, real: int) -> Iterator[Standout]:
    for owner in found.owners:
        size = owner.resident or 0
        if size >= max(_LEAST, _SHARE * real) and (text := _remark(found, owner, size, real)):
            yield Standout("large", owner.name, size, f"{size_text(size)} {text}")


def _remark(found: Footprint, owner: MemoryOwner, size: int, real: int) -> str | None:
    match owner.name:
        case "heap" if size > real / 2 and size > 8 * _LEAST:
            return "is the Java heap. `sa leaks` shows who holds what is alive in it."
        case "metaspace" if size > 4 * _LEAST:
            return "is metaspace. `sa leaks --loaders` shows the class loaders that hold it."
        case "stacks":
            return f"is the stacks of {owner.instances:,} threads. `sa threads --group` lists them."
        case "direct_buffers":
            return (
                f"is in {owner.instances:,} direct buffers, each of which is freed only when its "
                "ByteBuffer is collected. -XX:MaxDirectMemorySize limits them."
            )
        case "malloc":
            return (
                f"from malloc is in use, besides direct buffers. {_who_called_malloc(found, size)}"
            )
        case "malloc_free":
            count = sum(arena.address is not None for arena in found.arenas or ())
            return (
                f"was freed, but malloc keeps it in its {count:,} arenas. `jcmd PID "
                "System.trim_native_heap` gives it back; MALLOC_ARENA_MAX=2 leaves less behind."
            )
        case "mapped_files" if found.files and found.files[0].resident >= _LEAST:
            path = found.files[0].path
            return f"is mapped files, most of all {path}. Only those on a disk can be dropped."
        case "other" if found.arenas is None:
            return "has no known owner. It includes all that came from malloc."
        case "other":
            return "was mapped by neither the VM nor malloc, so most likely by a native library."
    return None


def _who_called_malloc(found: Footprint, size: int) -> str:
    if found.nmt is None:
        return (
            "Native libraries, unclosed Inflaters, Unsafe.allocateMemory and the VM itself take "
            "it; -XX:NativeMemoryTracking=summary tells the VM's part."
        )
    largest = max(found.nmt, key=lambda row: row.malloc)
    tracked = sum(row.malloc for row in found.nmt) - (found.owner("direct_buffers").resident or 0)
    if size > 2 * tracked:
        return f"NMT knows nothing of {size_text(size - tracked)}, which native libraries took."
    return f'Most went through the VM, whose largest category is "{largest.name}".'


def _caveats(found: Footprint, views: int) -> Iterator[Standout]:
    if views >= _LEAST:
        text = (
            f"ZGC maps its heap three times, so the kernel's figure counts {size_text(views)} "
            "again. That takes no memory, and does not count against a limit."
        )
        yield Standout("heap_views", "heap_views", views, text)
    if (unmapped := found.unmapped_heap or 0) >= _LEAST:
        text = (
            f"ZGC has taken another {size_text(unmapped)} for its heap and not touched it. That is "
            "not resident, but counts against a limit."
        )
        yield Standout("unmapped_heap", "heap", unmapped, text)
    if (swapped := found.swapped or 0) >= _LEAST:
        text = f"Another {size_text(swapped)} is swapped out, which slows every collection."
        yield Standout("swapped", None, swapped, text)
