"""What a listing of compiled code is made of."""

from typing import NamedTuple

from sa.code.compiled import CompiledMethod
from sa.code.coverage import UncountedBranch
from sa.code.sites import CounterSite
from sa.disassembly.calls import Dispatch
from sa.oops.method_names import MethodName
from sa.schema import SPREAD, if_set, json_form


class SourcePlace(NamedTuple):
    """The bytecode that an instruction stands for, in one of the methods inlined there."""

    method: MethodName
    bci: int  # -1 at the method's entry
    line: int | None
    invokes: str | None  # what the bytecode there calls, such as "List.size"


@json_form(code="bytes", dispatch=if_set("dispatch"), hits=if_set("hits", "samples"))
class CodeLine(NamedTuple):
    """One machine instruction, with what the VM knows about it."""

    address: int
    code: bytes
    text: str
    label: str | None  # "verified entry", "stubs" and so on
    comment: str | None  # the name of a call target, constant or variable
    scopes: list[SourcePlace]  # innermost first; the VM records them only at calls, polls and traps
    site: CounterSite | None  # what it counts
    dispatch: Dispatch | None = None  # if it calls a Java method
    hits: int | None = None  # samples, if any were taken


@json_form(place=SPREAD)
class JavaCall(NamedTuple):
    """A call that was not inlined."""

    place: SourcePlace
    address: int
    dispatch: Dispatch


@json_form(place=SPREAD)
class Allocation(NamedTuple):
    """An allocation that the compiler did not do away with."""

    place: SourcePlace
    address: int  # of the call in its slow path
    allocates: str | None  # such as "java.lang.String" or "int[]"; None in an intrinsic


class PollFreeLoop(NamedTuple):
    """A loop in which a thread does not stop for a safepoint."""

    address: int  # of its first instruction
    end: int  # of its last; other code may lie between
    instructions: int


class CodeSummary(NamedTuple):
    """What an nmethod's code is, in short."""

    vector_bits: int  # of its widest vector instruction; 0 if it is not vectorised
    vector_instructions: int
    allocations: list[Allocation]
    calls: list[JavaCall]
    loops_without_poll: list[PollFreeLoop]
    loop_limit: int | None  # iterations after which C2 leaves a counted loop to poll, if it does


@json_form(nmethod=SPREAD, lines="instructions", share=if_set("share"))
class Disassembly(NamedTuple):
    """The annotated machine code of one nmethod."""

    nmethod: CompiledMethod
    lines: list[CodeLine]
    uncounted: list[UncountedBranch]  # of its own profile, if it is tier 3 code
    summary: CodeSummary
    share: float | None = None  # of all the VM's samples, if any were taken

    @property
    def sites(self) -> list[CounterSite]:
        return [line.site for line in self.lines if line.site]
