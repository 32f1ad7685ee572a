"""`replay`, where it has more to say than the file itself."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote
from typing import TYPE_CHECKING, Any

from sa.render.text import Line, Styled, method_keys, method_label, pairs

if TYPE_CHECKING:
    from sa.ci.bundle import Bundle
    from sa.ci.replay import Replay
    from sa.ci.rerun import Outcome

_MAX_MISSING = 10


def as_json(replay: Replay, bundle: Bundle | None, outcome: Outcome | None) -> dict[str, Any]:
    return {
        "id": replay.compile_id,
        "tier": replay.tier,
        **method_keys(replay.method),
        "reconstruction": replay.is_reconstruction,
        "replay": replay.text,
        "bundle": bundle and bundle._asdict() | {"folder": str(bundle.folder)},
        "run": outcome
        and outcome._asdict()
        | {
            "missing": [method_keys(method) for method in outcome.missing],
            "same_inline_tree": outcome.same_inline_tree,
            "same_code_size": outcome.same_code_size,
        },
    }


def as_text(replay: Replay, bundle: Bundle | None, outcome: Outcome | None) -> Iterator[Line]:
    if not bundle and not outcome:
        yield from replay.text.splitlines()
        return
    rows = [
        ("Compilation", f"{replay.compile_id}, tier {replay.tier}, {method_label(replay.method)}")
    ]
    if bundle:
        rows.append(("Bundle", f"{bundle.folder}, with {len(bundle.classes):,} classes"))
        rows.append(("To replay", quote(str(bundle.folder / "run.sh"))))
    if outcome:
        rows += [("Replayed by", outcome.java), ("Inline tree", _tree(outcome))]
        rows.append(("Code size", _size(outcome)))
    yield from pairs(rows)
    for method in outcome.missing[:_MAX_MISSING] if outcome else ():
        yield f"  not inlined: {method_label(method)}"


def _tree(outcome: Outcome) -> str:
    total = outcome.original_inlinees
    if total is None:
        return "not compared, since C1 reports none"
    if outcome.same_inline_tree:
        return Styled(f"the same: all {total} inlinees", "green")
    return Styled(f"differs: {total - len(outcome.missing)} of {total} inlinees", "yellow")


def _size(outcome: Outcome) -> str:
    now, before = outcome.replayed_size, outcome.original_size
    if not before:
        return f"{now:,} bytes; the original was not finished"
    if outcome.same_code_size:
        return Styled(f"the same: {now:,} bytes", "green")
    return Styled(f"differs: {now:,} bytes for {before:,} ({now / before - 1:+.1%})", "yellow")
