"""How a loader's data leads to its metaspace. No table describes any of it.

A ClassLoaderData points to its metaspace, and in the next word to the lock that the metaspace also
names. The metaspace has two arenas, for classes and for the rest. An arena owns chunks, and each
chunk lies in a node, which is one reservation of addresses. Up to JDK 15 an arena is called a
SpaceManager and keeps totals, and a chunk starts with its own header.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts import refuse
from sa.hotspot.layouts.probing import words_at
from sa.hotspot.vm import HotSpot
from sa.target.base import Target
from sa.types import per_vm

_MAX_CHUNKS = 1 << 22
_MAX_WORDS = 1 << 37
_ARENA_WORDS, _NODE_WORDS = 10, 32


class Metachunk(NamedTuple):
    start: int
    used: int  # bytes
    committed: int
    node: int


class _Manager(NamedTuple):
    """Indexes of words in a SpaceManager, and in a node of its time."""

    lists: slice
    used: int
    capacity: int
    reservation: int


_JDK_8 = _Manager(slice(2, 6), used=7, capacity=8, reservation=3)
_JDK_11 = _Manager(slice(2, 3), used=6, capacity=5, reservation=2)


class MetaspaceLayout(NamedTuple):
    offset: int  # of the metaspace in a ClassLoaderData
    first_arena: int  # the index of a word in the metaspace
    manager: _Manager | None
    chunk_list: int = 0  # the index of a word in an arena that is no SpaceManager

    def arenas(self, target: Target, loader_data: int) -> list[int]:
        """The addresses of a loader's metaspace arenas; empty if it has not allocated yet."""
        metaspace = target.word(loader_data + self.offset)
        both = target.array(metaspace + 8 * self.first_arena, "Q", 2) if metaspace else ()
        return list(filter(None, both))

    def totals(self, target: Target, arena: int) -> tuple[int, int]:
        """The bytes in use, and those that are committed."""
        if self.manager:
            words = target.array(arena, "Q", _ARENA_WORDS)
            capacity = bounded(words[self.manager.capacity], _MAX_WORDS, "a metaspace's size")
            return 8 * bounded(
                words[self.manager.used], capacity, "a metaspace's use"
            ), 8 * capacity
        chunks = list(self.chunks(target, arena))
        return sum(each.used for each in chunks), sum(each.committed for each in chunks)

    def chunks(self, target: Target, arena: int) -> Iterator[Metachunk]:
        lists = self.manager.lists if self.manager else slice(self.chunk_list, self.chunk_list + 1)
        seen: set[int] = set()
        for at in target.array(arena, "Q", lists.stop)[lists]:
            while at:
                if at in seen or len(seen) == _MAX_CHUNKS:
                    raise Damaged("a list of metaspace chunks loops")
                seen.add(at)
                if self.manager:
                    committed, following, _, node, top = target.array(at, "Q", 5)
                    start, used = at, (top - at) // 8
                else:
                    start, used, committed, _, node, _, following = target.array(at, "Q", 7)
                if not (start and node and 0 <= used <= committed <= _MAX_WORDS):
                    raise Damaged(f"the metaspace chunk at {at:#x} is malformed")
                yield Metachunk(start, 8 * used, 8 * committed, node)
                at = following

    def reservation(self, target: Target, node: int) -> range:
        index = self.manager.reservation if self.manager else 1
        start, size = target.array(node + 8 * index, "Q", 2)
        return range(start, start + bounded(size, 8 * _MAX_WORDS, "the size of a metaspace node"))

    def first_node(self, target: Target, node: int) -> int:
        """The head of the list that a node is in. Each node starts with a pointer to the next.

        A SpaceManager's list starts with the oldest, which the boot loader uses. Later ones start
        with the newest, and a node names its list's limiter and the two counters that follow it.
        """
        words = () if self.manager else words_at(target, node, _NODE_WORDS)
        for limiter, reserved, committed in zip(words, words[1:], words[2:], strict=False):
            if committed == reserved + 8 and words_at(target, reserved - 8, 1) == (limiter,):
                return target.word(reserved - 24)
        return node


@per_vm
def metaspace_layout(vm: HotSpot) -> MetaspaceLayout:
    owner = vm.types.field("Klass::_class_loader_data", "InstanceKlass::_class_loader_data").offset
    boot = vm.target.word(vm.well_known_class("Object") + owner)
    for layout in _candidates(vm.target, boot):
        if _fits(vm.target, layout, boot):
            return layout
    raise refuse("the metaspace of class loaders", "the boot loader's data leads to no chunk")


def _candidates(target: Target, boot: int) -> Iterator[MetaspaceLayout]:
    words = target.array(boot, "Q", 8)
    for index, lock in enumerate(words[1:]):
        if not lock or not (metaspace := words_at(target, words[index], 2)):
            continue
        if metaspace[0] == lock:
            yield from (MetaspaceLayout(8 * index, 2, None, at) for at in range(_ARENA_WORDS))
        elif metaspace[1] == lock:
            yield MetaspaceLayout(8 * index, 2, _JDK_11)
        elif words_at(target, metaspace[0], 1) == (lock,):
            yield MetaspaceLayout(8 * index, 0, _JDK_8)


def _fits(target: Target, layout: MetaspaceLayout, boot: int) -> bool:
    """Whether the boot loader's chunks lie in their nodes, and add up to what the arena says."""
    try:
        arena = layout.arenas(target, boot)[0]
        if not layout.manager and not words_at(
            target, target.word(arena + 8 * layout.chunk_list), 1
        ):
            return False
        least = layout.totals(target, arena)[1]
        chunks = list(layout.chunks(target, arena))
        most = layout.totals(target, arena)[1]  # a running VM adds chunks
        is_in_nodes = all(each.start in layout.reservation(target, each.node) for each in chunks)
        total = sum(each.committed for each in chunks)
        return is_in_nodes and 0 < least <= total <= most + chunks[0].committed
    except (Damaged, IndexError):
        return False
