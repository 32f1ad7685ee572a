"""One line from a root to an object, in the words of the program that holds it."""

import re
from contextlib import suppress
from functools import cache, cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.graph.forest import hand_down, nearest_marked
from sa.graph.retention import Retention
from sa.graph.search import Ids
from sa.heap.capture import CapturedHeap
from sa.heap.collections import collection_base, contents_of
from sa.heap.members import Step, step_from
from sa.heap.parked import virtual_thread_kind, with_parked
from sa.heap.paths import GcRoot, describe_roots
from sa.oops.klass import ArrayKlass
from sa.oops.objects import JavaObject

_NODE = re.compile(r"java\.util\.[\w.]+\$\w*(Node|Entry|Index|TreeBin)")
_THREAD_LOCAL = "java.lang.ThreadLocal$ThreadLocalMap"
_HEAD, _TAIL = 16, 48  # objects of a longer path that are looked at
_FIRST_WORDS, _LAST_WORDS = 3, 4
_READ_EACH, _READ_SHAPES = 32, 32  # of many objects, how many get a line of their own
_GAP, _ARROW = "…", " → "
_ROOTS = {"VM": "the VM", "loader": "the VM", "launcher": "the launcher"}


class HeldAlike(NamedTuple):
    """Objects that are held in the same way."""

    nodes: list[int]
    lines: list[str]  # of some of them; they differ in numbers at most

    def merged_line(self) -> str:
        """One line for all the paths, with a * for each number that differs."""
        pieces = zip(*(re.split(r"(\d+)", line) for line in self.lines), strict=True)
        line = "".join(same[0] if len(set(same)) == 1 else "*" for same in pieces)
        return line if len(self.nodes) == 1 else f"{len(self.nodes):,} × {line}"


class JavaRoles:
    """What the search for holders asks about a class."""

    def __init__(self, heap: CapturedHeap) -> None:
        self._shapes = heap.shapes
        self._collections: dict[int, bool] = {}

    def is_unique(self, kind: int) -> bool:
        return kind == self._shapes.mirror

    def is_inner(self, kind: int) -> bool:
        name = self._shapes.names.get(kind, "").replace("/", ".")
        return name.startswith("[") or bool(_NODE.fullmatch(name))

    def is_collection(self, kind: int) -> bool:
        if kind and kind not in self._collections:
            with suppress(Damaged):  # the class was unloaded meanwhile
                self._collections[kind] = bool(collection_base(self._shapes.classes[kind]))
        return self._collections.get(kind, False)


class HolderLines:
    def __init__(self, heap: CapturedHeap, retention: Retention) -> None:
        self._heap, self._retention, self._parents = heap, retention, retention.paths.parents
        self.roles = JavaRoles(heap)
        roots = retention.graph.roots
        self._roots = roots._replace(objects=retention.graph.addresses[roots.objects])
        self._step = cache(lambda address, target: step_from(heap, address, target))
        self._key_name = cache(self._name_key)

    def sort_out(self, groups: list[Ids]) -> list[HeldAlike]:
        """The nodes of all groups by their lines. Each group has its most important first."""
        found: dict[str, HeldAlike] = {}
        for nodes in groups:
            by_shape: dict[int, HeldAlike] = {}
            for index, (node, shape) in enumerate(
                zip(nodes.tolist(), self._shapes(nodes), strict=True)
            ):
                if index < _READ_EACH or (shape not in by_shape and len(by_shape) < _READ_SHAPES):
                    line = self.line(node)
                    alike = found.setdefault(_without_counters(line), HeldAlike([], []))
                    alike.lines.append(line)
                    by_shape.setdefault(shape, alike)
                elif shape in by_shape:
                    alike = by_shape[shape]
                else:
                    line = f"various holders{_ARROW}{_label(self._steps([node])[0])}"
                    alike = by_shape[shape] = found.setdefault(line, HeldAlike([], [line]))
                alike.nodes.append(node)
        return list(found.values())

    def entries(self, node: int) -> int | None:
        """The size of an array or a collection, or of the one that an array is the inside of."""
        parent = int(self._parents[node])
        kind, outer = self._retention.classes_of(np.array([node, parent], np.int32)).tolist()
        if parent and self.roles.is_collection(outer) and self.roles.is_inner(kind):
            node = parent
        with suppress(Damaged):
            held = JavaObject(self._heap.vm, self._address(node))
            if isinstance(held.klass, ArrayKlass):
                return held.length
            return contents.size if (contents := contents_of(held)) else None
        return None

    def line(self, node: int) -> str:
        head, tail = self._path(node)
        root, head = self._root(head)
        words = self._words(head, ends=not tail)
        if root.kind != "class":
            words.insert(0, _root_words(root))
        if tail:
            words += _GAP, *self._words(tail, ends=True)
        words = [word for word, _ in groupby(words)]
        if len(words) > _FIRST_WORDS + _LAST_WORDS + 1:
            words[_FIRST_WORDS:-_LAST_WORDS] = [_GAP]
        is_soft = node >= self._retention.paths.first_soft
        return _ARROW.join(word for word, _ in groupby(words)) + " (softly)" * is_soft

    def _words(self, path: list[int], ends: bool) -> list[str]:
        """A path in words. A collection is one word, and so is a ThreadLocal."""
        steps, roles, words = self._steps(path), self.roles, list[str]()
        kinds = self._retention.classes_of(np.array(path, np.int32)).tolist()
        is_inside = is_wrapper = False
        for index, (step, kind) in enumerate(zip(steps, kinds, strict=True)):
            is_last, label = ends and index == len(path) - 1, _label(step)
            following = steps[index + 1].type if index + 1 < len(steps) else ""
            if is_inside and _is_inside(step, steps[index - 1], roles.is_inner(kind)):
                continue
            if roles.is_collection(kind) and not self._is_added(kind, step.member):
                if not (is_inside and roles.is_collection(kinds[index - 1])):
                    words.append(label)
                elif is_wrapper:
                    words[-1] = label
                is_inside, is_wrapper = True, label.startswith("Collections$")
                continue
            is_inside = False
            if step.type == f"{_THREAD_LOCAL}$Entry" and step.member == "value":
                words.append(self._thread_local(step.address))
            elif is_last or step.member is None:
                words.append(label)
            elif not (step.type.startswith(_THREAD_LOCAL) or following == _THREAD_LOCAL):
                words.append(_through(label, step.member))
        return words

    def _is_added(self, kind: int, member: str | None) -> bool:
        """Whether a member of a collection is one that a subclass has added to the JDK's."""
        with suppress(Damaged):
            base = collection_base(self._heap.shapes.classes[kind])
            is_own = self._heap.shapes.names.get(kind, "").startswith("java/util/")
            return bool(member and base and not is_own and member not in base.instance_fields)
        return False

    def _thread_local(self, entry: int) -> str:
        with suppress(Damaged):
            key = JavaObject(self._heap.vm, entry).ref("referent")
            return self._key_name(key.address if key else 0)
        return "ThreadLocal"

    def _name_key(self, address: int) -> str:
        """A ThreadLocal, by the field that holds it."""
        if not (node := int(self._retention.nodes_at(np.array([address]))[0])):
            return "stale ThreadLocal"
        if not (parent := int(self._parents[node])):
            return "ThreadLocal"
        step = self._steps([parent, node])[0]
        return f"ThreadLocal {_through(_label(step), step.member or '')}"

    def _root(self, path: list[int]) -> tuple[GcRoot, list[int]]:
        """Where a path is said to start.

        A parked thread explains what it holds better than whatever holds the thread.
        """
        heap, nodes = self._heap, np.array(path, np.int32)
        addresses, kinds = self._retention.addresses_of(nodes), self._retention.classes_of(nodes)
        roots, threads, first = self._roots, heap.threads, 0
        if heap.shapes.stack_chunk in kinds:
            passed = addresses[kinds == virtual_thread_kind(heap)]
            roots, threads = with_parked(heap, roots, passed)
            is_parked = np.isin(addresses, roots.objects[roots.threads >= len(heap.threads)])
            # What a frame holds comes right after its stack. The stack itself is the thread's.
            is_local = is_parked & (np.roll(kinds, 1) == heap.shapes.stack_chunk)
            is_local[0] = False
            starts = np.flatnonzero(
                is_local if is_local.any() else is_parked & np.isin(addresses, passed)
            )
            first = int(starts[-1]) if len(starts) else 0
        own = roots.at(int(addresses[first]))
        described = describe_roots(heap, own, threads)
        root = next((each for each in described if each.kind == "thread"), described[0])
        return root, path[first:]

    def _path(self, node: int) -> tuple[list[int], list[int]]:
        """The nodes from a root to this one. A long path has two parts, without its middle."""
        tail = self._climb(node, _HEAD + _TAIL)
        if not self._parents[tail[0]]:
            return tail, []
        return self._climb(int(self._heads[node]), _HEAD), tail[-_TAIL:]

    def _climb(self, node: int, limit: int) -> list[int]:
        path = [node]
        while len(path) < limit and (node := int(self._parents[node])):
            path.append(node)
        return path[::-1]

    @cached_property
    def _heads(self) -> Ids:
        depths = np.ones(len(self._parents), np.int32)
        depths[0] = 0
        hand_down(self._parents, depths)
        return nearest_marked(self._parents, depths <= _HEAD)

    def _shapes(self, nodes: Ids) -> list[int]:
        """A hash of the classes on each node's path, less those of collections' inner nodes."""
        shapes, graph = np.zeros(len(nodes), np.int64), self._retention.graph
        for _ in range(_HEAD if len(nodes) > _READ_EACH else 0):
            kinds = self._retention.classes_of(nodes)
            inner = [each for each in np.unique(kinds).tolist() if self.roles.is_inner(each)]
            is_static = (kinds == self._heap.shapes.mirror) & (self._parents[nodes] == 0)
            own = np.where(is_static, len(graph.class_names) + nodes, kinds)
            shapes = np.where(
                (nodes == 0) | np.isin(kinds, inner), shapes, shapes * 1_000_003 + own
            )
            nodes = self._parents[nodes]
        return list(shapes.tolist())

    def _steps(self, path: list[int]) -> list[Step]:
        return [self._step(*hop) for hop in pairwise([*map(self._address, path), 0])]

    def _address(self, node: int) -> int:
        return int(self._retention.graph.addresses[self._retention.paths.objects[node]])


def _label(step: Step) -> str:
    """The class of a step, without its package."""
    prefix = "class " if step.type.startswith("class ") else ""
    return prefix + step.type.removeprefix(prefix).partition("/")[0].rpartition(".")[2]


def _is_inside(step: Step, before: Step, is_inner: bool) -> bool:
    """Whether an object that a collection leads to is part of it, and not one of its elements."""
    is_element = before.type.endswith("[]") or before.member in ("key", "value", "val", "item")
    return is_inner and not (is_element and step.type.endswith("[]"))


def _through(label: str, member: str) -> str:
    if member.startswith(("[", "<")) or (label.startswith("class ") and member == "classLoader"):
        return label
    return f"{label.removeprefix('class ')}.{member.rpartition('.')[2]}"


def _root_words(root: GcRoot) -> str:
    if root.thread is None:
        return _ROOTS.get(root.kind, root.kind)
    thread = f'thread "{root.thread}"'
    if root.kind == "thread":
        return thread
    return f"{thread}{_ARROW}{f'local of {root.frame}' if root.frame else root.kind}"


def _without_counters(line: str) -> str:
    """A line without the numbers in names of threads and generated classes.

    They tell no two holders apart.
    """
    return re.sub(r'^thread "[^"]*"|\$\w*|:\d+\)', lambda part: re.sub(r"\d+", "0", part[0]), line)
