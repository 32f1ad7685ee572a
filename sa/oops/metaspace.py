"""How much metaspace each class loader has, and where all of it lies."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from sa.errors import Damaged, incomplete_each
from sa.hotspot.layouts.metaspace import metaspace_layout
from sa.hotspot.vm import HotSpot
from sa.oops.loaders import boot_loader_data, loader_data_addresses
from sa.target.steady import until_steady

_MAX_NODES = 1 << 20


class MetaspaceUse(NamedTuple):
    """The metaspace of one ClassLoaderData in bytes, with its part of the class space."""

    used: int  # BlockSz in `jcmd VM.classloader_stats`
    committed: int  # what unloading it would free for other loaders


def metaspace_by_loader(
    vm: HotSpot, loaders: Iterable[int] | None = None
) -> dict[int, MetaspaceUse]:
    """The metaspace of these loaders or of all, by the address of their ClassLoaderData.

    It never pauses the VM.

    A hidden class has a ClassLoaderData of its own. One that cannot be read is left out, with a
    warning unless it was unloaded meanwhile. `Unsupported` if the VM's layout is not known.
    """
    layout, target = metaspace_layout(vm), vm.target

    def read(loader: int) -> MetaspaceUse:
        totals = [layout.totals(target, arena) for arena in layout.arenas(target, loader)]
        return MetaspaceUse(sum(used for used, _ in totals), sum(size for _, size in totals))

    found, lost = {}, {}
    for loader in loader_data_addresses(vm) if loaders is None else loaders:
        try:
            found[loader] = until_steady(target, partial(read, loader))
        except Damaged as error:
            lost[loader] = f"the metaspace of the loader at {loader:#x} is missing: {error.cause}"
    if lost:
        problems = [lost[each] for each in loader_data_addresses(vm) if each in lost]
        incomplete_each(problems, "loaders' metaspace is missing")
    return found


def metaspace_spans(vm: HotSpot) -> list[range]:
    """All that is reserved for metaspace and the class space. The CDS archive is not part of it."""
    layout, target = metaspace_layout(vm), vm.target

    def read() -> list[range]:
        arenas = layout.arenas(target, boot_loader_data(vm))
        known = {chunk.node for arena in arenas for chunk in layout.chunks(target, arena)}
        spans: dict[int, range] = {}
        for node in {layout.first_node(target, each) for each in known}:
            while node and node not in spans:
                if len(spans) == _MAX_NODES:
                    raise Damaged(f"metaspace has more than {_MAX_NODES} nodes")
                spans[node] = layout.reservation(target, node)
                node = target.word(node)
        if not known <= spans.keys():
            raise Damaged("the list of metaspace nodes is broken")
        return list(spans.values())

    return until_steady(target, read)
