"""ObjectGraph beside plain Python, on seeded random graphs."""

import random
from itertools import pairwise

import numpy as np
import pytest

from sa.graph.objects import CLEARED, NO_OBJECT, ObjectGraph, Strength
from sa.graph.roots import RootKind, Roots


def random_graph(seed):
    """The graph, and for each object its edges as (target, strength or 0)."""
    rng = random.Random(seed)
    count = rng.randint(1, 60)
    edges = [[(rng.randrange(count), 0) for _ in range(rng.randint(0, 2))] for _ in range(count)]
    for own in rng.sample(edges, count // 3):
        own.insert(rng.randint(0, len(own)), (rng.randrange(count), rng.choice(list(Strength))))
    flat = np.array([edge for own in edges for edge in own], np.int32).reshape(-1, 2)
    referents = np.flatnonzero(flat[:, 1]).astype(np.int32)
    kinds = [RootKind.CLASS, RootKind.FRAME, RootKind.WEAK]
    graph = ObjectGraph(
        addresses=16 * np.arange(1, count + 1),
        words=np.full(count, 2, np.uint32),
        classes=np.zeros(count, np.int32),
        first_edges=np.cumsum([0, *map(len, edges)], dtype=np.int32),
        targets=flat[:, 0].copy(),
        referent_edges=referents,
        referent_strengths=flat[referents, 1].astype(np.uint8),
        roots=Roots.of(kinds, [rng.randrange(count) for _ in kinds]),
        class_names=["Node"],
        class_objects=np.array([NO_OBJECT], np.int32),
    )
    return graph, edges


def check(graph, edges):
    targets = [[target for target, _ in own] for own in edges]
    distances = dict.fromkeys(graph.roots.objects.tolist(), 0)
    for holder in (queue := list(distances)):
        for held in targets[holder]:
            if held not in distances:
                distances[held] = distances[holder] + 1
                queue.append(held)
    for held in range(graph.object_count):
        assert graph.references(held).tolist() == targets[held]
        assert graph.referrers(held).tolist() == [n for n, own in enumerate(targets) if held in own]
        path = graph.path_to(held)
        assert len(path) == distances.get(held, -1) + 1
        assert all(b in targets[a] for a, b in pairwise(path))
    marked = zip(graph.targets[graph.referent_edges], graph.referent_strengths, strict=True)
    assert list(marked) == [edge for own in edges for edge in own if edge[1]]


@pytest.mark.parametrize("seed", range(20))
def test_references_referrers_and_paths(seed):
    graph, edges = random_graph(seed)
    check(graph, edges)
    strong = graph.strong()
    assert strong.roots.kinds.tolist() == [RootKind.CLASS, RootKind.FRAME]
    check(strong, [[edge for edge in own if edge[1] not in CLEARED] for own in edges])
    assert (graph.id_at(16), graph.id_at(8)) == (0, NO_OBJECT)


@pytest.mark.parametrize("seed", range(20))
def test_a_short_search_finds_the_path_of_a_long_one(seed, monkeypatch):
    graph, _ = random_graph(seed)
    paths = []
    for steps in (0, 10, 1000):
        monkeypatch.setattr("sa.graph.search._FEW_STEPS", steps)
        paths.append([graph.path_to(each) for each in range(graph.object_count)])
    assert paths[0] == paths[1] == paths[2]
