"""`report`: one HTML page, made of the files in page/ and the data that they draw."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sa.output import whole_file
from sa.render.page import one_file_page
from sa.render.report.data import page_data
from sa.render.secrets import secrets_line
from sa.render.text import Line, Styled, size
from sa.report.gather import Report

_STYLES = ("page", "lists", "drawings", "narrow")
_SCRIPTS = ("dom", "table", "layout", "graph", "method", "treemap", "threads", "sections", "main")


class Page(NamedTuple):
    path: Path
    size: int  # in bytes


def as_html(report: Report) -> str:
    styles = [f"report/page/{name}.css" for name in _STYLES]
    scripts = [f"report/page/{name}.js" for name in _SCRIPTS]
    return one_file_page("sa report", styles, scripts, page_data(report))


def write_html(report: Report, output: str | os.PathLike[str], *, force: bool = False) -> Page:
    """Write the page whole or not at all, and over an existing file only with `force`."""
    content = as_html(report).encode()
    with whole_file(output, force) as file:
        file.write(content)
    return Page(Path(output).expanduser(), len(content))


def as_json(report: Report, page: Page) -> dict[str, Any]:
    return {
        "file": str(page.path),
        "bytes": page.size,
        "secrets": report.has_secrets,
        "left_out": report.left_out,
        "missing": report.missing,
    }


def as_text(report: Report, page: Page) -> Iterator[Line]:
    yield f"Wrote {page.path} ({size(page.size)})."
    yield secrets_line(report.has_secrets, report.left_out)
    if pause := report.histogram and report.histogram.pause_seconds:
        yield Styled(f"The histogram paused the VM for {1000 * pause:,.0f} ms.", "dim")
