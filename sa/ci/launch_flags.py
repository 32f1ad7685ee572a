"""The target's options that shape compilation, and no others.

They come from untrusted memory and end up on a command line, so each must fit a known form. Those
that run commands, load agents, name files or hold passwords fit none.
"""

import re

from sa.hotspot.launch import vm_arguments
from sa.hotspot.vm import HotSpot

# These change the code whoever set them, and a laptop would choose otherwise than a server.
_ALWAYS = re.compile(
    r"Use(Serial|Parallel|G1|Z|Shenandoah|Epsilon|ConcMarkSweep)GC|G1HeapRegionSize|MaxHeapSize"
    r"|UseCompressedOops|UseAVX|UseSVE"
)
_IF_CHOSEN = re.compile(
    r".*(Inlin|Intrinsic|Profile|Loop|Unroll|Vector|Escape|Eliminate|Trap|Locking|SuperWord).*"
    r"|.*(Node(Limit|Count)|RangeCheck|Optimize|AutoBox|Prefetch|Stress|Align|RecompilationCutoff).*"
    r"|TieredCompilation|TieredStopAtLevel|ZGenerational|CompactStrings|Use(Compact|Compressed|Cond)\w+"
    r"|UseTLAB|UseTypeSpeculation|OmitStackTraceInFastThrow|PreserveFramePointer|MaxTrivialSize"
    r"|DontCompileHugeMethods|TrustFinalNonStaticFields|DebugNonSafepoints|RestrictContended"
)
_NEVER = re.compile(r"(Print|Log|Trace|Dump|Show|Replay)|.*\W", re.ASCII)
_COMPILE_COMMAND = re.compile(
    r"-XX:CompileCommand=(inline|dontinline|exclude|blackhole)[, ][\w.$/:*<>()\[;, ]+", re.ASCII
)
_AS_IT_IS = re.compile(r"--enable-preview|-(e|d)s?a(:[\w.$]+)?|-Xshare:off", re.ASCII)
_JDK_MODULE = r"(?:java|jdk)\.[\w.]+"
_OPENING = re.compile(rf"(--add-(?:opens|exports)={_JDK_MODULE}/[\w.]+)=.*", re.ASCII)


def compilation_flags(vm: HotSpot) -> list[str]:
    options = [
        flag.option
        for flag in vm.flags.search()
        if flag.type != "ccstr"
        and not _NEVER.match(flag.name)
        and (
            (_ALWAYS.fullmatch(flag.name) and (flag.value or flag.name == "UseCompressedOops"))
            or (_IF_CHOSEN.fullmatch(flag.name) and flag.origin not in ("default", "ergonomic"))
        )
    ]
    for argument in vm_arguments(vm):
        if _COMPILE_COMMAND.fullmatch(argument):
            options.append(argument.replace(" ", ","))
        elif _AS_IT_IS.fullmatch(argument):
            options.append(argument)
        elif opening := _OPENING.fullmatch(argument):
            options.append(f"{opening[1]}=ALL-UNNAMED")  # the bundle's classes are in no module
        elif argument.startswith("--add-modules="):
            modules = argument.partition("=")[2].split(",")
            options += [f"--add-modules={m}" for m in modules if re.fullmatch(_JDK_MODULE, m, re.A)]
    return options
