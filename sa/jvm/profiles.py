"""Profiles, deoptimizations and findings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.runtime.events import Event


class ProfileQueries(Basics):
    def events(self) -> list[Event]:
        """The last entries of the VM's event rings, oldest first, as a crash log would show them.

        for event in vm.events()[-10:]:
            print(f"{event.time:.3f}", event.ring, event.text)
        """
        from sa.runtime.events import recent_events

        return recent_events(self)
