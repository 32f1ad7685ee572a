"""What `footprint` answers. All sizes are in bytes."""

from typing import Literal, NamedTuple

OwnerName = Literal[
    "heap",
    "heap_views",
    "metaspace",
    "code",
    "gc_tables",
    "stacks",
    "direct_buffers",
    "malloc",
    "malloc_free",
    "mapped_files",
    "other",
]
StandoutKind = Literal[
    "near_limit",
    "heap_can_outgrow",
    "outside_process",
    "swapped",
    "heap_views",
    "unmapped_heap",
    "near_maximum",
    "large",
]


class MemoryOwner(NamedTuple):
    """One use of the process's memory. No byte has two owners."""

    name: OwnerName
    resident: int | None
    maximum: int | None = None  # the most that the VM's flags allow it
    instances: int | None = None  # of stacks, direct buffers or files


class MallocArena(NamedTuple):
    """The resident memory of one of glibc's arenas. Direct buffers are among what is in use."""

    address: int | None  # None for the large blocks, each of which has a mapping of its own
    in_use: int
    free: int
    is_main: bool = False


class ResidentFile(NamedTuple):
    """A mapped file. A library counts with its variables."""

    path: str
    resident: int


class ContainerMemory(NamedTuple):
    """The cgroup around the process that has the least room left."""

    name: str
    limit: int
    used: int  # by all its processes and the kernel, less the cached files that can be dropped


class NmtRow(NamedTuple):
    """One category of Native Memory Tracking, as `jcmd VM.native_memory` prints it."""

    name: str
    reserved: int
    committed: int
    malloc: int  # the part of both that came from malloc


class Standout(NamedTuple):
    """Something in a footprint that deserves a look."""

    kind: StandoutKind
    owner: OwnerName | None
    size: int
    message: str


class Footprint(NamedTuple):
    """A process's resident memory by owner. For each None, `reasons` says why."""

    resident: int  # the sum of the owners; of a live process, the kernel's figure
    is_estimate: bool  # a core does not record which pages were resident
    owners: list[MemoryOwner]
    swapped: int | None
    peak: int | None  # the most that has been resident
    unmapped_heap: int | None  # what ZGC has taken from the system and not touched, so not resident
    container: ContainerMemory | None
    allocator: str  # "glibc", "jemalloc", "tcmalloc", "mimalloc", "musl" or "unknown"
    arenas: list[MallocArena] | None
    files: list[ResidentFile] | None  # largest first
    nmt: list[NmtRow] | None
    reasons: dict[str, str]  # by the name of a field or an owner
    findings: list[Standout]  # most urgent first

    def owner(self, name: OwnerName) -> MemoryOwner:
        return next(each for each in self.owners if each.name == name)
