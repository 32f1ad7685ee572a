"""Methods' profiles, decoded."""

from collections.abc import Callable, Container, Iterable
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from sa.errors import Damaged, incomplete_each
from sa.hotspot.layouts.profiles import HANDLER_ENTERED_FLAG
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import Instruction, instruction_at
from sa.oops.constant_pool import MemberRef
from sa.oops.method import ConstMethod, Method
from sa.oops.method_data import Kind, MethodData
from sa.oops.search import MethodName, read_methods
from sa.oops.symbol import SymbolTexts
from sa.oops.training import training_run
from sa.profiles.operands import Operands
from sa.profiles.records import paired_records
from sa.profiles.sites import SeenType, Site, SiteDecoder
from sa.profiles.training import own_site, own_types, subtract_training
from sa.profiles.traps import Trap, method_traps, reasons
from sa.runtime.counts import CountReader, MethodCounts, counter_bits, heat
from sa.schema import Key, json_form

_WITHOUT_MEMBER = (Kind.BRANCH, Kind.JUMP)
_BCI = attrgetter("bci")
_NO_CACHE = (
    "this run's counts cannot be told from a training run's without the file of the AOT cache"
)


@json_form(
    invocations=Key(of="counts.invocation_count"),
    backedges=Key(of="counts.backedge_count"),
    lower_bound=Key(of="counts.is_lower_bound"),
    tier=Key(of="counts.tier"),
    **dict.fromkeys(("counts", "trap_counts", "decompiles", "recompiles", "lost")),
)
class MethodProfile(NamedTuple):
    """All that the VM has gathered about how a method runs."""

    method: MethodName
    counts: MethodCounts
    is_profiled: bool = False  # the VM makes a profile only once a method is warm
    profiled_calls: int | None = None  # the calls since then, which the sites' counts belong to
    sites: tuple[Site, ...] = ()  # in order of bci
    parameters: tuple[SeenType, ...] = ()
    modified_arguments: tuple[int, ...] = ()  # the slots whose objects escape analysis saw written
    traps: tuple[Trap, ...] = ()
    trap_counts: tuple[tuple[str, int], ...] = ()  # by reason, most frequent first
    decompiles: int = 0  # how often its tier 4 code was discarded
    recompiles: int = 0  # how often that was for a trap at a place that had caused it before
    lost: tuple[str, ...] = ()  # the parts that could not be decoded
    is_trained: bool = False  # the compilers also see a training run's counts, left out here

    def __str__(self) -> str:
        return str(self.method)


def method_profiles(vm: HotSpot, pattern: str | None = None, limit: int = 0) -> list[MethodProfile]:
    """Hottest first. Methods that have no profile come last, and only for a pattern."""
    profiles = read_profiles(
        vm, pattern, lambda found: [bool(pattern or at) for at in found], limit
    )
    profiles.sort(key=lambda each: (each.is_profiled, heat(each.counts)), reverse=True)
    return profiles[: limit or None]


def read_profiles(
    vm: HotSpot,
    pattern: str | None,
    choose: Callable[[list[int]], list[bool]],
    limit: int = 0,
    also: Container[int] = (),
) -> list[MethodProfile]:
    """`choose` says which to decode, given the addresses of many MethodData, with 0 for none.

    The methods whose addresses are in `also` are decoded in any case.
    With a `limit`, the result holds that many of the hottest, and perhaps some more.
    """
    counter, reader = CountReader(vm), ProfileReader(vm)

    def profile_addresses(methods: list[int]) -> list[int]:
        # For a method that cannot be read, 1 is an address that will be reported as damaged.
        return [row[0] if row else 1 for row in Method.rows(vm, methods, Method.data)]

    def are_chosen(methods: list[int], profiles: list[int]) -> list[bool]:
        return [it or at in also for at, it in zip(methods, choose(profiles), strict=True)]

    def read(methods: list[MethodName]) -> list[MethodProfile | Damaged | None]:
        own = [method.address for method in methods]
        addresses = profile_addresses(own)
        chosen = list(compress(methods, are_chosen(own, addresses)))
        counts = dict(zip(chosen, counter.read(chosen), strict=True))
        if limit:
            has_profile = set(compress(methods, addresses))
            sound = [
                (m in has_profile, heat(c), m)
                for m, c in counts.items()
                if isinstance(c, MethodCounts)
            ]
            for _, _, method in sorted(sound, reverse=True)[limit:]:
                del counts[method]
        return [
            reader.attempt(each) if isinstance(each, MethodCounts) else each
            for each in map(counts.get, methods)
        ]

    profiles = read_methods(
        vm, pattern, read, lambda found: are_chosen(found, profile_addresses(found))
    )
    warn_of_losses(profiles)
    return profiles


def warn_of_losses(methods: Iterable[MethodProfile]) -> None:
    problems = [f"in the profile of {each}, {what}" for each in methods for what in each.lost]
    incomplete_each(problems, "profile records are missing")


class ProfileReader:
    """Reads profiles one by one. It is fastest if the methods of a class come together."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._decoder = SiteDecoder(vm)
        self._texts = SymbolTexts(vm)
        self._trained = training_run(vm).span
        self._pool: Operands | None = None

    def attempt(self, counts: MethodCounts) -> MethodProfile | Damaged:
        try:
            profile = self._read(counts)
            if profile.lost and self._vm.target.is_live:  # it may have been cleaned meanwhile
                self._pool = None
                return self._read(counts)
            return profile
        except Damaged as error:
            return error

    def _read(self, counts: MethodCounts) -> MethodProfile:
        method = Method(self._vm, counts.address)
        data = method.data
        if data is None:
            return MethodProfile(counts.method, counts)
        inherited = None
        if data.address in self._trained and not (inherited := subtract_training(data)):
            return MethodProfile(counts.method, counts, True, lost=(_NO_CACHE,), is_trained=True)
        lost: list[str] = []
        cells, pairs = data.cells, paired_records(data, method.bytecodes, lost)
        pool = self._pool_of(method)
        sites: dict[int, Site] = {}
        decode, line_at = self._decoder.site, method.line_at
        for record, instruction in pairs:
            if (bci := record.bci) in sites:  # a speculative trap has a record of its own
                continue
            member = None if record.kind in _WITHOUT_MEMBER else _member(pool, instruction, lost)
            try:
                sites[bci] = decode(cells, record, instruction, line_at(bci), member, lost)
            except Damaged as error:
                lost.append(f"the record at bci {bci} is missing: {error.cause}")
        parameters: tuple[SeenType, ...] = ()
        modified: tuple[int, ...] = ()
        handlers: list[Site] = []
        try:
            if data.parameters:
                parameters = self._decoder.seen_types(cells, data.parameters)
            handlers, modified = _handlers(method, data), _modified_arguments(data)
        except Damaged as error:
            lost.append(f"the records of parameters and handlers are missing: {error.cause}")
        ordered = sorted([*handlers, *sites.values()], key=_BCI)
        if inherited:
            ordered, parameters = [own_site(it, inherited) for it in ordered], own_types(parameters)
        trap_counts = reasons(self._vm).counts(data, inherited.trap_histogram if inherited else b"")
        return MethodProfile(
            counts.method,
            counts,
            True,
            # Without tiers, older VMs leave this counter alone.
            data.invocation_counter >> counter_bits(self._vm).shift or None,
            tuple(ordered),
            parameters,
            modified,
            tuple(method_traps(method, data, pairs, trap_counts, lost)),
            tuple(sorted(trap_counts.items(), key=lambda item: -item[1])) if trap_counts else (),
            data.decompiles,
            data.overflow_recompiles,
            tuple(lost),
            inherited is not None,
        )

    def _pool_of(self, method: Method) -> Operands:
        address = method.const.raw(ConstMethod.constants)
        if self._pool is None or self._pool.address != address:
            self._pool = Operands(self._vm, address, self._texts)
        return self._pool


def _member(pool: Operands, instruction: Instruction, lost: list[str]) -> MemberRef | None:
    try:
        return pool.named_by(instruction)
    except Damaged as error:
        lost.append(f"the name at bci {instruction.bci} is missing: {error.cause}")
        return None


def _handlers(method: Method, data: MethodData) -> list[Site]:
    if not (records := data.handler_records):
        return []
    entered: dict[int, bool] = {}  # several ranges may share a handler
    for record in records:
        is_entered = bool(data.cells[record.start] & HANDLER_ENTERED_FLAG)
        entered[record.bci] = entered.get(record.bci) or is_entered
    code = method.bytecodes
    return [
        Site(bci, method.line_at(bci), "handler", instruction_at(code, bci).name, is_entered=flag)
        for bci, flag in entered.items()
    ]


def _modified_arguments(data: MethodData) -> tuple[int, ...]:
    record = data.argument_info
    masks = data.cells[record.start + 2 : record.end] if record else ()
    return tuple(compress(range(len(masks)), masks))
