"""Sampled frames as places in the source, and the findings that stand at one."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.oops.lambdas import plain_name
from sa.oops.method import Method
from sa.oops.method_names import MethodName
from sa.sampling.results import SampledFrame
from sa.why.context import Context
from sa.why.finding import Finding, FindingKind, lambda_note

JDK_LIBRARY = ("java.", "jdk.", "sun.")


class BytecodePlace(NamedTuple):
    """A bytecode, whichever tier ran it."""

    method: MethodName
    bci: int | None
    line: int | None


def places_of(frames: Iterable[SampledFrame]) -> list[BytecodePlace]:
    """Those of the Java frames, innermost first."""
    return [BytecodePlace(frame.method, frame.bci, frame.line) for frame in frames if frame.method]


def own_place(places: list[BytecodePlace]) -> BytecodePlace:
    """The newest that is outside the JDK's library, or else the newest of all."""
    return next(
        (each for each in places if not each.method.class_name.startswith(JDK_LIBRARY)), places[0]
    )


def place_text(context: Context, place: BytecodePlace) -> str:
    name = plain_name(context.vm, place.method)
    return name if place.line is None else f"{name}, line {place.line}"


def commonest(hits: Counter[BytecodePlace]) -> BytecodePlace | None:
    return hits.most_common(1)[0][0] if hits else None


def finding_at(
    context: Context,
    place: BytecodePlace | None,
    kind: FindingKind,
    share: float | None,
    message: str,
    evidence: Iterable[str],
    advice: str,
) -> Finding:
    """Without a place, it is about the VM as a whole."""
    finding = Finding(kind, message, tuple(evidence), advice, share=share)
    if place is None:
        return finding
    evidence = (*finding.evidence, *lambda_note(context.vm, place.method))
    finding = finding._replace(
        evidence=evidence, method=place.method, line=place.line, bci=place.bci
    )
    with suppress(Damaged):  # its class has been unloaded since
        source_file = Method(context.vm, place.method.address).holder.source_file
        return finding._replace(source_file=source_file, is_jdk=context.is_jdk(place.method))
    return finding
