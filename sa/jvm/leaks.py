"""Who retains the heap."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.heap.leak_results import Holder, Leaks, LoaderGroup, RetainedByClass


class LeakQueries(Basics):
    def leaks(self, depth: int = 0) -> Leaks:
        """The few objects in which the live heap gathers, each with one line from a root.

        With `depth`, each holder also has so many levels of the `parts` that it retains.

        for holder in vm.leaks().holders:
            print(holder.retained, holder.held_by)
        """
        from sa.heap.leaks import leaks

        return leaks(self, depth)

    def holder(self, what: int | str, depth: int = 2) -> Holder:
        """What any object retains, `depth` levels down. It is named as for `inspect`.

        for part in vm.holder("java.lang.System.props").parts:
            print(part.instances, part.class_name, part.retained)
        """
        from sa.heap.leaks import holder_at
        from sa.heap.naming import object_finder

        return holder_at(self, object_finder(self, what), depth)

    def retained_by_class(self) -> list[RetainedByClass]:
        """For each class what its live instances retain, largest first.

        print(vm.retained_by_class()[0])
        """
        from sa.heap.leaks import retained_by_class

        return retained_by_class(self)

    def loader_groups(self) -> list[LoaderGroup]:
        """The class loaders, grouped by what keeps them alive, with the most metaspace first.

        for group in vm.loader_groups():
            print(group.instances, group.metaspace, group.held_by)
        """
        from sa.heap.leaks import class_loaders

        return class_loaders(self)
