"""What the VM is, and how often its methods ran."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from sa.gc.registry import collector_name
from sa.hotspot import launch
from sa.hotspot.vm import HotSpot

if TYPE_CHECKING:
    from sa.hotspot.flags import Flag
    from sa.runtime.counts import MethodCounts


class Basics(HotSpot):
    def __repr__(self) -> str:
        return f"<Jvm {self.version}, {self.target.name}>"

    def paused(self) -> AbstractContextManager[None]:
        """Hold a live VM still inside the block, so that several queries see one state.

        It does nothing on a core. The VM runs on when the block ends, or if this process dies.
        It also does if this process is stopped or blocks in a write, with an `Incomplete` warning.
        It waits up to three seconds for a collection to end, since objects are half moved in one.
        """
        from sa.gc.moving import paused

        return paused(self, patient=True)

    @property
    def gc(self) -> str:
        """The collector: "G1", "Parallel", "Serial", "CMS", "ZGC", "Shenandoah" or "Epsilon"."""
        return collector_name(self)

    @property
    def arguments(self) -> list[str]:
        """The VM's options, such as ["-Xmx1g"]."""
        return launch.vm_arguments(self)

    @property
    def command(self) -> str | None:
        """The main class or jar with the program's arguments. An embedded VM has none."""
        return launch.java_command(self)

    @property
    def main(self) -> str | None:
        """The main class or jar."""
        return launch.main_of(command) if (command := self.command) else None

    def list_flags(self, pattern: str | None = None) -> list[Flag]:
        """The -XX flags with their types and origins, by name. `vm.flags[name]` is one value.

        changed = [flag for flag in vm.list_flags() if flag.origin != "default"]
        """
        return self.flags.search(pattern)

    def methods(self, pattern: str | None = None, examined: int = 0) -> list[MethodCounts]:
        """The counts of the matching methods, hottest first. It never pauses the VM.

        To show that a count is exact takes a search of the whole VM. With `examined`, only that
        many of the hottest can be exact, which as a rule saves the search.

        for method in vm.methods("java.util.HashMap.*"):
            print(method, method.invocation_count, method.tier)
        """
        from sa.runtime.counts import method_counts

        return method_counts(self, pattern, examined)
