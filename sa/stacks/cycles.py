"""Cycles of threads in which each waits for the next."""

from sa.stacks.results import ThreadStack


def awaited_by(thread: ThreadStack) -> list[ThreadStack]:
    """The threads that must all go on before it can. A wait for an end may be given up."""
    if thread.blocked_by:
        return [thread.blocked_by]
    is_timed = thread.state == "TIMED_WAITING"
    return [
        each.thread
        for each in thread.waits_for
        if not (is_timed and each.role in ("joined", "runner"))
    ]


def cycles_of_waits(threads: list[ThreadStack]) -> list[list[ThreadStack]]:
    """The cycles of threads that wait for each other.

    No two share a thread. One that waits for itself is a cycle of its own.
    """
    edges = {each: awaited_by(each) for each in threads if each.blocked_by or each.waits_for}
    cycles = [[thread] for thread, others in edges.items() if thread in others]
    done = {cycle[0] for cycle in cycles}
    for first in edges:
        path = {} if first in done else {first: iter(edges[first])}
        while path:
            newest = next(reversed(path))
            following = next((it for it in path[newest] if it in edges and it not in done), None)
            if following is None:
                done.add(path.popitem()[0])
            elif following not in path:
                path[following] = iter(edges[following])
            else:
                cycle: list[ThreadStack] = []
                while following in path:
                    cycle.append(path.popitem()[0])
                done.update(cycle)
                cycles.append(cycle[::-1])
    return cycles
