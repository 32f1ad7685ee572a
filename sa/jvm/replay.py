"""Compilations and their replay files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.ci.compilation import Compilation
    from sa.ci.fault import Fault
    from sa.ci.replay import Replay


class ReplayQueries(Basics):
    def compilations(self) -> list[Compilation]:
        """What C1 and C2 are compiling. If there is any, a live VM is paused to copy it.

        for compilation in vm.compilations():
            print(compilation.thread, compilation.method, len(compilation.inline_tree))
            print(compilation.replay())
        """
        from sa.ci.compilation import compilations

        return compilations(self)

    def replay(
        self, method: str | None = None, compile_id: int | None = None, *, secrets: bool = False
    ) -> Replay:
        """The replay of a compiled method or, by default, of the compilation in flight.

        Of several in flight it takes the one that crashed. Of several versions of one method it
        takes the one in use at the highest tier. Computed strings are masked, unless `secrets`.

        replay = vm.replay("java.util.HashMap.putVal")
        print(replay.text)
        replay.bundle("putval")
        """
        from sa.ci.replay import choose_replay

        def fault() -> Fault:
            from sa.triage.fault import fault_of  # it loads the unwinder

            return fault_of(self)

        return choose_replay(self, method, compile_id, secrets, fault)
