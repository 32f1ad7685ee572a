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
from sa.dart.profiles import DartCallSite, DartDeoptHistory, DartProfile, DartReceiver, DartTrap
from sa.dart.vm import DartCrash, DartInfo
from sa.disassembly.results import CodeLine, Disassembly, SourcePlace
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
from sa.heap.members import Step
from sa.heap.paths import GcRoot, Referrers, RootPath
from sa.heap.search import Instances
from sa.heap.tally import ClassUsage
from sa.heap.tree import Node
from sa.hotspot.flags import Flag
from sa.oops.constant_pool import MemberRef
from sa.oops.method_names import InlinedMethod, MethodName
from sa.profiles.decode import MethodProfile
from sa.profiles.deopts import DeoptEvent, DeoptHistory, MethodDeopts
from sa.profiles.flow import Block, Edge, FlowGraph, Operation
from sa.profiles.sites import Case, Receiver, SeenType, Site
from sa.profiles.traps import Trap
from sa.report.notable import NotableMethod
from sa.report.results import Report, Symptom, WrittenReport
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
from sa.schema import as_json
from sa.snapshot.take import Snapshot
from sa.stacks.results import JavaFrame, Local, Lock, NativeFrame, ObjectRef, ThreadStack
from sa.target.disassembler import MachineInstruction
from sa.target.memory import Mapping
from sa.target.signals import Signal
from sa.top.samples import (
    CodeUse,
    Deoptimization,
    MethodRate,
    NewCode,
    QueueState,
    Sample,
    ThreadLoad,
)
from sa.triage.access import Access
from sa.triage.crash import Crash
from sa.triage.info import VmInfo
from sa.triage.out_of_memory import OutOfMemory
from sa.triage.pointees import Register
from sa.triage.recursion import Recursion
from sa.types.browse import Member, TypeEntry, TypeListing
from sa.types.database import CField
from sa.vms import VmProcess
from sa.why.finding import Finding

__all__ = [
    "Access",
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
    "ClassUsage",
    "CodeLine",
    "CodePlace",
    "CodeUse",
    "Compilation",
    "CompiledMethod",
    "ContainerMemory",
    "Counter",
    "CounterSite",
    "Crash",
    "DartCallSite",
    "DartCrash",
    "DartDeoptHistory",
    "DartFunction",
    "DartInfo",
    "DartListing",
    "DartProfile",
    "DartReceiver",
    "DartTrap",
    "DeoptEvent",
    "DeoptHistory",
    "Deoptimization",
    "Disassembly",
    "DumpedClass",
    "Edge",
    "EdgeCounter",
    "Event",
    "Fault",
    "Finding",
    "Flag",
    "FlowGraph",
    "Footprint",
    "GcRoot",
    "HeapDump",
    "HeapOccupancy",
    "Histogram",
    "HotInstruction",
    "InlinedMethod",
    "Instances",
    "IsolateGroup",
    "JavaFrame",
    "ListedInstruction",
    "LoadedClass",
    "Loader",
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
    "MethodCounts",
    "MethodDeopts",
    "MethodName",
    "MethodProfile",
    "MethodRate",
    "NativeFrame",
    "NewCode",
    "NmtRow",
    "Node",
    "NotableMethod",
    "ObjectRef",
    "Operation",
    "OutOfMemory",
    "Outcome",
    "PerfCounter",
    "Place",
    "Prologue",
    "QueueState",
    "Receiver",
    "Recording",
    "Recursion",
    "Referrers",
    "Region",
    "Register",
    "Replay",
    "Report",
    "ResidentFile",
    "RootPath",
    "Sample",
    "SampledFrame",
    "SampledStack",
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
    "Symptom",
    "ThreadCounters",
    "ThreadLoad",
    "ThreadStack",
    "Trap",
    "TypeEntry",
    "TypeListing",
    "UncountedBranch",
    "VmInfo",
    "VmProcess",
    "Word",
    "WrittenReport",
    "as_json",
]
