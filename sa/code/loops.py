"""The loops of an nmethod in which a thread can go round without meeting a safepoint.

They are the cycles that are left in its flow graph once every poll and every call at which the VM
can stop the thread has been taken out.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

from sa.code.machine import Effect

_INDIRECT_JUMPS = ("jmp", "br", "bctr")

_Graph = dict[int, list[int]]  # the successors of each block, which is named by its first index


def loops_between(
    effects: Sequence[Effect], stops: Collection[int], entries: Collection[int]
) -> list[list[Effect]]:
    """Each loop's instructions. `stops` are the addresses of safepoints, `entries` of ways in."""
    index_of = {effect.instruction.address: index for index, effect in enumerate(effects)}
    jumps = {
        index: index_of[effect.target]
        for index, effect in enumerate(effects)
        if not effect.is_call and effect.target in index_of and effect.target is not None
    }
    if not any(goal <= index for index, goal in jumps.items()):
        return []
    ends = (index + 1 for index, it in enumerate(effects) if index in jumps or not it.falls_through)
    blocks = dict(pairwise(sorted({0, *jumps.values(), *ends, len(effects)})))
    graph: _Graph = {}
    for first, end in blocks.items():
        graph[first] = [jumps[end - 1]] if end - 1 in jumps else []
        graph[first] += [end] if effects[end - 1].falls_through and end in blocks else []
    # A switch's table is not read. Its cases are among the blocks that nothing else leads to.
    reached = {goal for goals in graph.values() for goal in goals}
    cases = [
        it for it in blocks if it not in reached and effects[it].instruction.address not in entries
    ]
    graph[-1] = cases
    for first, end in blocks.items():
        last = effects[end - 1]
        if any(effect.instruction.address in stops for effect in effects[first:end]):
            graph[first] = []
        elif last.target is None and last.instruction.mnemonic in _INDIRECT_JUMPS:
            graph[first] = [-1]
    return [
        [effect for first in cycle if first >= 0 for effect in effects[first : blocks[first]]]
        for cycle in sorted(map(sorted, _cycles(graph)))
    ]


def _cycles(graph: _Graph) -> Iterator[list[int]]:
    """The strongly connected components that have an edge, by Kosaraju's two searches."""
    reverse: _Graph = defaultdict(list)
    for node, goals in graph.items():
        for goal in goals:
            reverse[goal].append(node)
    order, seen = _finishing_order(graph, graph, set()), set[int]()
    for node in reversed(order):
        component = _finishing_order(reverse, [node], seen)
        if len(component) > 1 or (component and node in graph[node]):
            yield component


def _finishing_order(graph: _Graph, roots: Iterable[int], seen: set[int]) -> list[int]:
    order: list[int] = []
    path: list[int] = []
    ahead = [iter(roots)]
    while ahead:
        node = next((each for each in ahead[-1] if each not in seen), None)
        if node is None:
            ahead.pop()
            order += [path.pop()] if path else []
        else:
            seen.add(node)
            path.append(node)
            ahead.append(iter(graph[node]))
    return order
