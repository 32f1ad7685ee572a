"""Compilations in flight, copied out of the compiler threads."""

from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from sa.ci import records
from sa.ci.replay_data import (
    EMPTY,
    MATURE,
    CiMethodEntry,
    ClassEntry,
    Inlinee,
    ProfileEntry,
    ReplayData,
    profile_references,
    raw_counters,
)
from sa.errors import Damaged, Unreadable, Unsupported, bounded, salvage
from sa.gc.moving import undisturbed, while_held
from sa.hotspot.layouts import refuse
from sa.hotspot.layouts.ci import add_ci_fields, leaves_stale_inline_tree, replay_dialect
from sa.hotspot.tiers import C2_TIER
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method
from sa.oops.method_names import InlinedMethod
from sa.oops.search import MethodName
from sa.runtime.counts import counter_bits
from sa.runtime.java_thread import JavaThread, crashed_thread, java_thread_addresses, java_threads
from sa.schema import json_form
from sa.types.tie import Tie

_MAX_OBJECTS = 200_000
_MAX_INLINEES = 50_000


class SeenMethod(NamedTuple):
    """A ciMethod: a method that the compiler has looked at, and the counts that it saw."""

    method: MethodName
    invocation_count: int
    backedge_count: int
    throwout_count: int
    instructions_size: int | None  # of its own C2 code; None if the compiler has not asked


@json_form(tie=None)
class Compilation(NamedTuple):
    """A compilation in flight: a copy of one moment, which stays good when it has moved on."""

    id: int
    tier: int
    thread: str | None
    method: MethodName
    osr_bci: int | None
    crashed: bool
    methods: list[SeenMethod]
    inline_tree: list[InlinedMethod]  # what C2 has inlined so far, from the compiled method on
    tie: Tie[ReplayData]

    def __str__(self) -> str:
        osr = "" if self.osr_bci is None else f" @ {self.osr_bci}"
        return f"{self.id} (tier {self.tier}) {self.method}{osr}"

    @property
    def data(self) -> ReplayData:
        return self.tie.follow()

    def replay(self, *, secrets: bool = False) -> str:
        """The text of a replay file for this compilation. The VM must still be open.

        The strings that the program computed are masked, unless `secrets`.
        """
        from sa.ci.writer import ReplayFile
        from sa.secrets.policy import Policy

        vm = self.data.method.vm
        return undisturbed(vm, lambda: ReplayFile(self.data, Policy(vm, secrets)).text)


def compilations(vm: HotSpot) -> list[Compilation]:
    add_ci_fields(vm)
    _ = replay_dialect(vm), vm.flags  # learnt now, so that the pause need not
    if vm.target.is_running and _is_idle(vm):
        return []

    def copy_all() -> list[tuple[records.CompileTask, str | None, bool, ReplayData]]:
        copies = []
        crashed = crashed_thread(vm)
        for thread in java_threads(vm):
            if (env := env_of(thread)) and (task := env.task):
                with salvage(f"compilation {task.compile_id}"):
                    data = _copy(thread, env, task, thread == crashed)
                    copies.append((task, _name_of(thread), thread == crashed, data))
        return copies

    copies = while_held(vm, copy_all)
    return [
        Compilation(
            task.compile_id,
            task.tier,
            name,
            MethodName.of(data.method),
            None if task.entry_bci < 0 else task.entry_bci,
            is_crashed,
            [_seen(entry) for entry in data.entries if isinstance(entry, CiMethodEntry)],
            [InlinedMethod(it.depth, it.bci, MethodName.of(it.method)) for it in data.inlinees],
            Tie((vm, data)),
        )
        for task, name, is_crashed, data in sorted(copies, key=lambda each: each[0].compile_id)
    ]


def _is_idle(vm: HotSpot) -> bool:
    """Whether a look without a pause shows that no thread is compiling."""
    with suppress(Damaged):
        threads = java_thread_addresses(vm)
        is_busy = any(env_of(JavaThread(vm, address)) for address in threads)
        return not is_busy and threads == java_thread_addresses(vm)
    return False


def env_of(thread: JavaThread) -> records.CiEnv | None:
    """The thread's ciEnv, if it is a compiler thread that is compiling.

    In any other thread the field is whatever follows the JavaThread. A real one points into the
    thread's own stack, at an environment whose task the thread names too, two words further on.
    """
    vm = thread.vm
    with suppress(Unreadable):
        env = records.CompilerThread(vm, thread.address).env
        if env and thread.stack_holds(env.address):
            at = thread.address + records.CompilerThread.offset_of(vm, records.CompilerThread.env)
            if env.raw(records.CiEnv.task) == vm.target.word(at + 16):
                return env
    return None


def _name_of(thread: JavaThread) -> str | None:
    with suppress(Damaged):  # the heap may be in the middle of a collection
        return thread.name
    return None


def _seen(entry: CiMethodEntry) -> SeenMethod:
    method, size = entry.method, entry.instructions_size
    shift = counter_bits(method.vm).shift
    loops = (entry.raw_counters[1] >> shift) + (
        method.data.backedge_counter >> shift if method.data else 0
    )
    name = MethodName.of(method)
    return SeenMethod(
        name, entry.invocation_count, loops, entry.throwout_count, size if size >= 0 else None
    )


def _expect(condition: object, check: str) -> None:
    if not condition:
        raise refuse("a compilation in flight", check)


def _copy(
    thread: JavaThread, env: records.CiEnv, task: records.CompileTask, is_crashed: bool
) -> ReplayData:
    """A thread names its ciEnv before it has set that up. Till then it holds stale pointers."""
    if thread.state != "in_vm" or env.raw(records.CiEnv.compile):
        return _Copier(env, task).copy(is_crashed)
    with suppress(Damaged, Unsupported):
        data = _Copier(env, task).copy(is_crashed)
        if any(isinstance(each, CiMethodEntry) for each in data.entries):
            return data
    comment = "The compiler had not looked at anything yet."
    return ReplayData(task.method, task.entry_bci, task.tier, [], [], [comment])


def _objects_of(env: records.CiEnv) -> list[int]:
    """An insertion that is under way shows one object twice, and has the last beyond the end."""
    array = env.factory.objects
    found = array.pointers(_MAX_OBJECTS)
    if len(set(found)) < len(found) < array.capacity:
        found += (int.from_bytes(env.vm.target.peek(array.data + 8 * len(found), 8), "little"),)
    return list(filter(None, found))


class _Copier:
    def __init__(self, env: records.CiEnv, task: records.CompileTask) -> None:
        self._vm = vm = env.vm
        self._env = env
        self._task = task
        self._metadata = {at: records.CiMetadata(vm, at).metadata for at in _objects_of(env)}

    def copy(self, is_crashed: bool) -> ReplayData:
        vm, task = self._vm, self._task
        # No vtable symbols are needed: each kind of ci object is known by one whose kind is sure.
        vtables = {at: vm.target.word(at) for at in self._metadata}
        vtable_of = {metadata: vtables[at] for at, metadata in self._metadata.items()}
        class_kind = vtable_of.get(vm.well_known_class("Object"))
        _expect(class_kind, "the compiler's objects lack java.lang.Object")
        method_kind = vtable_of.get(task.method.address)
        methods = {at: self._metadata[at] for at, kind in vtables.items() if kind == method_kind}
        profiles = {row[0] for row in Method.rows(vm, [*methods.values()], Method.data) if row}
        entries: list[ClassEntry | CiMethodEntry | ProfileEntry] = []
        for at, kind in vtables.items():
            if kind == class_kind:
                entries.append(self._class(records.CiInstanceKlass(vm, at)))
            elif kind == method_kind:
                entries.append(self._method(records.CiMethod(vm, at)))
            elif self._metadata[at] in profiles:
                entries.append(self._profile(records.CiMethodData(vm, at)))
        comment = f"{len(self._metadata)} ciObject found"
        try:
            inlinees = self._inlinees(methods)
        except (Damaged, Unsupported):
            # The tree of a crash matters too much to be taken for stale, once C2 has seen callees.
            if not leaves_stale_inline_tree(vm) or (is_crashed and len(methods) > 1):
                raise
            inlinees = []
        return ReplayData(task.method, task.entry_bci, task.tier, entries, inlinees, [comment])

    def _class(self, seen: records.CiInstanceKlass) -> ClassEntry:
        klass = seen.klass
        _expect(
            seen.is_shared in (0, 1) and 0 < seen.init_state <= klass.init_state,
            "a ciInstanceKlass is in a state that its class has not reached",
        )
        state = klass.init_state if seen.is_shared else seen.init_state
        direct = [each.address for each in klass.subclasses() if each.layout_helper > 0]
        return ClassEntry(klass, state, [InstanceKlass(self._vm, at) for at in direct])

    def _method(self, seen: records.CiMethod) -> CiMethodEntry:
        _expect(
            seen.invocation_count > 0
            and 0 <= seen.throwout_count <= 0xFFFF
            and seen.instructions_size >= -1,
            "a ciMethod has impossible counts",
        )
        method = seen.method
        return CiMethodEntry(
            method,
            raw_counters(method),
            seen.invocation_count,
            seen.throwout_count,
            seen.instructions_size,
        )

    def _profile(self, seen: records.CiMethodData) -> ProfileEntry:
        vm, original = self._vm, seen.original
        method = Method(vm, original.method_address)
        header_type = vm.types[vm.types["ciMethodData"]["_orig"].type_name]
        header = vm.target.read(seen.header, bounded(header_type.size, 4096, "a profile's header"))
        if seen.state == EMPTY:  # not copied yet, or being copied now
            return ProfileEntry(method, EMPTY, seen.count, header, (), [], [])
        size = seen.data_size + seen.extra_data_size
        _expect(
            seen.state <= MATURE
            and seen.data_size == original.data_size
            and size == 8 * len(original.cells),
            "a ciMethodData differs in size from its profile",
        )
        size = size if replay_dialect(vm).whole_profiles else seen.data_size
        cells = vm.target.array(seen.data, "Q", size // 8)
        classes, methods = profile_references(vm, original, cells, self._metadata_of)
        return ProfileEntry(method, seen.state, seen.count, header, cells, classes, methods)

    def _metadata_of(self, address: int) -> int:
        if address not in self._metadata:
            raise Damaged(f"a profile names {address:#x}, which the compiler does not know")
        return self._metadata[address]

    def _inlinees(self, methods: Container[int]) -> list[Inlinee]:
        state = self._env.compile if self._task.tier == C2_TIER else None
        root = state.inline_tree if state else None
        has_late_flag = root and records.InlineTree.has(self._vm, records.InlineTree.is_late)
        inlinees: list[Inlinee] = []
        pending = [(0, root)] if root else []
        while pending:
            depth, tree = pending.pop()
            caller = tree.caller
            _expect(
                tree.raw(records.InlineTree.method) in methods
                and (caller.depth if caller else 0) == depth,
                "C2's inline tree does not hold together",
            )
            is_late = bool(has_late_flag and tree.is_late)
            inlinees.append(
                Inlinee(depth, caller.bci if caller else -1, tree.method.method, is_late)
            )
            callees = tree.subtrees.pointers(_MAX_INLINEES - len(inlinees) - len(pending))
            added = filter(None, reversed(callees))  # the array grows before it is filled
            pending += [(depth + 1, records.InlineTree(self._vm, at)) for at in added]
        return inlinees
