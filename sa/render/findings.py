"""`why`."""

from collections.abc import Callable, Iterator
from textwrap import wrap

from sa.render.namesakes import Namesakes
from sa.render.profiles import counts_text
from sa.render.text import Line, Styled, shown_of, table
from sa.runtime.counts import MethodCounts
from sa.why.explain import Explanation
from sa.why.finding import Finding, plural
from sa.why.ranking import grouped

_FINDINGS_SHOWN = 20
_BRIEF_ROWS = 5
_WIDTH = 100


def as_text(
    answer: Explanation, limit: int | None, asked: Callable[[], list[MethodCounts]] | None
) -> Iterator[Line]:
    """`asked` gives the methods that a pattern names."""
    if answer.is_ranked_by_samples:
        yield from _by_samples(answer, limit)
    elif answer.findings:
        yield from _by_counts(grouped(answer.findings), limit, fold_jdk=not asked)
    else:
        yield "Nothing was found that holds the JIT back."
    if asked and not (answer.findings or answer.dormant):
        yield from _counts(asked())
    if answer.seconds and not answer.is_ranked_by_samples:
        note = f"The program was idle for {answer.seconds:.1f} s, so this comes from counts alone."
        yield Styled(note, "dim")


def _by_samples(answer: Explanation, limit: int | None) -> Iterator[Line]:
    findings, dormant = answer.findings, answer.dormant
    shown = (findings if limit is None else findings + dormant)[: limit or None]
    names = Namesakes(each.method for each in findings + dormant)
    for finding in shown:
        yield from _finding_lines(finding, names)
        yield ""
    if not shown:
        yield "Nothing was found that costs time now. `sa record` shows where the time goes."
    yield from names.note(each.method for each in shown)
    if rest := (findings + dormant)[len(shown) :]:
        most = rest[0].share or 0
        cost = f"with at most {most:.1%}" if most else "in code that is not running now"
        yield Styled(f"{plural(len(rest), 'more finding')}, {cost}; --limit 0 shows all.", "dim")
    yield Styled(f"From {answer.samples:,} samples in {answer.seconds:.1f} s.", "dim")


def _by_counts(findings: list[Finding], limit: int | None, fold_jdk: bool) -> Iterator[Line]:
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


def _counts(methods: list[MethodCounts]) -> Iterator[Line]:
    names = Namesakes(each.method for each in methods)
    for method in methods[:_BRIEF_ROWS]:
        yield f"  {names.label(method.method)}: {counts_text(method)}"
    if len(methods) > _BRIEF_ROWS:
        yield Styled(f"  and {len(methods) - _BRIEF_ROWS:,} more methods", "dim")


def _finding_lines(finding: Finding, names: Namesakes) -> Iterator[Line]:
    share = "" if finding.share is None else f"{finding.share:.1%}  "
    yield (
        Styled(share, "bold"),
        Styled(finding.kind, "yellow"),
        "  ",
        Styled(_place(finding, names), "bold"),
    )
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
