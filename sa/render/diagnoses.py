"""The end of `threads`. No line starts with a quote, which analysers take for a thread."""

from collections.abc import Iterator

from sa.render.text import Line, Styled
from sa.triage.hangs.diagnosis import Diagnosis

_EVIDENCE_SHOWN = 12


def diagnosis_lines(diagnoses: list[Diagnosis], unchecked: dict[str, str]) -> Iterator[Line]:
    for each in diagnoses:
        yield Styled(f"Diagnosis ({each.kind}): ", "red"), each.message
        yield from (f"  * {fact}" for fact in each.evidence[:_EVIDENCE_SHOWN])
        if (more := len(each.evidence) - _EVIDENCE_SHOWN) > 0:
            yield Styled(f"  * and {more:,} more, which --json has", "dim")
        yield ""
    if not diagnoses:
        yield "No diagnosis: nothing shows a hang of a kind that sa knows."
    for cause in dict.fromkeys(unchecked.values()):
        kinds = ", ".join(kind for kind, each in unchecked.items() if each == cause)
        yield Styled(f"Not checked ({kinds}): {cause}.", "yellow")
