"""`info`."""

from collections.abc import Iterator
from typing import Any

from sa.jvm import Jvm
from sa.render.text import Line, pairs


def as_json(vm: Jvm) -> dict[str, Any]:
    return {"version": vm.version, "gc": vm.gc, "arguments": vm.arguments, "main": vm.main}


def as_text(vm: Jvm) -> Iterator[Line]:
    facts = as_json(vm) | {"arguments": " ".join(vm.arguments)}
    yield from pairs((name, value or "-") for name, value in facts.items())
