"""Following long chains of objects, which would otherwise take a step in Python for each link.

A collector lays a chain out in its order. So take everything that looks like an object in the
megabyte around a link, read all their references at once, and search that small graph. What only
looks like an object does no harm, since no reference leads to it.
"""

from typing import NamedTuple

import numpy as np

from sa.graph.search import breadth_first
from sa.heap.edges import EdgeReader, Wanted
from sa.heap.shapes import Ints

_WINDOW = 1 << 17  # words


class Chains(NamedTuple):
    """What lies in one window, and can be reached inside it."""

    reached: Ints  # the places of the objects whose references were followed
    exits: Ints  # the addresses of all else that they refer to
    untouched: Ints  # the starts that are not among the reached


def follow_chains(reader: EdgeReader, wanted: Wanted, starts: Ints, near: int) -> Chains:
    """Follow linked objects through one window of the image, all at once.

    It begins at those of the places `starts` that lie in the window of the place `near`.
    """
    image, first = reader.image, near - near % _WINDOW
    offsets, kinds = reader.shapes.candidates(image.words[first:], _WINDOW)
    places = first + offsets.compress(reader.are_simple(first + offsets, kinds))
    numbers = np.full(_WINDOW + 2, -1, np.int32)  # by offset, with one for all outside at each end
    numbers[places - (first - 1)] = np.arange(len(places), dtype=np.int32)
    sources = numbers.take(starts - (first - 1), mode="clip")
    if (sources < 0).all():
        return Chains(starts[:0], starts[:0], starts)
    owners, addresses, _ = reader.edges_in_order(places, wanted)
    targets = numbers.take(image.places(addresses) - (first - 1), mode="clip")
    stays = targets >= 0
    first_edges = np.zeros(len(places) + 1, np.int32)
    np.cumsum(np.bincount(owners.compress(stays), minlength=len(places)), out=first_edges[1:])
    reached = breadth_first(first_edges, targets.compress(stays), sources[sources >= 0]).reached
    is_reached = np.zeros(len(places), np.bool_)
    is_reached[reached] = True
    exits = addresses.compress(is_reached.take(owners) & ~stays)
    return Chains(places.compress(is_reached), exits, starts[sources < 0])
