"""Threads, crashes, properties and performance counters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.runtime.stacks.results import ThreadStack


class ThreadQueries(Basics):
    def threads(
        self,
        *,
        native: bool = False,
        locals: bool = False,
        references: bool = False,
        parked_virtual: bool = True,
    ) -> list[ThreadStack]:
        """Every thread with its stack. A live VM is paused only while the stacks are copied.

        `native` adds `mixed_frames` and the threads that run no Java code. `locals` and
        `references` fill in the like-named fields of each frame.

        for thread in vm.threads():
            print(thread.name, thread.state, *thread.frames[:1])
        """
        from sa.runtime.stacks.describe import Options
        from sa.runtime.stacks.dump import thread_dump

        return thread_dump(self, Options(native, locals, references, parked_virtual))

    def deadlocks(self, threads: list[ThreadStack] | None = None) -> list[list[ThreadStack]]:
        """The cycles of threads that wait for each other's locks, in a new dump or in `threads`.

        for cycle in vm.deadlocks():
            print(" -> ".join(thread.label for thread in cycle))
        """
        from sa.runtime.stacks.results import find_deadlocks

        return find_deadlocks(self.threads() if threads is None else threads)
