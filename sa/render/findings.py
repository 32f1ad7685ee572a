"""`why`."""

from collections.abc import Iterator
from textwrap import wrap

from sa.render.namesakes import Namesakes
from sa.render.profiles import counts_text
from sa.render.text import Line, Styled, shown_of, table
from sa.runtime.counts import MethodCounts
from sa.why.finding import Finding

_FINDINGS_SHOWN = 20
_BRIEF_ROWS = 5
_WIDTH = 100


def as_text(findings: list[Finding], limit: int | None, fold_jdk: bool) -> Iterator[Line]:
    """With `fold_jdk` and no `limit`, the JDK's findings get a few short rows at the end."""
    folded = [each for each in findings if each.is_jdk] if fold_jdk and limit is None else []
    full = findings[: len(findings) - len(folded)]
    shown = full[: _FINDINGS_SHOWN if limit is None else limit or None]
    names = Namesakes(each.method for each in findings)
    for finding in shown:
        yield from _finding_lines(finding, names)
        yield ""
    if not full:
        yield from ("Nothing was found in the program's own classes.", "")
    if brief := folded[:_BRIEF_ROWS]:
        yield from table(
            ("IN THE JDK", "METHOD"), ((each.kind, _place(each, names)) for each in brief)
        )
    yield from names.note(each.method for each in shown)
    yield from shown_of(len(shown) + len(brief), len(findings), "findings")


def nothing_found(methods: list[MethodCounts]) -> Iterator[Line]:
    """`methods` are those that were asked about, if any were."""
    yield "Nothing was found that holds the JIT back."
    names = Namesakes(each.method for each in methods)
    for method in methods[:_BRIEF_ROWS]:
        yield f"  {names.label(method.method)}: {counts_text(method)}"
    if len(methods) > _BRIEF_ROWS:
        yield Styled(f"  and {len(methods) - _BRIEF_ROWS:,} more methods", "dim")


def _finding_lines(finding: Finding, names: Namesakes) -> Iterator[Line]:
    yield Styled(finding.kind, "yellow"), "  ", Styled(_place(finding, names), "bold")
    yield from _paragraph("  ", finding.message)
    for fact in finding.evidence:
        yield from _paragraph("  - ", fact)
    yield from _paragraph("  Try: ", finding.advice)


def _paragraph(lead: str, text: str) -> list[str]:
    return wrap(
        text,
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _place(finding: Finding, names: Namesakes) -> str:
    if finding.method is None:
        return "the whole VM"
    label = names.label(finding.method)
    if finding.line is None:
        return label if finding.bci is None else f"{label} at bci {finding.bci}"
    prefix = f"{finding.source_file}:" if finding.source_file else "line "
    return f"{label} at {prefix}{finding.line}"
