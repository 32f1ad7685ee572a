"""One-file HTML pages. Text from the VM is only in their JSON, which is never parsed as markup."""

import json
from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files
from string import Template


def one_file_page(title: str, styles: Iterable[str], scripts: Iterable[str], data: object) -> str:
    """`styles` and `scripts` are paths below this package."""
    style = "\n".join(map(_asset, styles))
    script = "\n".join(['"use strict";', *map(_asset, scripts)])
    text = json.dumps(data, separators=(",", ":"), check_circular=False)
    return Template(_asset("page.html")).substitute(
        title=title,
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data=text.replace("<", "\\u003c"),  # so that nothing in it can end its element
    )


def _asset(path: str) -> str:
    return files("sa.render").joinpath(path).read_text(encoding="utf-8")


def _hash(content: str) -> str:
    """What the page's Content-Security-Policy knows its own style and script by."""
    return f"sha256-{b64encode(sha256(content.encode()).digest()).decode()}"
