"""`report`: one HTML page, made of the files in page/ and the data that they draw."""

import os
from collections.abc import Iterator
from pathlib import Path

from sa.output import whole_file
from sa.render.page import one_file_page
from sa.render.record.files import FLAME_SCRIPT, FLAME_STYLE
from sa.render.report.data import page_data
from sa.render.report.summary import symptoms
from sa.render.secrets import secrets_line
from sa.render.text import Line, Styled, size
from sa.report.results import Report, WrittenReport

_STYLES = ("page", "lists", "drawings", "narrow")
_SCRIPTS = (
    *("dom", "search", "table", "layout", "graph", "address", "method", "treemap", "threads"),
    *("troubles", "memory", "sections", "main"),
)


def as_html(report: Report) -> str:
    styles = [FLAME_STYLE, *(f"report/page/{name}.css" for name in _STYLES)]
    scripts = [FLAME_SCRIPT, *(f"report/page/{name}.js" for name in _SCRIPTS)]
    return one_file_page("sa report", styles, scripts, page_data(report))


def write_html(
    report: Report, output: str | os.PathLike[str], *, force: bool = False
) -> WrittenReport:
    """Write the page whole or not at all, and over an existing file only with `force`."""
    content = as_html(report).encode()
    with whole_file(output, force) as file:
        file.write(content)
    path, summary = Path(output).expanduser(), symptoms(report)
    return WrittenReport(
        path, len(content), summary, report.has_secrets, report.left_out, report.missing
    )


def as_text(report: Report, page: WrittenReport) -> Iterator[Line]:
    for each in page.summary:
        yield Styled(f"{each.label}: ", "red" if each.is_severe else "yellow"), each.message
        if each.next_command:
            yield Styled("  Next: ", "bold"), each.next_command
    yield f"Wrote {page.path} ({size(page.size)})."
    yield secrets_line(page.has_secrets, page.left_out)
    for what, part in (("The histogram", report.histogram), ("The holders", report.leaks)):
        if part and part.pause_seconds:
            yield Styled(f"{what} paused the VM for {1000 * part.pause_seconds:,.0f} ms.", "dim")
