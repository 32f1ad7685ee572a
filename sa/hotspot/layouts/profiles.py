"""What the tables leave out about profiles, traps and a method's standing with the compilers."""

from typing import NamedTuple

from sa.hotspot.layouts import feature_release, refuse
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

# Flags in the second byte of a record's header.
NULL_SEEN_FLAG, HANDLER_ENTERED_FLAG = 1 << 8, 2 << 8
HUGE_METHOD_LIMIT = 8000  # bytes of bytecode; a flag only in debug builds


class TrapBits(NamedTuple):
    """Where a record's header keeps its trap state: a reason, and above it "recompiled"."""

    shift: int
    reason_mask: int  # as a reason, it means "more than one"


@per_vm
def trap_bits(vm: HotSpot) -> TrapBits:
    if vm.types.find("DataLayout::_header._struct._traps"):
        return TrapBits(32, 0x7FFFFFFF)
    if vm.types.find("DataLayout::_header._struct._flags"):
        return TrapBits(12, 7)  # a header with no field for them has them in its flags
    raise refuse("a method's traps", "the header of a profile's records is not described")


def type_checks_count_failures(vm: HotSpot) -> bool:
    """Whether a type check's counter goes down for failures, and not up for unlisted classes."""
    return feature_release(vm) < 22


def likely_receiver_counters(vm: HotSpot) -> int:
    """How many counters precede a record's receiver rows. JVMCI had one of its own until 22."""
    return 2 if "EnableJVMCI" in vm.flags and feature_release(vm) < 22 else 1


def switches_are_counted(vm: HotSpot) -> bool:
    """Whether all profiled code counts a switch's cases. In older VMs, tier 3 does not."""
    return feature_release(vm) >= 11 or not vm.flags.get("TieredCompilation")


def misses_first_backedge(vm: HotSpot) -> bool:
    """Whether the interpreter skips the count of a backedge at which it makes MethodCounters."""
    return feature_release(vm) == 8


def counts_untaken_backedges(vm: HotSpot) -> bool:
    """Whether C1's code counts a conditional branch backwards before it knows the condition."""
    return feature_release(vm) < 11


def osr_trap_counts_offset(vm: HotSpot) -> int | None:
    """Where the second trap histogram starts, which only a JVMCI compiler's OSR code fills."""
    if not vm.flags.get("UseJVMCICompiler"):
        return None
    last = "Reason_LIMIT" if feature_release(vm) < 17 else "Reason_tenured"
    return vm.types.constant(f"Deoptimization::{last}")


class StatusBits(NamedTuple):
    """The word of a Method in which the compile broker marks it."""

    offset: int
    queued: int
    not_c2: int
    not_c1: int
    not_c2_osr: int


@per_vm
def status_bits(vm: HotSpot) -> StatusBits:
    method = vm.types["Method"]
    if queued := vm.types.constants.get("JVM_ACC_QUEUED"):
        offset = method["_access_flags"].offset
    else:  # MethodFlags, which is not exported
        offset, queued = method["_intrinsic_id"].offset - 4, 1 << 7
        if offset < max(method["_vtable_index"].offset + 4, method["_access_flags"].offset + 2):
            raise refuse(
                "a method's status", "there is no room for it before Method::_intrinsic_id"
            )
    return StatusBits(offset, queued, queued << 1, queued << 2, queued << 3)
