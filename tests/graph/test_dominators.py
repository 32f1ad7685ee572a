"""Dominators and retained sizes beside their definition, on seeded random graphs."""

import os
import random

import numpy as np
import pytest

from sa.graph.objects import CLEARED, NO_OBJECT, ObjectGraph, Strength
from sa.graph.retention import Retention
from sa.graph.roots import RootKind, Roots

GRAPHS = int(os.environ.get("SA_TEST_GRAPHS", 150))
CLASSES = 3


def graph_of(edges, roots, kinds=RootKind.CLASS, strengths=None):
    """`edges` has the targets of each object, and `strengths` one value for each edge."""
    count, targets = len(edges), [target for own in edges for target in own]
    strengths = np.array(strengths or [0] * len(targets), np.uint8)
    return ObjectGraph(
        addresses=64 * np.arange(1, count + 1),
        words=2 + np.arange(count, dtype=np.uint32) % 5,
        classes=np.arange(count, dtype=np.int32) % CLASSES,
        first_edges=np.cumsum([0, *map(len, edges)], dtype=np.int32),
        targets=np.array(targets, np.int32),
        referent_edges=np.flatnonzero(strengths).astype(np.int32),
        referent_strengths=strengths[strengths != 0],
        roots=Roots.of(kinds, roots),
        class_names=["A", "B", "C"],
        class_objects=np.full(CLASSES, NO_OBJECT, np.int32),
    )


def random_graph(rng):
    """Mostly near neighbours, which makes deep trees and nested loops."""
    count, reach = rng.randint(1, 120), rng.choice([1, 2, 4, 10, 120])
    edges = [[] for _ in range(count)]
    for node in range(1, count):
        edges[max(0, node - rng.randint(1, reach))].append(node)
    for _ in range(int(count * rng.choice([0.05, 0.3, 1, 2]))):
        node, far = rng.randrange(count), rng.choice([reach] * 8 + [count])
        edges[node].append(min(max(node + rng.randint(-2 * far, far), 0), count - 1))
    names = rng.sample(range(count), count)
    edges = [[names[target] for target in edges[names.index(name)]] for name in range(count)]
    roots = [names[0], *rng.choices(names, k=rng.choice([0, 0, 1, 3]))]
    kinds = [RootKind.CLASS, RootKind.FRAME, RootKind.WEAK]
    kinds = [rng.choice(kinds[:2]), *rng.choices(kinds, k=len(roots) - 1)]
    odds = [rng.choice([20, 1000]), 1, 1, 1, 1]
    return graph_of(edges, roots, kinds, rng.choices([0, *Strength], odds, k=sum(map(len, edges))))


def reachable(edges, roots, without=None):
    seen = {root for root in roots if root != without}
    for holder in (queue := list(seen)):
        for held in edges[holder]:
            if held != without and held not in seen:
                seen.add(held)
                queue.append(held)
    return seen


def retained_sets(graph):
    """By the definition: what is no longer reached once the object is taken away."""
    roots = graph.roots.objects[graph.roots.kinds != RootKind.WEAK].tolist()
    strengths = dict(zip(graph.referent_edges.tolist(), graph.referent_strengths, strict=True))
    every = [
        [(int(graph.targets[at]), strengths.get(at)) for at in range(*graph.first_edges[n : n + 2])]
        for n in range(graph.object_count)
    ]
    strong = reachable([[to for to, strength in own if not strength] for own in every], roots)
    edges = [
        [
            to
            for to, strength in own
            if strength not in CLEARED and (to not in strong or (n in strong and not strength))
        ]
        for n, own in enumerate(every)
    ]
    alive = reachable(edges, roots)
    return {each: alive - reachable(edges, roots, without=each) for each in alive}


@pytest.mark.parametrize("block, rounds", [(1 << 15, 2), (7, 1)])
def test_random_graphs(block, rounds, monkeypatch):
    monkeypatch.setattr("sa.graph.search._BLOCK", block)
    monkeypatch.setattr("sa.graph.dominators._ROUNDS_BETWEEN_LEAPS", rounds)
    for seed in range(GRAPHS):
        graph = random_graph(random.Random(seed))
        retention, sets = Retention.of(graph), retained_sets(graph)
        tree, objects = retention.dominators, retention.paths.objects
        nodes = retention.nodes_at(graph.addresses)
        assert set(np.flatnonzero(nodes)) == sets.keys(), seed
        for each, held in sets.items():
            above = [other for other in sets if other != each and each in sets[other]]
            nearest = min(above, key=lambda other: len(sets[other]), default=None)
            parent = tree.parents[nodes[each]]
            assert (objects[parent] if parent else None) == nearest, seed
            assert tree.counts[nodes[each]] == len(held), seed
            assert tree.sizes[nodes[each]] == sum(map(graph.size_of, held)), seed
        for kind, retained in enumerate(retention.by_class().retained):
            held = set().union(*(sets[each] for each in sets if each % CLASSES == kind))
            assert retained == sum(map(graph.size_of, held)), seed


LENGTH = 20_000
LAST = LENGTH - 1


def neighbours(node, *steps):
    return [node + step for step in steps if 0 < node + step < LENGTH]


@pytest.mark.parametrize(
    "ends, links, dominator",
    [
        ([1, LAST], lambda n: neighbours(n, -1, 1), lambda n: 0),
        ([1], lambda n: [*neighbours(n, -1, 1), 1], lambda n: n - 1),
        ([1, 2], lambda n: neighbours(n, 1, 2), lambda n: 0),
        ([1, LAST], lambda n: neighbours(n, -2, -1, 1, 2), lambda n: 0),
        (range(1, LENGTH), lambda n: neighbours(n, 1), lambda n: 0),
        ([1], lambda n: [*neighbours(n, 1), max(n // 2, 1)], lambda n: n - 1),
    ],
    ids=["deque", "links to the head", "ladder", "wide deque", "queue in an array", "nested loops"],
)
def test_long_chains_take_few_rounds(ends, links, dominator):
    graph, steps = graph_of([list(ends), *map(links, range(1, LENGTH))], [0]), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sa.graph.retention._LONG_JOB", 0)
        patch.setattr("sa.graph.retention.report_progress", lambda *told: steps.append(told))
        _, paths, tree, _ = Retention.of(graph)
    found = paths.objects[tree.parents[paths.nodes[1:]]]
    assert found.tolist() == list(map(dominator, range(1, LENGTH)))
    assert len(steps) < 30 and steps[-1][1] == steps[-1][2]
