"""Fields that the tables leave out, placed by the exported fields on either side of them.

A field is added only if both neighbours are where they should be. Otherwise it stays unknown, and
whatever needs it is refused by name.
"""
# ruff: noqa: E501

from sa.types import CField, TypeDatabase

# Owner, new field, its type, then each neighbour with the distances from it that are possible.
_BETWEEN: tuple[tuple[str, str, str, tuple[str, int], tuple[str, tuple[int, ...]]], ...] = (
    ("MethodData", "_invocation_counter", "uint", ("_tenure_traps", -16), ("_arg_returned", (8, 12))),
    ("MethodData", "_invocation_counter", "uint", ("_arg_returned", 12), ("_data_size", (-24, -28))),
    ("MethodData", "_backedge_counter", "uint", ("_invocation_counter", 4), ("_arg_returned", (12, 16))),
    ("MethodData", "_parameters_type_data_di", "int", ("_data_size", 4), ("_data[0]", (-4, -8))),
    ("Klass", "_next_link", "Klass*", ("_next_sibling", 8), ("_modifier_flags", (-16,))),
    ("InstanceKlass", "_misc_flags", "u2", ("_minor_version", -2), ("_is_marked_dependent", (2, 4))),
    ("ResolvedIndyEntry", "_method", "Method*", ("_cpool_index", -10), ("", (0,))),
    ("ResolvedIndyEntry", "_resolved_references_index", "u2", ("_cpool_index", -2), ("", (8,))),
    ("ResolvedMethodEntry", "_method", "Method*", ("_cpool_index", -16), ("", (0,))),
    ("ResolvedMethodEntry", "_resolved_references_index", "u2", ("_cpool_index", -8), ("", (8,))),
    ("ResolvedMethodEntry", "_flags", "u1", ("_cpool_index", 5), ("", (21,))),
)  # fmt: skip


def add_derived_fields(types: TypeDatabase) -> None:
    for owner, name, type_name, (anchor, distance), (witness, distances) in _BETWEEN:
        known = types.find(f"{owner}::{anchor}")
        if not known or types.find(f"{owner}::{name}"):
            continue
        offset = known.offset + distance
        # An empty witness is the start of the struct.
        other = types.find(f"{owner}::{witness}") if witness else known._replace(offset=0)
        if other and offset - other.offset in distances:
            types.add_field(CField(owner, name, type_name, offset))
