"""Class loaders, grouped by what keeps them alive, with the metaspace that they take."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from sa.errors import Unsupported, incomplete
from sa.graph.retention import Retention
from sa.heap.capture import CapturedHeap
from sa.heap.holder_lines import HolderLines
from sa.heap.leak_results import LoaderGroup
from sa.oops.klass import Klass
from sa.oops.lambdas import is_lambda_class
from sa.oops.metaspace import MetaspaceUse, metaspace_by_loader

_MANY = 10  # loaders
_SOME, _MUCH = 20, 4  # one part in so many of all metaspace
_LASTING, _DEAD = "never unloaded", "nothing: a collection may unload it"


class _Defined(NamedTuple):
    """What one loader has defined."""

    address: int  # of the ClassLoader; 0 for the boot loader
    node: int  # in the dominator tree; 0 if it has none
    nodes: list[int]  # that one, and those of its classes
    names: list[str]
    use: MetaspaceUse | None
    is_lasting: bool


def loader_groups(
    heap: CapturedHeap, retention: Retention, lines: HolderLines, only_suspects: bool = False
) -> list[LoaderGroup]:
    """The loaders in groups that are held alike, the most metaspace first.

    A loader that has defined no class takes none, and is left out.
    """
    ties = heap.classes
    if only_suspects and set(ties.loaders.values()).isdisjoint(ties.links):
        return []
    loaders = sorted(_loaders(heap, retention), key=lambda each: -(each.use or (0,))[0])
    copies = Counter(n for each in loaders if each.node or each.is_lasting for n in set(each.names))
    total = sum(each.use.used for each in loaders if each.use)
    groups, owned = [], []
    for name, members, held_by in _held_alike(heap, lines, loaders):
        if (group := _group(name, members, held_by, copies, total)).is_suspect or not only_suspects:
            groups.append(group)
            owned.append(np.array([node for each in members for node in each.nodes], np.int32))
    sizes = retention.retained_together(owned) if groups else []
    groups = [each._replace(retained=size) for each, size in zip(groups, sizes, strict=True)]
    return sorted(groups, key=lambda each: (-(each.metaspace or 0), -each.classes))


def _held_alike(
    heap: CapturedHeap, lines: HolderLines, loaders: list[_Defined]
) -> Iterator[tuple[str | None, list[_Defined], str]]:
    """The name of their class, the loaders, and what holds them."""
    places = heap.image.places(np.array([each.address for each in loaders], np.int64))
    kinds = heap.shapes.known_kinds(heap.image.words, places).tolist()
    by_class: dict[tuple[str, bool], list[_Defined]] = {}
    for loader, name in zip(loaders, map(cache(heap.shapes.name), kinds), strict=True):
        if loader.is_lasting:
            yield name if loader.address else None, [loader], _LASTING
        else:
            by_class.setdefault((name, loader.node > 0), []).append(loader)
    for (name, is_alive), members in by_class.items():
        if not is_alive:
            yield name, members, _DEAD
            continue
        by_node = {each.node: each for each in members}
        for alike in lines.sort_out([np.array(list(by_node), np.int32)]):
            yield name, [by_node[node] for node in alike.nodes], alike.merged_line()


def _loaders(heap: CapturedHeap, retention: Retention) -> list[_Defined]:
    shapes, ties = heap.shapes, heap.classes
    kinds: dict[int, list[int]] = {}
    for kind, loader in ties.loaders.items():
        kinds.setdefault(loader, []).append(kind)
    data = {
        loader: {shapes.classes[kind].raw(Klass.loader_data) for kind in own}
        for loader, own in kinds.items()
    }
    try:
        uses = metaspace_by_loader(shapes.vm, {each for own in data.values() for each in own})
    except Unsupported as error:
        incomplete(f"the class loaders' metaspace is missing: {error.cause}")
        uses = {}
    nodes = retention.nodes_at(np.array(list(kinds), np.int64)).tolist()
    mirrors = retention.graph.class_objects
    class_nodes = (retention.paths.nodes[mirrors] * (mirrors >= 0)).tolist()
    return [
        _Defined(
            loader,
            node,
            list({node, *(class_nodes[kind] for kind in own)} - {0}),
            [name for kind in own if (name := shapes.names.get(kind, "["))[:1] != "["],
            _sum(uses.get(each) for each in data[loader]) if uses else None,
            not loader or not ties.mortal_mirrors[own].all(),
        )
        for (loader, own), node in zip(kinds.items(), nodes, strict=True)
    ]


def _group(
    class_name: str | None,
    members: list[_Defined],
    held_by: str,
    copies: Counter[str],
    total: int,
) -> LoaderGroup:
    names = [name for each in members for name in each.names]
    example = max(reversed(names), key=lambda n: (not is_lambda_class(n), copies[n]), default="")
    use = _sum(each.use for each in members) if members[0].use else None
    used = use.used if use else 0
    is_many, is_mortal = len(members) >= _MANY, members[0].node > 0 and not members[0].is_lasting
    # Old versions of a program define the same classes; generated classes each have a new name.
    has_twins = copies[example] > 1 and (is_many or used * _SOME > total)
    return LoaderGroup(
        class_name,
        len(members),
        len(names),
        use and use.used,
        use and use.committed,
        0,
        held_by,
        [each.address for each in members if each.address],
        example.replace("/", "."),
        copies[example],
        is_mortal or members[0].is_lasting,
        is_mortal and (has_twins or (is_many and used * _MUCH > total)),
    )


def _sum(uses: Iterable[MetaspaceUse | None]) -> MetaspaceUse:
    """The total use. One that is missing was unloaded since the pause, or has had its warning."""
    known = [each for each in uses if each]
    return MetaspaceUse(sum(each.used for each in known), sum(each.committed for each in known))
