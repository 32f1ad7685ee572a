"""The entries whose absence sa takes to mean an older VM, and the release that ends that excuse.

A newer VM that lacks one has renamed it or stopped exporting it, and the older representation would
give wrong answers. So a probe for it refuses by name. Where an entry is there, it is used whatever
the release: vendors backport.
"""

from sa.hotspot.layouts import feature_release
from sa.types import Image, per_vm

_NO_END = 1 << 31
_OLD_COUNT_SHIFT = 3  # JDK 8 does not export it

# Types and fields, by the first tested release that has them.
_EXPORTED_SINCE = {
    8: (
        "InstanceKlass::_breakpoints",
        "JavaThread::_exception_oop",
        "JvmtiExport::_can_access_local_variables",
        "JvmtiExport::_can_hotswap_or_post_breakpoint",
        "JvmtiExport::_can_post_on_exceptions",
        "ThreadShadow::_pending_exception",
    ),
    11: ("ConstantPool::_resolved_klasses", "OopStorage"),
    17: ("ClassLoaderData::_has_class_mirror_holder", "ZForwarding", "ZForwarding::_ref_count"),
    21: (
        "ConstantPoolCache::_resolved_indy_entries",
        "InstanceKlass::_fieldinfo_stream",
        "JavaThread::_lock_stack",
        "JavaThread::_vthread",
    ),
    25: (
        "CodeBlob::_mutable_data",
        "CollectedHeap::_lab_alignment_reserve",
        "ConstantPoolCache::_resolved_field_entries",
        "ConstantPoolCache::_resolved_method_entries",
        "G1HeapRegion::_type",
        "MethodData::CompilerCounters",
        "ResolvedMethodEntry",
        "ZGlobalsForVMStructs::_ZPointerLoadGoodMask",
        "ZVirtualMemory::_size",
        "nmethod::_immutable_data",
    ),
    28: ("FlatArrayKlass",),
}

# Flags that are read with `get`, where no flag is not the same as one that is off.
_FLAGS = {
    "CompileCommand": range(8, _NO_END),
    "DebugNonSafepoints": range(8, _NO_END),
    "DontCompileHugeMethods": range(8, _NO_END),
    "LogEvents": range(8, _NO_END),
    "TieredCompilation": range(8, _NO_END),
    "TieredStopAtLevel": range(8, _NO_END),
    "UseCompactObjectHeaders": range(24, _NO_END),
    "UseCompiler": range(8, _NO_END),
    "UseCompressedClassPointers": range(8, 27),  # since then they always are
    "UseCompressedOops": range(8, _NO_END),
    "UseInterpreter": range(8, _NO_END),
    "UseLoopCounter": range(8, _NO_END),
}


def expect_entries(vm: Image) -> None:
    release = feature_release(vm)
    if release < 11:
        vm.types.constants.setdefault("InvocationCounter::count_shift", _OLD_COUNT_SHIFT)
    for since, names in _EXPORTED_SINCE.items():
        if release >= since:
            vm.types.expected.update(names)


@per_vm
def expected_flags(vm: Image) -> set[str]:
    release = feature_release(vm)
    return {name for name, releases in _FLAGS.items() if release in releases}
