"""Fields that the tables leave out, placed by the exported fields around them.

A field is added only if a second neighbour agrees with the first. Otherwise it stays unknown, and
whatever needs it is refused by name. A field that the VM does export is left as it is.
"""

from typing import NamedTuple

from sa.types import CField, CType, TypeDatabase


class FieldPosition(NamedTuple):
    """Where a field may start, in bytes from a landmark of its struct."""

    landmark: str  # another field, START or END
    distances: tuple[int, ...]


START, END = "the start of the struct", "the end of the struct"


def after(landmark: str, *distances: int) -> FieldPosition:
    return FieldPosition(landmark, distances)


def before(landmark: str, *distances: int) -> FieldPosition:
    return FieldPosition(landmark, tuple(-distance for distance in distances))


class DerivedField(NamedTuple):
    name: str
    type_name: str
    lies: FieldPosition  # with one distance
    provided: FieldPosition  # must hold too, at one of its distances


# In order: a field may be placed by one above it, and the first entry that fits is taken.
_DERIVED = {
    "MethodData": [
        DerivedField(
            "_invocation_counter",
            "uint",
            lies=before("_tenure_traps", 16),
            provided=after("_arg_returned", 8, 12),
        ),
        DerivedField(  # JDK 8 has no _tenure_traps
            "_invocation_counter",
            "uint",
            lies=after("_arg_returned", 12),
            provided=before("_data_size", 24, 28),
        ),
        DerivedField(
            "_backedge_counter",
            "uint",
            lies=after("_invocation_counter", 4),
            provided=after("_arg_returned", 12, 16),
        ),
        DerivedField(
            "_parameters_type_data_di",
            "int",
            lies=after("_data_size", 4),
            provided=before("_data[0]", 4, 8),
        ),
    ],
    "Klass": [
        DerivedField(
            "_next_link",
            "Klass*",
            lies=after("_next_sibling", 8),
            provided=before("_modifier_flags", 16),
        ),
    ],
    "InstanceKlass": [
        DerivedField(
            "_misc_flags",
            "u2",
            lies=before("_minor_version", 2),
            provided=after("_is_marked_dependent", 2, 4),
        ),
    ],
    "JavaThread": [
        DerivedField(  # named _vm_result_oop since JDK 25
            "_vm_result",
            "oop",
            lies=after("_vframe_array_head", 32),
            provided=before("_current_pending_monitor", 16, 32),
        ),
    ],
    "nmethod": [
        DerivedField(
            "_skipped_instructions_size",
            "int",
            lies=before("_stub_offset", 4),
            provided=after("_immutable_data_size", 4),
        ),
        DerivedField(
            "_skipped_instructions_size", "int", lies=after("_state", 4), provided=before(END, 8)
        ),
    ],
    "ResolvedIndyEntry": [
        DerivedField(
            "_method", "Method*", lies=after(START, 0), provided=before("_cpool_index", 10)
        ),
        DerivedField(
            "_resolved_references_index",
            "u2",
            lies=after(START, 8),
            provided=before("_cpool_index", 2),
        ),
    ],
    "ResolvedMethodEntry": [
        DerivedField(
            "_method", "Method*", lies=after(START, 0), provided=before("_cpool_index", 16)
        ),
        DerivedField(
            "_resolved_references_index",
            "u2",
            lies=after(START, 8),
            provided=before("_cpool_index", 8),
        ),
        DerivedField("_flags", "u1", lies=after(START, 21), provided=after("_cpool_index", 5)),
    ],
    "ZForwarding": [
        DerivedField("_ref_count", "int", lies=after("_entries", 112), provided=before(END, 48)),
    ],
}


def add_derived_fields(types: TypeDatabase) -> None:
    for owner, fields in _DERIVED.items():
        if not (ctype := types.get(owner)):
            continue
        for field in fields:
            agreed = _offsets(ctype, field.lies) & _offsets(ctype, field.provided)
            if agreed and field.name not in ctype:
                types.add_field(CField(owner, field.name, field.type_name, min(agreed)))


def _offsets(ctype: CType, position: FieldPosition) -> set[int]:
    """The offsets that a position may mean; none if this VM does not describe its landmark."""
    neighbour = ctype.get(position.landmark)
    base = {START: 0, END: ctype.size}.get(position.landmark, neighbour and neighbour.offset)
    return set() if base is None else {base + distance for distance in position.distances}
