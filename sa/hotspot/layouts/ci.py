"""The compiler interface (ci), whose layout JDK 25 stopped exporting, and the replay dialects.

`sa.ci.compilation` checks every record that it reads through these offsets against the VM's own
Method, MethodData and Klass, and refuses the compilation if one does not fit.
"""

from typing import NamedTuple

from sa.hotspot.layouts import feature_release
from sa.types import CField, Image, per_vm

_UNEXPORTED = {
    "ciEnv": {"_factory": (56, "void*"), "_compiler_data": (128, "void*")},
    "ciObjectFactory": {"_ci_metadata": (8, "GrowableArray<ciMetadata*>")},
    "ciMetadata": {"_metadata": (16, "void*")},
    "ciMethod": {
        "_interpreter_invocation_count": (92, "int"),
        "_interpreter_throwout_count": (96, "int"),
        "_inline_instructions_size": (100, "int"),
    },
    "ciMethodData": {
        "_data_size": (24, "int"),
        "_extra_data_size": (28, "int"),
        "_data": (32, "void*"),
        "_state": (52, "u1"),
        "_invocation_counter": (88, "int"),
        "_orig": (96, "MethodData::CompilerCounters"),
    },
    "ciInstanceKlass": {"_init_state": (56, "u1"), "_is_shared": (57, "u1")},
    "Compile": {"_ilt": (56, "void*")},
    "InlineTree": {
        "_caller_jvms": (8, "void*"),
        "_method": (16, "void*"),
        "_late_inline": (24, "u1"),
        "_subtrees": (48, "GrowableArray<InlineTree*>"),
    },
    "JVMState": {"_depth": (8, "uint"), "_bci": (36, "int")},
}


@per_vm
def add_ci_fields(vm: Image) -> None:
    types = vm.types
    if "ciMethod" not in types:
        for owner, fields in _UNEXPORTED.items():
            for name, (offset, type_name) in fields.items():
                if not types.find(f"{owner}::{name}"):
                    types.add_field(CField(owner, name, type_name, offset))
        return
    profile = types["ciMethodData"]
    if "_current_mileage" not in profile:
        after = profile["_arg_returned"].offset + 8
        if after + 8 == profile["_orig"].offset:
            types.add_field(CField("ciMethodData", "_invocation_counter", "int", after))
    tree = types.get("InlineTree")  # only in a VM with C2
    if tree and tree["_caller_tree"].offset == tree["_method"].offset + 16:
        types.add_field(CField("InlineTree", "_late_inline", "u1", tree["_method"].offset + 8))


def leaves_stale_inline_tree(vm: Image) -> bool:
    """Whether C2's pointer to its tree is uninitialized until it parses, also on a second try."""
    return feature_release(vm) < 21


class Dialect(NamedTuple):
    """How one VM writes and reads replay files."""

    version: int  # 0 has no version line, no late flags, and names hidden classes as they are
    root_class_first: bool
    lists_hidden_subclasses: bool
    whole_profiles: bool  # with the extra data, and the types of arguments and results
    reads_null_statics: bool  # if not, the VM writes "null" and then takes it for a class name


@per_vm
def replay_dialect(vm: Image) -> Dialect:
    release = feature_release(vm)
    update = vm.static("Abstract_VM_Version::_vm_security_version") if release > 8 else 0
    return Dialect(
        version=2 if release >= 18 else 0,
        root_class_first=(release, update) >= (17, 12),
        lists_hidden_subclasses=release != 17,
        whole_profiles=release > 8,
        reads_null_statics=release >= 24 or (release == 21 and update >= 8),
    )
