"""Filling the type database from the VM itself.

The VM keeps a table of its objects' pointer fields, for heap snapshots. Every other number is read
from the machine code of a small function that uses it. Nothing here belongs to one build.
"""

import re
import struct

from sa.dart.binary import Binary, NotUnderstood
from sa.errors import BadTarget, bounded
from sa.target.base import Target
from sa.types import CField, TypeDatabase

HEAP_TAG = 1  # a pointer to an object is its address plus this

_TABLE_ENTRY = struct.Struct("<qQ8xq")  # class id, field name, offset
_SCALARS = {"int8_t": 1, "bool": 1, "int32_t": 4, "uint32_t": 4, "intptr_t": 8}
_N = r"(0x[0-9a-f]+|\d+)"
_RETURNED = rf"mov eax, {_N}; "
_STATIC = rf"r\w+, \[{_N}\]; "
_MEMBER = rf"\[r\w+ \+ {_N}\]"
_ANY_MEMBER = r"\[r\w+ \+ \w+\]"

# field: (type, the function of dart::compiler::target that returns its offset)
_ACCESSORS = {
    "Function::kind_tag_": ("uint32_t", "Function::kind_tag_offset"),
    "Function::usage_counter_": ("int32_t", "Function::usage_counter_offset"),
    "Array::data_": ("", "Array::data_offset"),
    "String::data_": ("", "OneByteString::data_offset"),
    "TypedData::data_": ("", "TypedData::payload_offset"),
    "IsolateGroup::class_table_": ("", "IsolateGroup::class_table_offset"),
    "IsolateGroup::object_store_": ("", "IsolateGroup::object_store_offset"),
}
# field: (type, a function that uses it, the instruction that does). Through a tagged pointer:
_OBJECT_FIELDS = {
    "Class::id_": ("int32_t", "compiler::target::Class::GetId", rf"dword ptr {_MEMBER}"),
    "Function::token_pos_": ("int32_t", "Function::SourceSize", rf"dword ptr {_MEMBER}"),
    "Function::deoptimization_counter_": (
        "int8_t",
        "Function::PrintJSONImpl",
        rf'movzx \w+, byte ptr {_MEMBER}; (?:(?!call|movzx)[^;]*; )*lea rsi, "_deoptimizations"',
    ),
    "Code::state_bits_": ("uint32_t", "Code::set_is_optimized", rf"{_MEMBER}; and "),
    "Instructions::size_and_flags_": ("uint32_t", "Function::IsOptimizable", rf"{_MEMBER}; shr "),
    "Instructions::data_": ("", "Code::EntryPoint", rf"add rax, {_N}; "),
    "PcDescriptors::length_": ("intptr_t", "PcDescriptors::Length", rf"rax, \[rax \+ {_N}\]"),
    "PcDescriptors::data_": ("", "PcDescriptors::Iterator::MoveNext", rf"lea \w+, {_MEMBER}"),
    "ObjectPool::length_": ("intptr_t", "ObjectPool::ToCString", rf"{_MEMBER}; lea rsi"),
    "ICData::deopt_id_": ("int32_t", "ICData::Hash", rf"movsxd \w+, dword ptr {_MEMBER}"),
    "ICData::state_bits_": ("uint32_t", "ICData::NumArgsTested", rf"dword ptr {_MEMBER}"),
}
_OWN = rf"\[rdi \+ {_N}\]"
_VISIT = "ClassTable::VisitObjectPointers"
_AFTER_GC = "Heap::RecordAfterGC"
# And through a plain pointer:
_NATIVE_FIELDS = {
    "ObjectPool::data_": ("", "compiler::target::ObjectPool::element_offset", rf"\*8 \+ {_N}"),
    "IsolateGroup::source_": ("", "IsolateGroup::IsSystemIsolateGroup", _OWN),
    "IsolateGroup::heap_": (
        "",
        "IsolateGroup::set_heap",
        rf"mov \w+, {_MEMBER}; mov {_ANY_MEMBER}",
    ),
    "IsolateGroupSource::is_system_": (
        "bool",
        "IsolateGroup::IsSystemIsolateGroup",
        rf"byte ptr {_MEMBER}",
    ),
    "ClassTable::classes_": ("", _VISIT, rf"mov rsi, {_OWN}"),
    "ClassTable::class_count_": ("intptr_t", _VISIT, rf"mov rax, {_OWN}; test"),
    "ClassTable::top_level_": ("", _VISIT, rf"call .*mov rsi, {_MEMBER}"),
    "ClassTable::top_level_count_": ("intptr_t", _VISIT, rf"call .*mov rax, {_MEMBER}; test"),
    "ObjectStore::closure_functions_": (
        "",
        "ClosureFunctionsCache::ClosureFunctionFromIndex",
        rf"mov rsi, {_MEMBER}; mov rdi, \w+; call",
    ),
    "Heap::begun_": ("intptr_t", "Heap::CollectNewSpaceGarbage", rf"inc {_MEMBER}"),
    "Heap::last_type_": ("int32_t", _AFTER_GC, rf"cmp dword ptr {_MEMBER}, 0; cmove"),
    "Heap::scavenges_": ("intptr_t", _AFTER_GC, rf"lea rdi, {_MEMBER}; .*cmovne rdi, rsi"),
    "Heap::old_collections_": ("intptr_t", _AFTER_GC, rf"lea rsi, {_MEMBER}; .*cmovne rdi, rsi"),
}
_ARGUMENTS = "bin::Builtin_Platform_ExecutableArguments"
_STATICS = {
    "Object::null_": ("", "Code::EntryPoint", rf"lea {_STATIC}cmp"),
    "Version::str_": ("", "Version::String", _STATIC),
    "Version::snapshot_hash_": ("", "Version::SnapshotString", _STATIC),
    "OffsetsTable::table_": ("", "OffsetsTable::offsets_table", _STATIC),
    "IsolateGroup::groups_": ("", "IsolateGroup::ForEach", rf"mov {_STATIC}mov \w+, \[r\w+\]; cmp"),
    "Platform::script_index_": ("int32_t", _ARGUMENTS, rf"lea {_STATIC}movsxd"),
    "Platform::argv_": ("", _ARGUMENTS, rf"lea {_STATIC}mov \w+, \[rax\]"),
}
_CONSTANTS = {
    "Object::kClassIdShift": (
        "compiler::target::MakeTagWordForNewSpaceObject",
        rf"mov \w+, edi; shl \w+, {_N}",
    ),
    "Function::kKindMask": ("Function::IsStaticFunction", rf"and ecx, {_N}; cmp"),
    "Code::kAllButOptimized": ("Code::set_is_optimized", rf"and \w+, {_N}"),
    "Code::kAllButForced": ("Code::set_is_force_optimized", rf"and \w+, {_N}"),
    "Instructions::kSizeShift": ("Function::IsOptimizable", rf"{_ANY_MEMBER}; shr eax, {_N}"),
    "ICData::kNumArgsMask": ("ICData::NumArgsTested", rf"and eax, {_N}"),
    "ICData::kExactnessBit": ("ICData::Length", rf"bt \w+, {_N}"),
    "ICData::kDeoptReasonShift": ("ICData::HasDeoptReason", rf"shr eax, {_N}"),
    "ICData::kLastRecordedDeoptReason": ("ICData::AddDeoptReason", rf"cmp esi, {_N}"),
    "ICData::kRebindRuleMask": ("ICData::is_static_call", rf"test eax, {_N}"),
    "Function::kFirstICData": ("Function::SetDeoptReasonForAll", rf"mov edx, {_N}; jmp"),
}


def load_types(binary: Binary) -> TypeDatabase:
    types = TypeDatabase()
    for name, size in _SCALARS.items():
        scalar = types.declare(name)
        scalar.size, scalar.is_integer, scalar.is_unsigned = size, True, name.startswith("u")

    def number(function: str, pattern: str) -> int:
        return binary.search(f"dart::{function}", pattern)[0]

    def add(name: str, type_name: str, offset: int, address: int | None = None) -> None:
        owner, _, member = name.partition("::")
        types.add_field(CField(owner, member, type_name, offset, address))

    add("Object::tags_", "uint32_t", 0)
    for name, (type_name, accessor) in _ACCESSORS.items():
        add(name, type_name, number(f"compiler::target::{accessor}", _RETURNED))
    for name, (type_name, function, pattern) in _OBJECT_FIELDS.items():
        add(name, type_name, number(function, pattern) + HEAP_TAG)
    for name, (type_name, function, pattern) in _NATIVE_FIELDS.items():
        add(name, type_name, number(function, pattern))
    for name, (type_name, function, pattern) in _STATICS.items():
        add(name, type_name, 0, number(function, pattern))
    for name, (function, pattern) in _CONSTANTS.items():
        types.constants[name] = number(function, pattern)
    _add_pointer_fields(binary, types, _add_classes(binary, types))
    size = types["Function"].size = number("compiler::target::Function::InstanceSize", _RETURNED)
    offsets = [field.offset for field in types["Function"].fields.values()]
    if len(set(offsets)) < len(offsets) or max(offsets) >= size:
        raise NotUnderstood(binary.module, "the fields of a Function overlap, or lie outside it")
    return types


def not_running(target: Target) -> BadTarget:
    remedy = "Try again in a moment." if target.is_live else "No program was running in it."
    return BadTarget(f"the Dart VM in {target.name} is starting or shutting down", remedy)


def function_kinds(binary: Binary) -> list[str]:
    """Such as "RegularFunction" and "ClosureFunction", by number."""
    count, table = _name_table(binary, "dart::Function::KindToCString")
    return [binary.target.c_string(name) for name in binary.target.array(table, "Q", count)]


def deopt_reasons(binary: Binary) -> list[str]:
    """Such as "BinarySmiOp" and "CheckClass", by number."""
    count, table = _name_table(binary, "dart::DeoptReasonToCString")
    names = (
        binary.target.c_string(table + away) for away in binary.target.array(table, "i", count)
    )
    return [name for name in names if name != "NumReasons"]  # which only ends the enum


def _name_table(binary: Binary, function: str) -> tuple[int, int]:
    count, table = binary.search(function, rf"cmp edi, {_N}; jae .*?lea {_STATIC}")
    return bounded(count, 256, f"the number of names in {function}"), table


def _add_classes(binary: Binary, types: TypeDatabase) -> dict[int, str]:
    """Declare the VM's own classes with their ids, and give their names by id."""
    names = {}
    for function in binary.functions:
        if function.endswith("::HandleTag") and (
            own := re.fullmatch(r"dart::(\w+)::\w+", function)
        ):
            name = own[1]
            class_id = types.constants[f"k{name}Cid"] = binary.search(function, _RETURNED)[0]
            names[class_id] = name
            types.declare(name).base_name = None if name == "Object" else "Object"
    return names


def _add_pointer_fields(binary: Binary, types: TypeDatabase, names: dict[int, str]) -> None:
    target = binary.target
    count, _, entries = target.array(types.field("OffsetsTable::table_").address or 0, "Q", 3)
    if not count:
        raise not_running(target)
    size = bounded(count, 4096, "the length of the offsets table") * _TABLE_ENTRY.size
    rows = list(_TABLE_ENTRY.iter_unpack(target.read(entries, size)))
    strings = target.c_strings(name for _, name, _ in rows)
    for class_id, name, offset in rows:
        if class_id in names:
            types.add_field(CField(names[class_id], strings[name], "", offset))
