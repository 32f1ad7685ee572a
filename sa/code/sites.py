"""Which profile counter an instruction bumps: its method, bytecode, edge and present value."""

from bisect import bisect_right, insort
from contextlib import suppress
from typing import Literal, NamedTuple

from sa.code.constants import ADDRESSES
from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import Instruction, instruction_at
from sa.oops.klass import klass_at
from sa.oops.method import Method
from sa.oops.method_data import MAX_CELLS, Kind, MethodData, ProfileRecord
from sa.oops.search import MethodName

CounterKind = Literal["branch", "jump", "switch", "call", "type", "method", "benchmark"]
EDGE_KINDS: dict[int, CounterKind] = {
    Kind.BRANCH: "branch",
    Kind.JUMP: "jump",
    Kind.MULTI_BRANCH: "switch",
}


class Counter(NamedTuple):
    """One cell that machine code counts in."""

    name: str  # "taken", "not taken", "default", "case 3", "calls", a receiver's class and so on
    value: int | None
    target_bci: int | None = None  # where an edge leads
    benchmark_index: int | None = None  # in the array of JVMCI's counters


class CounterSite(NamedTuple):
    """One instruction may bump one of several counters: a branch picks the cell first."""

    kind: CounterKind
    method: MethodName | None  # whose profile it is; an inlined callee has its own
    bci: int | None
    line: int | None
    bytecode: str | None
    counters: list[Counter]


class ProfileSites:
    """Profiled code holds the address of each profile as a constant, before it counts in it."""

    def __init__(self, vm: HotSpot, count_shift: int) -> None:
        self._vm = vm
        self._count_shift = count_shift
        self._constants: list[int] = []
        self._profiles: dict[int, MethodData | None] = {}
        self._methods: dict[int, tuple[Method, MethodName]] = {}  # by the profile's address

    def saw(self, constant: int) -> None:
        if _may_be_pointer(constant):
            insort(self._constants, constant)

    def site(self, addresses: list[int]) -> CounterSite | None:
        """What a bump of one of these addresses means, or None if they are in no profile."""
        data = self._profile_holding(addresses[0])
        if data is None:
            return None
        method, name = self._methods[data.address]
        if addresses[0] < data.data_address:
            return self._method_site(name, data, addresses[0])
        cells = [(address - data.data_address) // 8 for address in addresses]
        index = bisect_right(data.records, cells[0], key=lambda record: record.start) - 1
        if index < 0 or cells[-1] >= (record := data.records[index]).end:
            raise Damaged(f"{addresses[0]:#x} is in no record of the profile of {method}")
        bytecode = instruction_at(method.bytecodes, record.bci)
        names = self._names(data, record, bytecode)
        if not names.keys() >= set(cells):
            raise Damaged(f"{addresses[0]:#x} is no counter of the {bytecode.name} in {method}")
        if record.receivers and len(cells) > 1:
            cells = list(names)  # the code finds its row in a loop, which is followed only once
        counters = [
            Counter(names[cell][0], _signed(data.cells[cell]), names[cell][1]) for cell in cells
        ]
        other: CounterKind = "call" if bytecode.name.startswith("invoke") else "type"
        kind = EDGE_KINDS.get(record.kind, other)
        line = method.line_at(record.bci)
        return CounterSite(kind, name, record.bci, line, bytecode.name, counters)

    def profile_at(self, address: int) -> MethodName | None:
        """The method whose profile starts exactly here."""
        if address not in self._profiles and _may_be_pointer(address):
            self._profiles[address] = None
            with suppress(Damaged):
                data = MethodData(self._vm, address)
                method = Method(self._vm, data.method_address)
                if method.raw(Method.data) == address:
                    self._methods[address] = method, MethodName.of(method)
                    self._profiles[address] = data
        return self._methods[address][1] if address in self._methods else None

    def _profile_holding(self, address: int) -> MethodData | None:
        for index in reversed(range(bisect_right(self._constants, address))):
            start = self._constants[index]
            if address - start > 8 * MAX_CELLS:
                break
            if self.profile_at(start) and (data := self._profiles[start]):
                return data if address < start + data.size else None
        return None

    def _method_site(
        self, method: MethodName, data: MethodData, address: int
    ) -> CounterSite | None:
        fields = {
            "invocations": MethodData.invocation_counter,
            "backedges": MethodData.backedge_counter,
        }
        for name, field in fields.items():
            if address == data.address + data.offset_of(self._vm, field):
                counter = Counter(name, data.raw(field) >> self._count_shift)
                return CounterSite("method", method, None, None, None, [counter])
        return None

    def _names(
        self, data: MethodData, record: ProfileRecord, bytecode: Instruction
    ) -> dict[int, tuple[str, int | None]]:
        """The name of each counter of a record, and where its edge leads, by cell."""
        if record.kind in EDGE_KINDS:
            return edges_of(record, bytecode)
        is_call = bytecode.name.startswith("invoke")
        rest = "other receivers" if is_call else "other types or failed checks"
        is_typed = not is_call or any(data.cells[cell] for cell in record.receivers)
        names: dict[int, tuple[str, int | None]] = {
            record.start + 1: (rest if is_typed else "calls", None)
        }
        for cell in record.receivers:
            name = klass_at(self._vm, data.cells[cell]).name if data.cells[cell] else "empty row"
            names[cell + 1] = (name, None)
        return names


def edges_of(record: ProfileRecord, bytecode: Instruction) -> dict[int, tuple[str, int | None]]:
    """The name and target of each edge of a jump, branch or switch, by the cell that counts it."""
    first = record.start + 1
    if record.kind == Kind.MULTI_BRANCH and bytecode.name.endswith("switch"):
        default, cases = bytecode.switch_targets()
        edges = [("default", default), *((f"case {value}", target) for value, target in cases)]
        return dict(zip(range(first + 1, record.end, 2), edges, strict=False))
    if record.kind == Kind.BRANCH and bytecode.name.startswith("if"):
        return {
            first: ("taken", bytecode.branch_target),
            first + 2: ("not taken", bytecode.next_bci),
        }
    if record.kind == Kind.JUMP and bytecode.name.startswith(("goto", "jsr")):
        return {first: ("taken", bytecode.branch_target)}
    raise Damaged(f"the profile record at bci {record.bci} does not fit its {bytecode.name}")


def _may_be_pointer(number: int) -> bool:
    return number in ADDRESSES and number % 8 == 0


def _signed(cell: int) -> int:
    """A failed type check counts down."""
    return cell - (cell >> 63 << 64)
