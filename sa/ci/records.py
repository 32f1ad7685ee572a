"""The compiler's own view of the VM: a ciEnv for each compilation, and the ci objects in it."""

from sa.hotspot.containers import GrowableArray
from sa.hotspot.vm import VmRecord
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method
from sa.oops.method_data import MethodData
from sa.types import address_of, embedded, integer, nullable, pointer

_METADATA = "ciMetadata::_metadata"


class CiMetadata(VmRecord, ctype="ciMetadata"):
    metadata = integer(_METADATA)


class CiInstanceKlass(CiMetadata, ctype="ciInstanceKlass"):
    klass = pointer(InstanceKlass, _METADATA)
    init_state = integer("_init_state")  # as the compiler first saw it
    is_shared = integer("_is_shared")  # by all compilations; then the state may be outdated


class CiMethod(CiMetadata, ctype="ciMethod"):
    method = pointer(Method, _METADATA)
    invocation_count = integer("_interpreter_invocation_count")
    throwout_count = integer("_interpreter_throwout_count")
    instructions_size = integer("_inline_instructions_size", "_instructions_size")  # -1: not asked


class CiMethodData(CiMetadata, ctype="ciMethodData"):
    """A copy of a profile, in which classes and methods are ci objects."""

    original = pointer(MethodData, _METADATA)
    data_size = integer("_data_size")
    extra_data_size = integer("_extra_data_size")
    data = integer("_data")
    state = integer("_state")
    count = integer("_current_mileage", "_invocation_counter")
    header = address_of("_orig")


class JVMState(VmRecord, ctype="JVMState"):
    depth = integer("_depth")
    bci = integer("_bci")


class InlineTree(VmRecord, ctype="InlineTree"):
    caller = nullable(JVMState, "_caller_jvms")
    method = pointer(CiMethod, "_method")
    is_late = integer("_late_inline")
    subtrees = embedded(GrowableArray, "_subtrees")


class Compile(VmRecord, ctype="Compile"):
    """C2's state."""

    inline_tree = nullable(InlineTree, "_ilt")


class CompileTask(VmRecord, ctype="CompileTask"):
    compile_id = integer("_compile_id")
    method = pointer(Method, "_method")
    entry_bci = integer("_osr_bci")
    tier = integer("_comp_level")


class CiObjectFactory(VmRecord, ctype="ciObjectFactory"):
    _objects = address_of("_ci_metadata")

    @property
    def objects(self) -> GrowableArray:
        """The ci objects, in order of the address of what they stand for."""
        described = self.find(self.vm, CiObjectFactory._objects)
        is_pointer = described and described.type_name.endswith(">*")
        at = self._objects
        return GrowableArray(self.vm, self.vm.target.word(at) if is_pointer else at)


class CiEnv(VmRecord, ctype="ciEnv"):
    factory = pointer(CiObjectFactory, "_factory")
    task = nullable(CompileTask, "_task")
    compile = nullable(Compile, "_compiler_data")  # null until a compiler starts; C1 has its own


class CompilerThread(VmRecord, ctype="CompilerThread"):
    env = nullable(CiEnv, "_env")
