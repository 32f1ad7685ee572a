"""`report`: one HTML page, made of the files in page/ and the data that they draw."""

import json
import os
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from sa.output import whole_file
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
    """The page. Text from the VM is only in its JSON, and the scripts never parse it as markup."""
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    data = json.dumps(page_data(report), separators=(",", ":"), check_circular=False)
    return Template(_asset("report.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data=data.replace("<", "\\u003c"),  # so that nothing in it can end its element
    )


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


def _asset(name: str) -> str:
    return (files(__name__) / "page" / name).read_text(encoding="utf-8")


def _hash(content: str) -> str:
    """What the page's Content-Security-Policy knows its own style and script by."""
    return f"sha256-{b64encode(sha256(content.encode()).digest()).decode()}"
