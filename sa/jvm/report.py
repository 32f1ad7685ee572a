"""The report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.report.results import Report


class ReportQueries(Basics):
    def report(
        self,
        pattern: str | None = None,
        *,
        secrets: bool = False,
        histogram: bool = True,
        holders: bool | None = None,
        seconds: float = 1,
    ) -> Report:
        """Gather all that the HTML report shows. A part that cannot be read costs only itself.

        The methods that match `pattern` get a control-flow graph, beside the notable ones.
        `secrets` keeps the system properties and all arguments. The histogram pauses a live VM
        briefly, and `holders` while its heap is copied; None adds them only for a core whose
        heap is small or has run out. A running VM is sampled for `seconds`.

        from sa.render.report import write_html

        write_html(vm.report(), "report.html")
        """
        from sa.report.gather import gather_report

        return gather_report(
            self,
            pattern,
            secrets=secrets,
            with_histogram=histogram,
            with_holders=holders,
            seconds=seconds,
        )
