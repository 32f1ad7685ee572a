"""`bytecodes`."""

from collections.abc import Iterator

from sa.explore.bytecodes import BytecodeListing
from sa.render.text import Line, Styled, shown_of, table


def as_text(listings: list[BytecodeListing], limit: int) -> Iterator[Line]:
    shown = listings[: limit or None]
    for index, (method, bytecodes, handlers) in enumerate(shown):
        yield from [""] * bool(index)
        yield Styled(str(method), "bold"), Styled(f"  Method at {method.address:#x}", "dim")
        if not bytecodes:
            yield "It is abstract or native."
            continue
        lines = [each.line for each in bytecodes]
        rows = (
            ("" if line == before else str(line), str(bci), f"{name:15} {operands}".rstrip())
            for before, (bci, line, name, operands) in zip([None, *lines], bytecodes, strict=False)
        )
        yield from table((">LINE", ">BCI", "BYTECODE"), rows)
        for start, end, handler, class_name in handlers:
            yield f"From {start} up to {end}, {class_name or 'any exception'} goes to {handler}."
    yield from shown_of(len(shown), len(listings), "methods")
