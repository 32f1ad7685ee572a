"""Compiled code as a listing, with what the VM knows about each instruction."""

import struct
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from sa.code.blob import NMethod
from sa.code.cache import nmethods
from sa.code.compiled import CompiledMethod, compiled_methods, describe, no_code
from sa.code.constants import ConstantNames
from sa.code.coverage import uncounted_branches
from sa.code.instructions import MachineCode
from sa.code.machine import THREAD, Effect, Value
from sa.code.scopes import DebugInfo
from sa.code.sites import Counter, CounterSite, ProfileSites
from sa.disassembly.calls import Dispatch, dispatch_to, table_dispatch
from sa.disassembly.results import CodeLine, Disassembly, SourcePlace
from sa.disassembly.summary import summarize
from sa.errors import Damaged, NoMatch, incomplete, notice
from sa.gc.moving import undisturbed
from sa.hotspot.layouts.jvmci import thread_counters_offset
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import instruction_at
from sa.oops.method import Method
from sa.oops.search import MethodName
from sa.profiles.operands import member_label
from sa.profiles.traps import reasons
from sa.progress import report_progress
from sa.runtime.counts import counter_bits
from sa.runtime.jvmci_counters import BenchmarkCounters, benchmark_counters

if TYPE_CHECKING:
    from sa.disassembly.hot import CodeSamples

_TABLE_STUBS: dict[Dispatch | None, str] = {
    "virtual": "virtual dispatch (vtable stub)",
    "interface": "interface dispatch (itable stub)",
}
_HOTTEST = 3  # nmethods that are listed when only the samples choose
_TRAP_BLOB = "UncommonTrapBlob"
_TRAP_REQUESTS, _ACTION_BITS = 256, 3  # a request is the complement of a reason and an action
_STUB_LENGTH = 16  # instructions
_MAX_WARNINGS = 10  # for one nmethod
_QUICK = 50  # nmethods that take too little time for a progress bar


def disassemble(
    vm: HotSpot, pattern: str | None, compile_id: int | None, replaced: bool, seconds: float = 0
) -> Iterator[Disassembly]:
    """The choice of code is made at once, and each listing when it is asked for."""
    if not seconds:
        return _listings(vm, _choose(vm, pattern, compile_id, replaced), None)
    from sa.disassembly.hot import sample_code

    if pattern is None and compile_id is None:
        samples = sample_code(vm, seconds)
        if not (chosen := [it for id in samples.hottest(_HOTTEST) for it in _with_id(vm, id)]):
            raise NoMatch("no compiled code ran in that time", "Give a PATTERN or more --seconds.")
        return _listings(vm, chosen, samples)
    _choose(vm, pattern, compile_id, replaced)  # a wrong name is to be refused before the wait
    samples = sample_code(vm, seconds)
    return _listings(vm, _choose(vm, pattern, compile_id, replaced, samples.by_code), samples)


def _choose(
    vm: HotSpot,
    pattern: str | None,
    compile_id: int | None,
    replaced: bool,
    running: Collection[int] = (),
) -> list[CompiledMethod]:
    if compile_id is not None:
        found = compiled_methods(vm, pattern) if pattern else _with_id(vm, compile_id)
        if not (chosen := [each for each in found if each.id == compile_id]):
            what = f"no code{f' of {pattern.strip()}' if pattern else ''}"
            raise NoMatch(f"{what} has the compile id {compile_id}", "`sa code` lists the ids.")
    elif not (chosen := compiled_methods(vm, pattern)):
        raise no_code(vm, pattern)
    elif not replaced:
        in_use = {each.method for each in chosen if each.state == "in_use"}
        chosen = [
            c for c in chosen if c.state == "in_use" or c.method not in in_use or c.id in running
        ]
    return chosen


def _with_id(vm: HotSpot, compile_id: int) -> list[CompiledMethod]:
    found = nmethods(vm)
    rows = NMethod.rows(vm, [each.address for each in found], NMethod.compile_id)
    return describe(
        vm, [each for each, row in zip(found, rows, strict=True) if row == (compile_id,)]
    )


def _listings(
    vm: HotSpot, chosen: list[CompiledMethod], samples: "CodeSamples | None"
) -> Iterator[Disassembly]:
    shared = _Shared(vm)
    freed = 0
    for done, compiled in enumerate(chosen, 1):
        listing, losses = None, _Losses()
        with losses.of("the code"):
            listing = _Annotator(shared, NMethod(vm, compiled.address), losses).listing(
                compiled, samples
            )
        if len(chosen) > _QUICK:
            report_progress("Disassembling", done, len(chosen))
        if vm.target.is_live and not compiled.is_present(vm):
            freed += 1
            continue
        for what, why in losses[:_MAX_WARNINGS]:
            incomplete(f"{what} of compilation {compiled.id}, {compiled}, is missing: {why}")
        if listing:
            yield listing
    if freed:
        notice(f"the VM freed {freed} of the {len(chosen)} nmethods before they could be read")


class _Losses(list[tuple[str, str]]):
    """Damage is held back, since it means nothing if a live VM has freed the code meanwhile."""

    @contextmanager
    def of(self, what: str) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            self.append((what, error.cause))


class _Shared:
    """What all the listings of one run may need, read once."""

    def __init__(self, vm: HotSpot) -> None:
        self.vm = vm
        self.dispatch_to = cache(partial(dispatch_to, vm))
        # Then the compilers also describe the stretch of code before each recorded pc.
        self.describes_stretches = bool(vm.flags.get("DebugNonSafepoints"))
        self.thread_fields = {
            field.offset: field.name
            for field in vm.types["JavaThread"].all_fields()
            if field.address is None
        }

    @cached_property
    def counters_field(self) -> Value | None:
        """The place in a thread that points to its benchmark counters, if it has any."""
        if not self.vm.flags.get("JVMCICounterSize"):
            return None
        return Value(THREAD, frozenset([thread_counters_offset(self.vm)]))

    @cached_property
    def _counters(self) -> BenchmarkCounters:
        return benchmark_counters(self.vm)

    def counter(self, index: int) -> Counter:
        name, value = f"counter {index}", 0 if self._counters.has_totals else None
        if known := next((each for each in self._counters.counters if each.index == index), None):
            name, value = f"{known.group}: {known.name}" if known.name else name, known.value
        return Counter(name, value, benchmark_index=index)


def _code_with_names(nmethod: NMethod) -> tuple[MachineCode, ConstantNames]:
    code = MachineCode(nmethod)
    return code, ConstantNames(nmethod, code.content)


class _Annotator:
    def __init__(self, shared: _Shared, nmethod: NMethod, losses: _Losses) -> None:
        self._shared = shared
        self._losses = losses
        self._nmethod = nmethod
        self._code, self._names = undisturbed(
            nmethod.vm, lambda: _code_with_names(nmethod), may_pause=False
        )
        self._stub_begin = nmethod.code_begin + nmethod.instructions_size
        self._stubs: list[Effect] = []
        self._debug = DebugInfo(nmethod)
        self._profiles = ProfileSites(shared.vm, counter_bits(shared.vm).shift)
        self._methods: dict[int, Method] = {}
        self._place = cache(self._read_place)
        self._trap_request: int | None = None
        self._scope_offsets: dict[int, int] = {}  # by pc
        with self._losses.of("the debug information"):
            begin = nmethod.code_begin
            self._scope_offsets = {
                begin + d.pc_offset: d.scope_offset for d in self._debug.pc_descs
            }

    def listing(self, compiled: CompiledMethod, samples: "CodeSamples | None") -> Disassembly:
        effects = list(self._code.effects(list(self._scope_offsets)))
        self._stubs = [each for each in effects if each.instruction.address >= self._stub_begin]
        lines = list(map(self._line, effects))
        body = len(effects) - len(self._stubs)
        summary = summarize(self._nmethod, effects[:body], lines[:body])
        listing = Disassembly(compiled, lines, [], summary)
        if samples:
            listing = samples.put_on(listing, effects)
        with self._losses.of("the list of uncounted branches"):
            listing.uncounted.extend(uncounted_branches(self._nmethod, listing.sites))
        return listing

    def _line(self, effect: Effect) -> CodeLine:
        instruction = effect.instruction
        address = instruction.address
        site, scopes = None, []
        if effect.number:
            self._profiles.saw(effect.number)
            if (request := ~effect.number & 0xFFFFFFFF) < _TRAP_REQUESTS:
                self._trap_request = request
        if effect.is_bump and effect.memory:
            with self._losses.of(f"the counter at {address:#x}"):
                site = self._site(effect.memory)
        # A call is described at its return address, and what may fault at its own.
        pc = instruction.end if effect.is_call or self._shared.describes_stretches else address
        if offset := self._scope_offsets.pop(pc, None):
            with self._losses.of(f"the scope at {address:#x}"):
                chain = self._debug.scope(offset).chain()
                scopes = [self._place(scope.method_address, scope.bci) for scope in chain]
        comment = None if site else self._comment(effect)
        dispatch = self._dispatch(effect.target, scopes[0]) if effect.is_call and scopes else None
        return CodeLine(
            address,
            self._code.bytes_at(address, instruction.size),
            str(instruction),
            self._code.labels.get(address),
            _TABLE_STUBS.get(dispatch, comment),
            scopes,
            site,
            dispatch,
        )

    def _dispatch(self, target: int | None, place: SourcePlace) -> Dispatch | None:
        if not (target and place.invokes):
            return None
        target, method = self._beyond_stubs(target)
        dispatch = "direct" if method else self._shared.dispatch_to(target)
        if dispatch != "virtual":
            return dispatch
        bytecodes = self._methods[place.method.address].bytecodes
        return table_dispatch(instruction_at(bytecodes, place.bci).name, place.invokes)

    def _site(self, place: Value) -> CounterSite | None:
        if place.base is None:
            return self._profiles.site(sorted(place.offsets))
        if not isinstance(place.base, Value) or place.base != self._shared.counters_field:
            return None
        counter = self._shared.counter(min(place.offsets) // 8)
        return CounterSite("benchmark", None, None, None, None, [counter])

    def _comment(self, effect: Effect) -> str | None:
        if effect.is_call:
            is_real = effect.target != effect.instruction.end  # and not a way to learn the pc
            name = self._callee(effect.target) if effect.target and is_real else None
            request, self._trap_request = self._trap_request, None
            if name != _TRAP_BLOB or request is None:
                return name
            known, code = reasons(self._shared.vm).names, request >> _ACTION_BITS
            return f"uncommon trap: {known[code]}" if code < len(known) else name
        if target := effect.target:
            return None if target in self._code.code else self._names.of_target(target)
        if number := effect.number:
            if method := self._profiles.profile_at(number):
                return f"profile of {method}"
            if name := self._names.of_number(number):
                return name
        if not (place := effect.memory) or len(place.offsets) > 1:
            return None
        (offset,) = place.offsets
        if place.base == THREAD:
            field = self._shared.thread_fields.get(offset)
            return field and f"thread.{field}"
        if place.base is None and offset in self._code.constants:
            return _literal(effect, self._code.bytes_at(offset, 8))
        return self._names.of_memory(offset) if place.base is None else None

    def _callee(self, target: int) -> str | None:
        target, method = self._beyond_stubs(target)
        if method:
            return f"{method}, through its stub"
        is_local = target in self._code.code and target != self._nmethod.verified_entry
        return None if is_local else self._names.of_target(target)

    def _beyond_stubs(self, target: int) -> tuple[int, str | None]:
        """A far call goes through a trampoline, and one to an interpreted method through a stub
        that loads the method. Both lie at the end of the caller."""
        for _ in range(2):
            if not self._stub_begin <= target < self._code.code.stop:
                break
            start = bisect_left(self._stubs, target, key=lambda each: each.instruction.address)
            for effect in self._stubs[start : start + _STUB_LENGTH]:
                if effect.number and (method := self._names.of_method(effect.number)):
                    return target, method
                if effect.target:
                    target = effect.target
                    break
        return target, None

    def _read_place(self, address: int, bci: int) -> SourcePlace:
        method = self._methods.setdefault(address, Method(self._shared.vm, address))
        invokes = None
        if bci >= 0 and not method.is_native:
            bytecode = instruction_at(method.bytecodes, bci)
            if bytecode.name.startswith("invoke") and (
                index := bytecode.pool_index(method.constants)
            ):
                invokes = member_label(method.constants.member(index))
        return SourcePlace(MethodName.of(method), bci, method.line_at(bci), invokes)


def _literal(effect: Effect, data: bytes) -> str:
    """A floating-point constant by its value, as the instruction's name or register tells."""
    instruction, data = effect.instruction, data.ljust(8, b"\0")
    kind = instruction.operands[0] if instruction.mnemonic == "ldr" else ""
    if instruction.mnemonic.endswith(("sd", "lpd", "lfd")) or kind == "d":
        return f"constant {struct.unpack('<d', data)[0]!r}"
    if instruction.mnemonic.endswith(("ss", "lfs")) or kind == "s":
        return f"constant {struct.unpack_from('<f', data)[0]:.9g}"
    return f"constant {int.from_bytes(data, 'little'):#x}"
