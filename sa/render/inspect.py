"""`inspect`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.heap.tree import BOX_NAMES
from sa.render.text import Line, Styled, shown_of, size, table

if TYPE_CHECKING:
    from sa.heap.members import Step
    from sa.heap.paths import GcRoot, Referrers, RootPath
    from sa.heap.search import Instances
    from sa.heap.tree import Node

_LONG_TEXT = 200  # characters of a string that is not itself what was asked for
_QUOTED = ("java.lang.String", "char*", "Symbol")
_BOXES = {f"java.lang.{name}" for name in BOX_NAMES}
_ROOTS = {
    "class": "a class that is never unloaded",
    "frame": "a frame",
    "thread": "a running thread",
    "JNI local": "a JNI local reference",
    "JNI global": "a JNI global reference",
    "launcher": "a JNI local reference of the launcher",
    "VM": "the VM itself",
    "loader": "the VM, for a class loader that is never unloaded",
    "weak": "a weak table of the VM",
}


def as_text(node: Node, indent: str = "", is_raw: bool = False) -> Iterator[Line]:
    name = node.name if len(node.name) <= _LONG_TEXT else f"{node.name[:_LONG_TEXT]}…"
    label = (Styled(name, "cyan"), " = ") if name else ()
    is_number = indent and not is_raw and node.type in _BOXES and node.value is not None
    yield indent, *label, *([_literal(node, True)] if is_number else _describe(node, not indent))
    if node.key and node.key.value is None and node.key.address:
        yield from as_text(node.key, indent + "  ", is_raw)
    for member in node.members:
        yield from as_text(member, indent + "  ", is_raw)
    shown, total = (node.elements, node.size) if node.collection else (node.fields, node.length)
    if shown is not None and ((total is None and node.collection) or len(shown) < (total or 0)):
        more = "There are" if total is None else f"{total - len(shown):,}"
        yield indent + "  ", Styled(f"{more} more; --limit 0 shows all.", "dim")


def instances_text(instances: Instances, is_raw: bool) -> Iterator[Line]:
    for node in instances.shown:
        yield from as_text(node, is_raw=is_raw)
    if len(instances.shown) == instances.total:
        yield Styled(f"{instances.total:,} in all.", "dim")
    yield from shown_of(len(instances.shown), instances.total, "instances")


def path_text(path: RootPath, limit: int | None) -> Iterator[Line]:
    if path.root is None:
        yield f"The object at {path.address:#x} is unreachable: no root leads to it."
        return
    yield Styled("Held by ", "bold"), _root(path.root)
    rows = [_row(step) for step in path.steps]
    if limit and (skipped := len(rows) - limit) > 1:
        note = Styled(f"{skipped:,} more; --limit 0 shows all.", "dim")
        rows[(limit + 1) // 2 : (limit + 1) // 2 + skipped] = [("", note, "")]
    yield from table(("ADDRESS", "OBJECT", "THROUGH"), rows)
    if path.is_weak:
        yield Styled("It is only weakly reachable, so a collection may free it.", "yellow")


def referrers_text(referrers: Referrers) -> Iterator[Line]:
    yield from ((Styled("Held by ", "bold"), _root(root)) for root in referrers.roots)
    if referrers.objects:
        yield from table(("ADDRESS", "OBJECT", "THROUGH"), map(_row, referrers.objects))
    else:
        yield f"No reachable object refers to {referrers.address:#x}."
    yield from shown_of(len(referrers.objects), referrers.total, "objects")


def _row(step: Step) -> tuple[str, str, str]:
    return f"{step.address:#x}", step.type, step.member or ""


def _root(root: GcRoot) -> str:
    text = f"the frame {root.frame}" if root.frame else _ROOTS[root.kind]
    return f'{text} in thread "{root.thread}"' if root.thread else text


def _describe(node: Node, is_whole: bool) -> Iterator[str]:
    if node.problem:
        yield Styled(f"? ({node.problem})", "red")
    elif node.address is None:
        yield _literal(node, is_whole)
    elif node.address == 0:
        yield "null"
    else:
        if node.value is not None:
            yield _literal(node, is_whole) + "  "
        kind = node.type if node.length is None else node.type.replace("[]", f"[{node.length}]", 1)
        yield Styled(f"{kind} at {node.address:#x}", "dim" if node.value is not None else "bold")
        if node.collection:
            yield ", " + count_of(node.size, node.collection == "map")
        if node.retained is not None:
            yield Styled(f"  retains {size(node.retained)}", "yellow")
        if node.is_repeat:
            yield Styled("  (shown elsewhere)", "dim")


def count_of(count: int | None, is_map: bool) -> str:
    one, several = ("entry", "entries") if is_map else ("element", "elements")
    return f"1 {one}" if count == 1 else f"{'many' if count is None else f'{count:,}'} {several}"


def _literal(node: Node, is_whole: bool) -> str:
    value = node.value
    if not isinstance(value, str):
        return json.dumps(value)
    if node.type in ("char", "java.lang.Character"):
        return f"'{value}'"
    if node.type not in _QUOTED:
        return value
    if is_whole or len(value) <= _LONG_TEXT:
        return json.dumps(value, ensure_ascii=False)
    return f"{json.dumps(value[:_LONG_TEXT], ensure_ascii=False)}… ({len(value):,} characters)"
