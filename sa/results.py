"""Every result type, by name.

A result is a plain value of one moment. It outlives its VM and can be pickled, and `as_json` gives
what `--json` prints for it. Each names a method by its `method`, which is a `MethodName`.
"""

from sa.ci.bundle import Bundle
from sa.ci.compilation import Compilation, SeenMethod
from sa.ci.fault import Fault
from sa.ci.replay import Replay
from sa.ci.rerun import Outcome
from sa.classfile.dump import DumpedClass
from sa.classfile.listing import LoadedClass
from sa.classfile.loaders import Loader
from sa.code.compiled import CompiledMethod, Sizes
from sa.code.coverage import UncountedBranch
from sa.code.names import CodePlace
from sa.code.occupancy import HeapOccupancy
from sa.code.prologue import Prologue
from sa.code.sites import Counter, CounterSite
from sa.dart.functions import DartFunction
from sa.dart.groups import IsolateGroup
from sa.dart.listing import DartListing, EdgeCounter, ListedInstruction
from sa.dart.profiles import (
    DartCallSite,
    DartCounts,
    DartDeoptHistory,
    DartProfile,
    DartReceiver,
    DartTrap,
)
from sa.dart.vm import DartCrash, DartInfo
from sa.diff.results import (
    ClassGrowth,
    DeoptChange,
    Diff,
    FindingChange,
    FlagChange,
    MethodChange,
    Omission,
    ReceiverChange,
    UnmovedThread,
)
from sa.disassembly.results import (
    Allocation,
    CodeLine,
    CodeSummary,
    Disassembly,
    JavaCall,
    PollFreeLoop,
    SourcePlace,
)
from sa.explore.bytecodes import Bytecode, BytecodeListing, Catch
from sa.explore.memory import Area, Blob, Word
from sa.explore.places import Place, SourceScope
from sa.footprint.results import (
    ContainerMemory,
    Footprint,
    MallocArena,
    MemoryOwner,
    NmtRow,
    ResidentFile,
    Standout,
)
from sa.gc.collector import Region
from sa.heap.histogram import Histogram, Space
from sa.heap.hprof import HeapDump
from sa.heap.leak_results import Holder, Leaks, LoaderGroup, RetainedByClass, RetainedPart
from sa.heap.members import Step
from sa.heap.paths import GcRoot, Referrers, RootPath
from sa.heap.search import Instances
from sa.heap.tally import ClassUsage
from sa.heap.tree import Node
from sa.hotspot.flags import Flag
from sa.hotspot.layouts.thread_dump import DumpStyle
from sa.oops.constant_pool import MemberRef
from sa.oops.method_names import InlinedMethod, MethodName
from sa.profiles.deopts import DeoptEvent, DeoptHistory, MethodDeopts
from sa.profiles.flow import Block, Edge, FlowGraph, Operation
from sa.profiles.profile import MethodProfile
from sa.profiles.sites import Case, Receiver, SeenType, Site
from sa.profiles.traps import Trap
from sa.report.notable import NotableMethod
from sa.report.results import Report
from sa.runtime.counts import MethodCounts
from sa.runtime.events import Event
from sa.runtime.jvmci_counters import BenchmarkCounter, BenchmarkCounters, ThreadCounters
from sa.runtime.perf import PerfCounter
from sa.sampling.results import (
    HotInstruction,
    LockHolder,
    LockWait,
    Recording,
    SampledFrame,
    SampledStack,
)
from sa.sampling.stops import CollectionTime, SafepointTime, Straggler
from sa.schema import as_json
from sa.snapshot.take import Snapshot
from sa.stacks.results import (
    JavaFrame,
    Local,
    Lock,
    NativeFrame,
    ObjectRef,
    Obstacle,
    QueuedTask,
    ThreadStack,
)
from sa.target.disassembler import MachineInstruction
from sa.target.memory import Mapping
from sa.target.signals import Signal
from sa.top.samples import (
    CodeUse,
    Deoptimization,
    MethodRate,
    MethodShare,
    NewCode,
    QueueState,
    Sample,
    SampledTime,
    ThreadLoad,
)
from sa.triage.access import Access
from sa.triage.crash import Crash
from sa.triage.hangs.diagnosis import Diagnosis
from sa.triage.info import VmInfo
from sa.triage.jstack import JstackDetails, Scheduling
from sa.triage.out_of_memory import OutOfMemory
from sa.triage.pointees import Register
from sa.triage.recursion import Recursion
from sa.triage.thread_dump import ThreadDump
from sa.types.browse import Member, TypeEntry, TypeListing
from sa.types.database import CField
from sa.vms import VmProcess
from sa.why.explain import Explanation
from sa.why.finding import Finding

__all__ = [
    "Access",
    "Allocation",
    "Area",
    "BenchmarkCounter",
    "BenchmarkCounters",
    "Blob",
    "Block",
    "Bundle",
    "Bytecode",
    "BytecodeListing",
    "CField",
    "Case",
    "Catch",
    "ClassGrowth",
    "ClassUsage",
    "CodeLine",
    "CodePlace",
    "CodeSummary",
    "CodeUse",
    "CollectionTime",
    "Compilation",
    "CompiledMethod",
    "ContainerMemory",
    "Counter",
    "CounterSite",
    "Crash",
    "DartCallSite",
    "DartCounts",
    "DartCrash",
    "DartDeoptHistory",
    "DartFunction",
    "DartInfo",
    "DartListing",
    "DartProfile",
    "DartReceiver",
    "DartTrap",
    "DeoptChange",
    "DeoptEvent",
    "DeoptHistory",
    "Deoptimization",
    "Diagnosis",
    "Diff",
    "Disassembly",
    "DumpStyle",
    "DumpedClass",
    "Edge",
    "EdgeCounter",
    "Event",
    "Explanation",
    "Fault",
    "Finding",
    "FindingChange",
    "Flag",
    "FlagChange",
    "FlowGraph",
    "Footprint",
    "GcRoot",
    "HeapDump",
    "HeapOccupancy",
    "Histogram",
    "Holder",
    "HotInstruction",
    "InlinedMethod",
    "Instances",
    "IsolateGroup",
    "JavaCall",
    "JavaFrame",
    "JstackDetails",
    "Leaks",
    "ListedInstruction",
    "LoadedClass",
    "Loader",
    "LoaderGroup",
    "Local",
    "Lock",
    "LockHolder",
    "LockWait",
    "MachineInstruction",
    "MallocArena",
    "Mapping",
    "Member",
    "MemberRef",
    "MemoryOwner",
    "MethodChange",
    "MethodCounts",
    "MethodDeopts",
    "MethodName",
    "MethodProfile",
    "MethodRate",
    "MethodShare",
    "NativeFrame",
    "NewCode",
    "NmtRow",
    "Node",
    "NotableMethod",
    "ObjectRef",
    "Obstacle",
    "Omission",
    "Operation",
    "OutOfMemory",
    "Outcome",
    "PerfCounter",
    "Place",
    "PollFreeLoop",
    "Prologue",
    "QueueState",
    "QueuedTask",
    "Receiver",
    "ReceiverChange",
    "Recording",
    "Recursion",
    "Referrers",
    "Region",
    "Register",
    "Replay",
    "Report",
    "ResidentFile",
    "RetainedByClass",
    "RetainedPart",
    "RootPath",
    "SafepointTime",
    "Sample",
    "SampledFrame",
    "SampledStack",
    "SampledTime",
    "Scheduling",
    "SeenMethod",
    "SeenType",
    "Signal",
    "Site",
    "Sizes",
    "Snapshot",
    "SourcePlace",
    "SourceScope",
    "Space",
    "Standout",
    "Step",
    "Straggler",
    "ThreadCounters",
    "ThreadDump",
    "ThreadLoad",
    "ThreadStack",
    "Trap",
    "TypeEntry",
    "TypeListing",
    "UncountedBranch",
    "UnmovedThread",
    "VmInfo",
    "VmProcess",
    "Word",
    "as_json",
]
