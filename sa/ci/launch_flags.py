"""The target's options, parted into those that a replay is given and those that it is not.

Any switch or number may shape a compilation, in releases to come too, so each stays unless it is
known to concern something else. Text stays only where it is known to name code: the options come
from untrusted memory, and other text runs commands, loads agents, names files or holds passwords.
"""

import re
from typing import NamedTuple

from sa.hotspot.flags import Flag
from sa.hotspot.launch import vm_arguments
from sa.hotspot.vm import HotSpot

# These change the code whoever set them, and a laptop would choose otherwise than a server.
_ALWAYS = re.compile(
    r"Use(Serial|Parallel|G1|Z|Shenandoah|Epsilon|ConcMarkSweep)GC|G1HeapRegionSize|MaxHeapSize"
    r"|UseCompressedOops|UseAVX|UseSVE|StressSeed"
)
_NOT_FOR_A_REPLAY = re.compile(
    # Reports and files, and whatever would hide a crash or wait for a person.
    r"(Log|Trace|Show|Display|Error|Perf|Replay|PauseAt).*|.*(Print|Dump|dump|FlightRecorder).*"
    r"|CITime|SuppressFatalErrorMessage|UseOSErrorReporting|SelfDestructTimer|UsePerfData"
    # The size of the machine.
    r"|.*(RAM|NewSize|OldSize|Metaspace|LargePage|Huge(Pages|TLB)|PreTouch|NUMA|Threads$).*"
    r"|(Initial|Min|SoftMax)HeapSize|AggressiveHeap|CICompilerCount\w*|UseSHM"
    # Services, archives, and checks of classes that the bundle need not hold.
    r"|ManagementServer|StartAttachListener|AOT.*|.*(Shared|Archiv|BytecodeVerification).*"
)
_TEXTS_THAT_NAME_CODE = re.compile(
    r"Compile(Command|Only)|CompilationMode|(Disable|Control)Intrinsic|ShenandoahGC(Mode|Heuristics)"
    r"|MallocLimit|NativeMemoryTracking"
)
_ONLY_REPORTS = re.compile(
    r"(option[, ].*[, ])?(quiet|help|log|(print|break|dump|trace|replay)\w*)([, ].*)?", re.I
)
_XX_OPTION = re.compile(r"-XX:[+-]?(\w+)(=.*)?", re.DOTALL)
_SHORTHANDS = re.compile(r"-X(mx|ss|batch|mixed).*")  # for flags that are kept by their names
_AS_IT_IS = re.compile(r"--enable-preview|-(e|d)s?a(:[\w.$]+)?|-Xshare:off|-Xcomp", re.ASCII)
_JDK_MODULE = r"(?:java|jdk)\.[\w.]+"
_OPENING = re.compile(rf"(--add-(?:opens|exports)={_JDK_MODULE}/[\w.]+)=.*", re.ASCII)
_NAMES_A_FILE_OF_RULES = re.compile(
    r"(-XX:(CompileCommand|CompilerDirectives|InlineData)File|--patch-module)=.*", re.DOTALL
)


class LaunchFlags(NamedTuple):
    kept: list[str]
    left_out: list[str]  # with their values, which may be secret


def launch_flags(vm: HotSpot) -> LaunchFlags:
    arguments = vm_arguments(vm)
    # The VM takes a flag for its own once it has adjusted the value.
    typed = {found[1] for each in arguments if (found := _XX_OPTION.fullmatch(each))}
    kept: list[str] = []
    left_out: list[str] = []
    flags = vm.flags.search()
    for flag in flags:
        if _ALWAYS.fullmatch(flag.name) and (flag.value or flag.name == "UseCompressedOops"):
            kept.append(flag.option)
        elif flag.name in typed or flag.origin not in ("default", "ergonomic", "internal"):
            for each in _settings(flag):
                (kept if _shapes_compilation(each) else left_out).append(each.option)
    known = {flag.name for flag in flags}
    for argument in arguments:
        found = _XX_OPTION.fullmatch(argument)
        if not (found and found[1] in known) and not _SHORTHANDS.fullmatch(argument):
            replacement = _for_a_replay(argument)
            kept += replacement
            left_out += [] if replacement else [argument]
    return LaunchFlags(kept, left_out)


def shapes_through_a_file(option: str) -> bool:
    """Whether an option names a file with rules or code, which is not in the VM's memory."""
    return _NAMES_A_FILE_OF_RULES.fullmatch(option) is not None


def _settings(flag: Flag) -> list[Flag]:
    """The VM joins the values of a flag that is given several times by newlines."""
    if not isinstance(flag.value, str):
        return [flag]
    return [flag._replace(value=line) for line in flag.value.split("\n") if line]


def _shapes_compilation(flag: Flag) -> bool:
    if not flag.name.isidentifier():
        return False
    if not isinstance(flag.value, str):
        return not _NOT_FOR_A_REPLAY.fullmatch(flag.name)
    if not _TEXTS_THAT_NAME_CODE.fullmatch(flag.name) or not flag.value.isprintable():
        return False
    return not (flag.name == "CompileCommand" and _ONLY_REPORTS.fullmatch(flag.value))


def _for_a_replay(argument: str) -> list[str]:
    if _AS_IT_IS.fullmatch(argument):
        return [argument]
    if opening := _OPENING.fullmatch(argument):
        return [f"{opening[1]}=ALL-UNNAMED"]  # the bundle's classes are in no module
    name, _, modules = argument.partition("=")
    named = modules.split(",") if name == "--add-modules" else []
    return [f"{name}={each}" for each in named if re.fullmatch(_JDK_MODULE, each, re.ASCII)]
