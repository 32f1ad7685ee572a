"""The Java heap."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.heap.fields import ViewName
    from sa.heap.histogram import Histogram
    from sa.heap.hprof import HeapDump
    from sa.heap.paths import Referrers, RootPath
    from sa.heap.search import Instances
    from sa.heap.tree import Node
    from sa.oops.objects import JavaObject


class HeapQueries(Basics):
    def histogram(self, live: bool = False) -> Histogram:
        """Instances and bytes by class, largest first, and how full the heap is.

        With `live`, only the objects that a full collection would keep are counted.

        for usage in vm.histogram().classes[:10]:
            print(usage.name, usage.instances, usage.bytes)
        """
        self.target.expect_pause()  # the tracer starts while numpy loads
        from sa.heap.histogram import histogram

        return histogram(self, live)

    def dump_heap(
        self,
        output: str | os.PathLike[str],
        *,
        live: bool = False,
        compress: bool | None = None,
        force: bool = False,
    ) -> HeapDump:
        """Write an HPROF file, whole or not at all. By default a name in .gz is compressed.

        print(vm.dump_heap("heap.hprof.gz", live=True).objects)
        """
        self.target.expect_pause()
        from sa.heap.hprof import dump_heap

        path = Path(output).expanduser()
        return dump_heap(
            self, path, live, path.suffix == ".gz" if compress is None else compress, force
        )

    def inspect(
        self,
        what: int | str,
        depth: int = 1,
        limit: int | None = 100,
        ctype: str | None = None,
        *,
        view: ViewName = "both",
        retained: bool = False,
    ) -> Node:
        """A Java object, a class's statics or a struct of the VM, opened `depth` levels deep.

        `what` is an address, a class, or a path from either. `limit` is how many elements of each
        array and collection are read. `ctype` names the C++ type of a struct that sa cannot make
        out. A collection has its `elements` if `view` is "contents", its private `fields` if it is
        "raw", or "both". `retained` adds each object's retained size, at the cost of `leaks()`.

        print(vm.inspect("java.lang.Integer")["MAX_VALUE"].value)
        """
        if retained:
            from sa.heap.leaks import inspect_retained
            from sa.heap.naming import object_finder

            return inspect_retained(self, object_finder(self, what), depth, limit, view)
        from sa.explore.inspect import inspect

        return inspect(self, what, depth, limit, ctype, view)

    def instances(self, pattern: str, live: bool = False) -> list[JavaObject]:
        """The objects of the matching classes, without those of their subclasses.

        They are read when they are used, and a collection moves them, so hold a live VM meanwhile:

        with vm.paused():
            names = [thread["name"].text for thread in vm.instances("java.lang.Thread")]
        """
        from sa.heap.naming import classes_named
        from sa.heap.search import instances_of

        return instances_of(
            self, *(each.address for each in classes_named(self, pattern)), live=live
        )

    def inspect_instances(
        self,
        pattern: str,
        depth: int = 0,
        limit: int | None = 100,
        live: bool = False,
        *,
        view: ViewName = "both",
        retained: bool = False,
    ) -> Instances:
        """How many objects the matching classes have, and the first `limit` as `inspect` has them.

        With `retained` they are the live ones, and those that retain most come first.

        for node in vm.inspect_instances("java.lang.Thread", depth=1).shown:
            print(node["name"].value)
        """
        from sa.heap.naming import classes_named
        from sa.heap.search import describe_instances

        klasses = [each.address for each in classes_named(self, pattern)]
        if retained:
            from sa.heap.leaks import largest_instances

            return largest_instances(self, klasses, depth, limit, view)
        return describe_instances(self, klasses, depth, limit, live, view)

    def path_to(self, what: int | str) -> RootPath:
        """The shortest path from a GC root to an object, which is named as for `inspect`.

        for step in vm.path_to("java.lang.System.props").steps:
            print(step.type, step.member)
        """
        self.target.expect_pause()
        from sa.heap.naming import object_finder
        from sa.heap.paths import path_to

        return path_to(self, object_finder(self, what))

    def referrers(self, what: int | str, limit: int | None = None) -> Referrers:
        """The roots and the reachable objects that refer to an object.

        print(vm.referrers("java.lang.System.out").total)
        """
        self.target.expect_pause()
        from sa.heap.naming import object_finder
        from sa.heap.paths import referrers

        return referrers(self, object_finder(self, what), limit)
