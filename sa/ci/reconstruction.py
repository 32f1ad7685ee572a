"""Replay data for a method that is compiled already, rebuilt from what the VM still holds."""

from collections.abc import Callable
from functools import cache
from itertools import islice

from sa.ci.bodies import Body, class_names_in
from sa.ci.inlinees import recover_inlinees
from sa.ci.linker import Linker
from sa.ci.replay_data import (
    IMMATURE,
    MATURE,
    CiMethodEntry,
    ClassEntry,
    Inlinee,
    ProfileEntry,
    ReplayData,
    profile_references,
    raw_counters,
)
from sa.code.blob import NORMAL_ENTRY, NMethod
from sa.errors import Damaged, Unsupported
from sa.hotspot.layouts.ci import replay_dialect
from sa.hotspot.tiers import C2_TIER
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method
from sa.oops.method_data import MethodData
from sa.runtime.counts import counter_bits, keeps_calls_apart

_WELL_KNOWN_CLASSES = 200  # the VM's array of them is shorter


def reconstruct(nmethod: NMethod) -> ReplayData:
    vm = nmethod.vm
    root = _root_method(nmethod)
    linker = Linker(vm)
    body_of = cache(lambda method: Body(linker, method))
    inlinees = recover_inlinees(nmethod, linker, body_of)
    if replay_dialect(vm).version:
        inlinees = _withhold_handle_code(inlinees, body_of)
    parsed = list(dict.fromkeys(each.method for each in inlinees))
    profiles = [_profile_entry(method, method.data) for method in parsed if method.data]

    # To the replay, a method or class that the file does not list is not loaded.
    methods = {*parsed, *linker.methods_among(nmethod.metadata)}
    classes = {linker.classes[at] for at in nmethod.metadata if at in linker.classes}
    classes.update(_well_known(linker))
    for body in map(body_of, parsed):
        classes |= body.classes
        methods |= body.methods
    # Two of a kind are enough for the compiler to see that neither is the only one.
    for klass, called in {
        (call.receiver_type, call.declared)
        for body in map(body_of, parsed)
        for call in body.calls
        if call.receiver_type and call.declared and call.is_reached
    }:
        methods.update(islice(linker.overriders(klass, called.name, called.signature), 2))
    classes.update([subtype for klass in classes for subtype in linker.subtypes(klass)[:2]])
    for profile in profiles:
        classes.update(klass for _, klass in profile.classes if isinstance(klass, InstanceKlass))
        methods.update(method for _, method in profile.methods)
    for method in methods:
        named = (
            linker.find_class(name, method.holder) for name in class_names_in(method.signature)
        )
        classes.update((method.holder, *filter(None, named)))
    classes = {supertype for klass in classes for supertype in linker.supertypes(klass)}

    entries: list[ClassEntry | CiMethodEntry | ProfileEntry] = []
    # Hidden classes first, because making them defines some of the others.
    for klass in sorted(classes, key=lambda klass: (not klass.is_hidden, klass.address)):
        entries.append(ClassEntry(klass, klass.init_state, []))
    entries += [*map(_method_entry, sorted(methods, key=lambda each: each.address)), *profiles]
    inferred = sum(each.is_inferred for each in inlinees)
    comments = [
        f"A reconstruction of compilation {nmethod.compile_id}, made by sa from its nmethod.",
        "Profiles and classes are as they are now, and may have drifted since the compilation.",
        f"Of {len(inlinees) - 1} inlinees, {inferred} left no scope and are inferred.",
    ]
    if withheld := sum(each.is_withheld for each in inlinees):
        comments.append(f"{withheld} are left out: a replay cannot link their method handles.")
    return ReplayData(root, nmethod.entry_bci, nmethod.tier, entries, inlinees, comments, True)


def _root_method(nmethod: NMethod) -> Method:
    method = nmethod.method
    if method is None or nmethod.state == "dead":
        raise Damaged(f"the code of compilation {nmethod.compile_id} has been thrown away")
    if nmethod.entry_bci < NORMAL_ENTRY:
        raise Unsupported(
            f"the VM has discarded the OSR code of compilation {nmethod.compile_id}, and JDK 8 "
            "then forgets at which loop it began",
            "Choose code that is in use; `sa code` lists it.",
        )
    if method.is_native:
        raise Unsupported(
            f"{method} is native, and its code is a wrapper that no compiler made",
            "Choose a method that has bytecodes.",
        )
    if nmethod.tier == C2_TIER and nmethod.vm.flags.get("UseJVMCICompiler"):
        raise Unsupported(
            f"{method} was compiled by a JVMCI compiler such as Graal, which has no replay files",
            "Choose code from C1 or C2; `sa code` lists it.",
        )
    return method


def _withhold_handle_code(
    inlinees: list[Inlinee], body_of: Callable[[Method], Body]
) -> list[Inlinee]:
    """Let the replay call the JDK's method handle code, such as what makes a lambda.

    Only running that code links its jumps. Inlined but not linked, it would become a trap, and
    all that follows it in the method would not be compiled.
    """
    marked = []
    withheld_from = None  # the depth
    for each in inlinees:
        if withheld_from is None or each.depth <= withheld_from:
            jumps = each.depth and any(call.handle_shape for call in body_of(each.method).calls)
            withheld_from = each.depth if jumps else None
        marked.append(each._replace(is_withheld=withheld_from is not None))
    return marked


def _well_known(linker: Linker) -> list[InstanceKlass]:
    """The classes that every compilation knows, such as the exceptions that bytecodes throw."""
    vm = linker.vm
    words = vm.target.array(vm.well_known_class_slot("Object"), "Q", _WELL_KNOWN_CLASSES)
    found = [linker.classes[address] for address in words if address in linker.classes]
    return [klass for klass in found if not klass.loader_data.loader_address]


def _counts(vm: HotSpot, raw: tuple[int, int]) -> tuple[int, int]:
    shift = counter_bits(vm).shift
    return raw[0] >> shift, raw[1] >> shift


def _total_counts(method: Method) -> tuple[int, int]:
    calls, loops = _counts(method.vm, raw_counters(method))
    if method.counters and keeps_calls_apart(method.vm):
        calls = method.counters.interpreter_invocation_count
    if profile := method.data:
        more = _counts(method.vm, (profile.invocation_counter, profile.backedge_counter))
        calls, loops = calls + more[0], loops + more[1]
    return calls, loops


def _method_entry(method: Method) -> CiMethodEntry:
    throwouts = method.counters.throwout_count if method.counters else 0
    return CiMethodEntry(
        method, raw_counters(method), max(_total_counts(method)[0], 1), throwouts, -1
    )


def _profile_entry(method: Method, profile: MethodData) -> ProfileEntry:
    vm, dialect = method.vm, replay_dialect(method.vm)
    calls, loops = _counts(vm, (profile.invocation_counter, profile.backedge_counter))
    mileage = max(_total_counts(method))
    state = MATURE if _is_mature(vm, calls, loops, mileage) else IMMATURE
    total = max(calls, min(loops, 1)) if dialect.version else mileage
    if counters := vm.types.get("MethodData::CompilerCounters"):
        header = vm.target.read(profile.trap_histogram_address - 16, counters.size)
    else:
        header = vm.target.read(profile.address, profile.sizeof(vm))
    cells = profile.cells if dialect.whole_profiles else profile.cells[: profile.data_size // 8]
    classes, methods = profile_references(vm, profile, cells, lambda address: address)
    return ProfileEntry(method, state, total, header, cells, classes, methods)


def _is_mature(vm: HotSpot, calls: int, loops: int, mileage: int) -> bool:
    """Whether the compiler trusts a profile: it has come some way towards C2's thresholds."""

    def scaled(flag: str) -> float:
        return vm.flags.number(flag) * vm.flags.number("ProfileMaturityPercentage") / 100

    if keeps_calls_apart(vm):
        return mileage >= scaled("CompileThreshold")
    return (
        calls >= scaled("Tier4InvocationThreshold")
        or loops >= scaled("Tier4BackEdgeThreshold")
        or (
            calls >= scaled("Tier4MinInvocationThreshold")
            and calls + loops >= scaled("Tier4CompileThreshold")
        )
    )
