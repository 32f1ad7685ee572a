"""The VM's structs. A pointer field of an object holds a tagged pointer, which a Heap follows."""

from typing import Any

from sa.types import Field, Image, Record, address_of, integer


class Object(Record, ctype="Object"):
    tags = integer("tags_")

    @classmethod
    def member(cls, vm: Image, field: Field[Any]) -> tuple[int, str]:
        """The offset and `struct` format of a field."""
        offset, described = cls.offset_of(vm, field), cls.find(vm, field)
        assert described
        return offset, vm.types.format_of(described)


class Class(Object, ctype="Class"):
    id = integer("id_")
    name = integer("name_")
    library = integer("library_")
    script = integer("script_")
    functions = integer("functions_")
    fields = integer("fields_")
    dispatchers = integer("invocation_dispatcher_cache_")


class PatchClass(Object, ctype="PatchClass"):
    """The owner of a function that is written in another file than its class."""

    wrapped_class = integer("wrapped_class_")
    script = integer("script_")


class Library(Object, ctype="Library"):
    url = integer("url_")


class Script(Object, ctype="Script"):
    url = integer("url_")
    line_starts = integer("line_starts_")


class Function(Object, ctype="Function"):
    name = integer("name_")
    owner = integer("owner_")
    data = integer("data_")
    ic_data_array = integer("ic_data_array_or_bytecode_", "ic_data_array_")
    code = integer("code_")
    unoptimized_code = integer("unoptimized_code_")
    token_position = integer("token_pos_")
    kind_tag = integer("kind_tag_")
    usage_counter = integer("usage_counter_")
    deoptimization_counter = integer("deoptimization_counter_")


class ClosureData(Object, ctype="ClosureData"):
    parent_function = integer("parent_function_")


class DartField(Object, ctype="Field"):
    initializer = integer("initializer_function_")


class DartCode(Object, ctype="Code"):
    object_pool = integer("object_pool_")
    instructions = integer("instructions_")
    pc_descriptors = integer("pc_descriptors_")
    state_bits = integer("state_bits_")


class ICData(Object, ctype="ICData"):
    """The inline cache of one call in unoptimized code."""

    selector = integer("target_name_")
    entries = integer("entries_")
    deopt_id = integer("deopt_id_")
    state_bits = integer("state_bits_")


class GrowableObjectArray(Object, ctype="GrowableObjectArray"):
    data = integer("data_")


class Sized(Object):
    """An object that ends in data of its own length."""

    length = integer("length_", "size_and_flags_")
    data = address_of("data_")


class Array(Sized, ctype="Array"): ...


class String(Sized, ctype="String"): ...


class TypedData(Sized, ctype="TypedData"): ...


class Instructions(Sized, ctype="Instructions"): ...


class ObjectPool(Sized, ctype="ObjectPool"): ...


class PcDescriptors(Sized, ctype="PcDescriptors"): ...


class ClassTable(Record, ctype="ClassTable"):
    classes = integer("classes_")
    class_count = integer("class_count_")
    top_level = integer("top_level_")  # one class for each library, to hold what is in no class
    top_level_count = integer("top_level_count_")


class ObjectStore(Record, ctype="ObjectStore"):
    closure_functions = integer("closure_functions_")


class HeapStatistics(Record, ctype="Heap"):
    begun = integer("begun_")
    last_type = integer("last_type_")
    scavenges = integer("scavenges_")
    old_collections = integer("old_collections_")


class GroupSource(Record, ctype="IsolateGroupSource"):
    is_system = integer("is_system_")


class Group(Record, ctype="IsolateGroup"):
    class_table = integer("class_table_")
    object_store = integer("object_store_")
    source = integer("source_")
    heap = integer("heap_")
