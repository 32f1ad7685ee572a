"""Profiles, deoptimizations and findings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.profiles.deopts import DeoptHistory
    from sa.profiles.flow import FlowGraph
    from sa.profiles.profile import MethodProfile
    from sa.runtime.events import Event
    from sa.why.explain import Explanation
    from sa.why.finding import Finding


class ProfileQueries(Basics):
    def profiles(self, pattern: str | None = None, limit: int = 0) -> list[MethodProfile]:
        """The profiles of the matching methods, or every profile, hottest first.

        A `limit` keeps only that many, and saves the time to decode the others.

        for site in vm.profiles("HashMap.putVal")[0].sites:
            print(site.line, site.bytecode, site.hits, site.probability, site.receivers)
        """
        from sa.profiles.decode import method_profiles

        return method_profiles(self, pattern, limit)

    def flow_graph(self, profile: MethodProfile) -> FlowGraph:
        """A method's basic blocks, and the edges between them with the profile's counts.

        graph = vm.flow_graph(vm.profiles("HashMap.putVal")[0])
        never_taken = [edge for edge in graph.edges if edge.hits == 0]
        """
        from sa.profiles.flow import flow_graph

        return flow_graph(self, profile)

    def deopts(self, pattern: str | None = None) -> DeoptHistory:
        """The matching methods that trapped or lost their code, and the VM's last such events.

        for method in vm.deopts().methods[:10]:
            print(method, method.decompiles, [(trap.line, trap.reason) for trap in method.traps])
        """
        from sa.profiles.deopts import deopt_history

        return deopt_history(self, pattern)

    def findings(self, pattern: str | None = None, *, seconds: float = 2) -> list[Finding]:
        """What makes the VM slow, the costliest first. These are the `findings` of `why`.

        for finding in vm.findings(seconds=0):
            print(finding.kind, finding.method, finding.line, finding.message)
        """
        return self.why(pattern, seconds=seconds).findings

    def why(self, pattern: str | None = None, *, seconds: float = 2) -> Explanation:
        """Watch a running VM without pausing it, and rank what makes it slow by its share.

        With 0 seconds, and in a core or an idle VM, the findings are ranked by their counts.

        answer = vm.why(seconds=0.5)
        for finding in answer.findings:
            print(finding.share, finding.kind, finding.message)
        print(len(answer.dormant), "more cost nothing now")
        """
        from sa.why.explain import explain

        return explain(self, pattern, seconds)

    def events(self) -> list[Event]:
        """The last entries of the VM's event rings, oldest first, as a crash log would show them.

        for event in vm.events()[-10:]:
            print(f"{event.time:.3f}", event.ring, event.text)
        """
        from sa.runtime.events import recent_events

        return recent_events(self)
