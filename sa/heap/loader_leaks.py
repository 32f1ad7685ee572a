"""Class loaders, grouped by what keeps them alive, with the metaspace that they take."""

from collections import Counter
from collections.abc import Iterable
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
    names: list[str]
    use: MetaspaceUse | None
    is_lasting: bool


def loader_groups(
    heap: CapturedHeap, retention: Retention, lines: HolderLines
) -> list[LoaderGroup]:
    """The most metaspace first. A loader that has defined no class takes none, and is left out."""
    loaders = sorted(_loaders(heap, retention), key=lambda each: -(each.use or (0,))[0])
    copies = Counter(n for each in loaders if each.node or each.is_lasting for n in set(each.names))
    total = sum(each.use.used for each in loaders if each.use)
    by_class: dict[tuple[int, bool], list[_Defined]] = {}
    groups = []

    def add(kind: int, members: list[_Defined], held_by: str) -> None:
        name = heap.shapes.name(kind) if members[0].address else None
        groups.append(_group(retention, name, members, held_by, copies, total))

    places = heap.image.places(np.array([each.address for each in loaders], np.int64))
    for loader, kind in zip(loaders, heap.shapes.known_kinds(heap.image.words, places).tolist(), strict=True):
        if loader.is_lasting:
            add(kind, [loader], _LASTING)
        else:
            by_class.setdefault((kind, loader.node > 0), []).append(loader)
    for (kind, is_alive), members in by_class.items():
        if not is_alive:
            add(kind, members, _DEAD)
            continue
        by_node = {each.node: each for each in members}
        for alike in lines.sort_out([np.array(list(by_node), np.int32)]):
            add(kind, [by_node[node] for node in alike.nodes], alike.merged_line())
    return sorted(groups, key=lambda each: (-(each.metaspace or 0), -each.classes))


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
    return [
        _Defined(
            loader,
            node,
            [name for kind in own if (name := shapes.names.get(kind, "["))[0] != "["],
            _sum(uses.get(each) for each in data[loader]) if uses else None,
            not loader or not ties.mortal_mirrors[own].all(),
        )
        for (loader, own), node in zip(kinds.items(), nodes, strict=True)
    ]


def _group(
    retention: Retention,
    class_name: str | None,
    members: list[_Defined],
    held_by: str,
    copies: Counter[str],
    total: int,
) -> LoaderGroup:
    names = [name for each in members for name in each.names]
    example = max(reversed(names), key=lambda n: (not is_lambda_class(n), copies[n]), default="")
    use = _sum(each.use for each in members) if members[0].use else None
    nodes, used = [each.node for each in members if each.node], use.used if use else 0
    is_many, is_mortal = len(members) >= _MANY, bool(nodes) and not members[0].is_lasting
    # Old versions of a program define the same classes; generated classes each have a new name.
    has_twins = copies[example] > 1 and (is_many or used * _SOME > total)
    return LoaderGroup(
        class_name,
        len(members),
        len(names),
        use and use.used,
        use and use.committed,
        int(retention.dominators.sizes[nodes].sum()) if class_name else None,
        held_by,
        [each.address for each in members if each.address],
        example.replace("/", "."),
        copies[example],
        is_mortal or members[0].is_lasting,
        is_mortal and (has_twins or (is_many and used * _MUCH > total)),
    )


def _sum(uses: Iterable[MetaspaceUse | None]) -> MetaspaceUse:
    """One that is missing was unloaded since the pause, or has had its warning."""
    known = [each for each in uses if each]
    return MetaspaceUse(sum(each.used for each in known), sum(each.committed for each in known))
