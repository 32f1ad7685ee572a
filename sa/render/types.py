"""`types`."""

from collections.abc import Iterator

from sa.render.text import Line, Styled, number, table
from sa.types.browse import Member, TypeEntry, TypeListing


def summary(listing: TypeListing) -> Iterator[Line]:
    yield from table(
        (">SIZE", ">FIELDS", "TYPE"),
        ((number(it.size), number(len(it.members)), _lineage(it)) for it in listing.types),
    )
    counts = f"{len(listing.types):,} types and {len(listing.constants):,} constants"
    yield Styled(f"{counts}. Give a NAME to see fields and values; '*' shows them all.", "dim")


def as_text(listing: TypeListing) -> Iterator[Line]:
    for index, entry in enumerate(listing.types):
        yield from [""] * bool(index)
        yield Styled(_lineage(entry), "bold"), f"  ({entry.size:,} bytes)"
        if entry.members:
            rows = [_member_row(entry, member) for member in entry.members]
            columns = 4 if any(row[3] for row in rows) else 3
            headings = (">OFFSET", "TYPE", "FIELD", "VALUE")[:columns]
            yield from table(headings, (row[:columns] for row in rows))
    if listing.constants:
        yield from [""] * bool(listing.types)
        rows = [(name, _number(value)) for name, value in listing.constants.items()]
        yield from table(("CONSTANT", "VALUE"), rows)


def _member_row(entry: TypeEntry, member: Member) -> tuple[str, ...]:
    field, value = member
    is_pointer = field.type_name.endswith("*") or field.type_name in ("", "address", "oop")
    text = "" if value is None else hex(int(value)) if is_pointer else _number(value)
    return (
        str(field.offset) if field.address is None else "static",
        field.type_name or "?",
        field.name if field.owner == entry.name else f"{field.owner}::{field.name}",
        text if field.address is None else f"{text}  at {field.address:#x}".lstrip(),
    )


def _number(value: float) -> str:
    return f"{value} ({value:#x})" if isinstance(value, int) and value > 255 else str(value)


def _lineage(entry: TypeEntry) -> str:
    return " : ".join([entry.name, *entry.bases])
