"""`whatis`, `mem` and `pmap`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sa.render.text import Line, Styled, method_keys, method_label, number, shown_of, size, table

if TYPE_CHECKING:
    from sa.explore.memory import Area, Blob, Word
    from sa.explore.places import Place
    from sa.target.disassembler import MachineInstruction


def places_json(places: list[Place]) -> dict[str, Any]:
    return {"places": [_place_keys(place) for place in places]}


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


def words_json(words: list[Word]) -> dict[str, Any]:
    rows = [{"address": at, "value": v, "target": to and _place_keys(to)} for at, v, to in words]
    return {"words": rows}


def words_text(words: list[Word]) -> Iterator[Line]:
    for address, value, target in words:
        text = "".join(chr(b) if 32 <= b < 127 else "." for b in value.to_bytes(8, "little"))
        head = Styled(f"{address:#018x}", "dim"), f"  {value:016x}  ", Styled(text, "dim")
        yield (*head, f"  {target}") if target else head


def instructions_json(instructions: list[MachineInstruction]) -> dict[str, Any]:
    rows = [{"address": it.address, "size": it.size, "text": str(it)} for it in instructions]
    return {"instructions": rows}


def instructions_text(instructions: list[MachineInstruction]) -> Iterator[Line]:
    return ((Styled(f"{each.address:#018x}  ", "dim"), str(each)) for each in instructions)


def map_json(areas: list[Area]) -> dict[str, Any]:
    keys = ("start", "end", "permissions", "offset", "path")
    rows = [{**{key: getattr(it, key) for key in keys}, "use": use} for it, use in areas]
    return {"mappings": rows}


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


def blobs_json(blobs: list[Blob]) -> dict[str, Any]:
    return {"blobs": [blob._asdict() for blob in blobs]}


def blobs_text(blobs: list[Blob]) -> Iterator[Line]:
    rows = ((hex(it.address), hex(it.code_begin), number(it.code_size), it.name) for it in blobs)
    return table(("ADDRESS", "CODE AT", ">BYTES", "BLOB"), rows)


def _place_keys(place: Place) -> dict[str, Any]:
    return {
        "address": place.address,
        "kind": place.kind,
        "description": place.description,
        "start": place.start,
        "offset": None if place.start is None else place.address - place.start,
        "type": place.ctype,
        "scopes": [{**method_keys(it), "bci": bci, "line": line} for it, bci, line in place.scopes],
    }
