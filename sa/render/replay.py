"""`replay`, where it has more to say than the file itself."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote
from typing import TYPE_CHECKING

from sa.render.secrets import secrets_line
from sa.render.text import Line, Styled, method_label, pairs

if TYPE_CHECKING:
    from sa.ci.bundle import Bundle
    from sa.ci.replay import Replay
    from sa.ci.rerun import Outcome

_MAX_MISSING = 10
_VERDICTS = {
    "reproduced": Styled("the crash came back", "green"),
    "not_reproduced": Styled("the crash did not come back", "yellow"),
    "unknown": Styled("a crash of the same kind came, perhaps at the same place", "yellow"),
    "other_crash": Styled("another crash came", "red"),
}


def as_text(replay: Replay, bundle: Bundle | None, outcome: Outcome | None) -> Iterator[Line]:
    rows = [
        ("Compilation", f"{replay.compile_id}, tier {replay.tier}, {method_label(replay.method)}")
    ]
    if bundle:
        classes = "1 class" if len(bundle.classes) == 1 else f"{len(bundle.classes):,} classes"
        rows.append(("Bundle", f"{bundle.folder}, with {classes}"))
        rows.append(("To replay", quote(str(bundle.folder.absolute() / "run.sh"))))
        if bundle.flags_left_out:
            rows.append(("Flags left out", " ".join(bundle.flags_left_out)))
    yield from pairs([*rows, *_outcome_rows(outcome)] if outcome else rows)
    for method in outcome.missing[:_MAX_MISSING] if outcome else ():
        yield f"  not inlined: {method_label(method)}"
    yield secrets_line(replay.has_secrets, replay.left_out)


def _outcome_rows(outcome: Outcome) -> Iterator[tuple[str, str]]:
    initializers = "with" if outcome.ran_initializers else "without"
    yield "Replayed by", f"{outcome.java}, {initializers} the application's static initializers"
    if outcome.verdict:
        yield "Verdict", _VERDICTS[outcome.verdict]
        yield "Original", str(outcome.original_crash)
    if outcome.replayed_crash:
        yield "Replay", str(outcome.replayed_crash)
    elif outcome.replayed_size is None:
        yield "Replay", f"the compiler gave up: {outcome.bailout}"
    else:
        yield "Inline tree", _tree(outcome)
        yield "Code size", _size(outcome.replayed_size, outcome.original_size)


def _tree(outcome: Outcome) -> str:
    total = outcome.original_inlinees
    if total is None:
        return "not compared, since the compiler reports none"
    if outcome.same_inline_tree:
        return Styled(f"the same: all {total} inlinees", "green")
    return Styled(f"differs: {total - len(outcome.missing)} of {total} inlinees", "yellow")


def _size(now: int, before: int | None) -> str:
    if not before:
        return f"{now:,} bytes; the original was not finished"
    if now == before:
        return Styled(f"the same: {now:,} bytes", "green")
    return Styled(f"differs: {now:,} bytes for {before:,} ({now / before - 1:+.1%})", "yellow")
