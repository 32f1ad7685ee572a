"""Compilations and their replay files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.ci.compilation import Compilation


class ReplayQueries(Basics):
    def compilations(self) -> list[Compilation]:
        """What C1 and C2 are compiling. A live VM is paused while their records are copied.

        for compilation in vm.compilations():
            print(compilation.thread, compilation.method, len(compilation.inline_tree))
            print(compilation.replay())
        """
        from sa.ci.compilation import compilations

        return compilations(self)
