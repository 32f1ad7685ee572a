"""`whatis`, `mem` and `pmap`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.text import Line, Styled, method_label, number, shown_of, size, table

if TYPE_CHECKING:
    from sa.explore.memory import Area, Blob, Word
    from sa.explore.places import Place
    from sa.target.disassembler import MachineInstruction


def places_text(places: list[Place], limit: int | None = None) -> Iterator[Line]:
    shown = places[: limit or None]
    for place in shown:
        yield Styled(f"{place.address:#018x}  ", "bold"), str(place)
        for depth, (method, bci, line) in enumerate(place.scopes):
            where = f"  bci {bci}{'' if line is None else f', line {line}'}"
            yield (
                f"    {'inlined into' if depth else 'at'} {method_label(method)}",
                Styled(where, "dim"),
            )
    yield from shown_of(len(shown), len(places), "places") if places else ["It is nowhere."]


def words_text(words: list[Word]) -> Iterator[Line]:
    for address, value, target in words:
        text = "".join(chr(b) if 32 <= b < 127 else "." for b in value.to_bytes(8, "little"))
        head = Styled(f"{address:#018x}", "dim"), f"  {value:016x}  ", Styled(text, "dim")
        yield (*head, f"  {target}") if target else head


def instructions_text(instructions: list[MachineInstruction]) -> Iterator[Line]:
    return ((Styled(f"{each.address:#018x}  ", "dim"), str(each)) for each in instructions)


def map_text(areas: list[Area]) -> Iterator[Line]:
    return table(
        ("START", "END", ">SIZE", "MODE", "WHAT"),
        (
            (
                f"{it.start:#014x}",
                f"{it.end:#014x}",
                size(it.end - it.start),
                it.permissions,
                ", ".join(filter(None, (use, it.path))),
            )
            for it, use in areas
        ),
    )


def blobs_text(blobs: list[Blob]) -> Iterator[Line]:
    rows = ((hex(it.address), hex(it.code_begin), number(it.code_size), it.name) for it in blobs)
    return table(("ADDRESS", "CODE AT", ">BYTES", "BLOB"), rows)
