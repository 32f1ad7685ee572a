"""What the VM's flags let its compilers do, as far as that decides which calls are counted."""

from typing import NamedTuple

from sa.hotspot.tiers import C2_TIER, PROFILING_TIER
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

ANY_SIZE = 0xFFFF
TRIVIAL_SIZE = 6  # of the largest accessor or constant getter, which go straight to tier 1


class Thresholds(NamedTuple):
    """The counts from which a method without a profile may have been compiled."""

    calls: int
    calls_with_loops: int
    total: int  # calls and loops, once there are `calls_with_loops`
    loops: int


class LoopEvents(NamedTuple):
    """When C1's code asks the VM for better code for a loop."""

    tier_2: int  # the backedges from one event to the next
    tier_3: int
    first_osr: int  # the backedges from which a method may have OSR code
    top_tier: int


class CompilationPolicy(NamedTuple):
    loses_counts: bool  # the interpreter does not count, or the VM lets counts decay
    is_stepwise: bool  # code that counts nothing replaces code that does
    has_only_tier_3: bool  # and tier 1 for trivial methods, which call nothing
    first_event: int  # the calls after which the interpreter first asks for a compilation
    unprofiled: Thresholds | None  # None if only trivial methods are compiled without a profile
    largest_inlinee: int  # in bytes of bytecode
    largest_unrun_inlinee: int  # that C2 takes although it has never run
    largest_c1_inlinee: int
    loop_events: LoopEvents | None  # None if no compiled code counts


def is_client_emulation(vm: HotSpot) -> bool:
    """Whether -XX:+NeverActAsServerClassMachine has left only C1. Other flags overrule it."""
    return bool(
        vm.flags.get("NeverActAsServerClassMachine") and not vm.flags.get("ProfileInterpreter")
    )


@per_vm
def compilation_policy(vm: HotSpot) -> CompilationPolicy:
    flags = vm.flags

    def number(name: str, default: int = 0) -> int:
        return value if isinstance(value := flags.get(name), int) else default

    top = _top_tier(vm)
    is_trained, is_jvmci = bool(number("AOTReplayTraining")), bool(number("UseJVMCICompiler"))
    commands = str(flags.get("CompileCommand") or "").lower()
    has_file = any(flags.get(name) for name in ("CompileCommandFile", "CompilerDirectivesFile"))
    is_scaled = "compilethresholdscaling" in commands or bool(flags.get("CompileCommandFile"))
    is_eager = (
        not number("UseInterpreter", 1)
        or any(map(number, ("WhiteBoxAPI", "AOTCompileEagerly", "AlwaysCompileLoopMethods")))
        or is_scaled
    )
    first_event = 0 if is_eager else _period(number("Tier0InvokeNotifyFreqLog"))
    unprofiled = None
    if is_eager:
        unprofiled = Thresholds(0, 0, 0, 0)
    elif top == 1 or is_trained or is_jvmci:
        calls, loops = number("Tier3InvocationThreshold"), number("Tier3BackEdgeThreshold")
        if is_trained:  # what the training run compiled is compiled as soon as the VM is asked
            calls = min(calls, first_event)
            loops = min(loops, _period(number("Tier0BackedgeNotifyFreqLog")))
        unprofiled = Thresholds(
            calls,
            number("Tier3MinInvocationThreshold"),
            number("Tier3CompileThreshold"),
            loops,
        )
    is_forced = has_file or "inline" in commands.replace("dontinline", "")
    small = number("C1MaxInlineSize") or number("MaxInlineSize")
    largest = max(small, number("FreqInlineSize"), number("MaxInlineSize"))
    unrun = small if is_jvmci else number("MaxTrivialSize")
    if is_trained:  # C2 takes a method that the training run compiled for one that has run
        unrun = largest
    is_tiered = bool(number("TieredCompilation"))
    loop_events = None
    if is_tiered and top > 1:
        logs = (0 if is_scaled else number(f"Tier{tier}BackedgeNotifyFreqLog") for tier in (2, 3))
        tier_2, tier_3 = map(_period, logs)
        first_osr = min(number("Tier3BackEdgeThreshold"), number("Tier4BackEdgeThreshold"))
        # A backedge and its repeat go to one counter at tier 3, so at most every other is one.
        loop_events = LoopEvents(
            tier_2, max(tier_3, 2), 0 if is_eager or is_trained else first_osr, top
        )
    # A VM also clears UseCompiler when its code cache is full for good, but then it counts on.
    is_interpreted = not number("UseCompiler") and flags.describe("UseCompiler").origin != "default"
    return CompilationPolicy(
        not number("UseLoopCounter") or is_interpreted or counts_decay(vm),
        is_tiered and top > 1 and flags.get("CompilationMode") in (None, "default", "normal"),
        top == PROFILING_TIER and not is_trained,
        first_event,
        unprofiled,
        ANY_SIZE if is_forced or is_jvmci else largest,
        ANY_SIZE if is_forced else unrun if number("UseInterpreter", 1) else largest,
        ANY_SIZE if is_forced else small,
        loop_events,
    )


def counts_decay(vm: HotSpot) -> bool:
    """Without tiers or profiles, older VMs halve the only count of calls from time to time."""
    return bool(
        vm.types.find("MethodCounters::_interpreter_invocation_count")
        and not vm.flags.get("TieredCompilation")
        and not vm.flags.get("ProfileInterpreter")
    )


def _top_tier(vm: HotSpot) -> int:
    flags = vm.flags
    if is_client_emulation(vm) or flags.get("CompilationMode") == "quick-only":
        return 1
    if "MaxNodeLimit" not in flags and not flags.get("UseJVMCICompiler"):  # built without C2
        return 1
    level = flags.get("TieredStopAtLevel")
    return level if flags.get("TieredCompilation") and isinstance(level, int) else C2_TIER


def _period(log: int) -> int:
    """Of the events that a NotifyFreqLog flag stands for. In a damaged core it is any number."""
    return 1 << min(max(log, 0), 30)
