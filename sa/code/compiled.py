"""The list of compiled methods, as plain values that stay good after the VM has moved on."""

from contextlib import suppress
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.code.cache import HeapBlock, blob_at, nmethod_addresses, nmethods
from sa.code.prologue import Prologue, read_prologue
from sa.code.scopes import DebugInfo, InlineNode
from sa.errors import Damaged, NoMatch, incomplete_each
from sa.hotspot.vm import HotSpot
from sa.oops.method_names import InlinedMethod, method_names
from sa.oops.search import MethodName, find_methods, without_cycle_collector
from sa.schema import SHOWN, json_form
from sa.target.steady import moments

_LIVE_ATTEMPTS = 4
_SETTLING = 0.01  # seconds, for code that is being installed or freed


class Sizes(NamedTuple):
    """The parts of an nmethod, in bytes."""

    blob: int  # all that it takes in the code cache
    constants: int
    instructions: int
    stubs: int
    debug_info: int  # newer VMs keep this outside the code cache


@json_form(code_end=SHOWN)
class CompiledMethod(NamedTuple):
    """One nmethod: the code that a compilation made of a method."""

    method: MethodName
    id: int
    tier: int  # 0 for the wrapper of a native method
    state: str  # "in_use", "not_entrant" (running calls finish) or "not_installed"
    osr_bci: int | None  # where the interpreter enters it in the middle of a loop
    address: int  # of its nmethod
    code_begin: int
    code_size: int  # instructions and stubs
    frame_size: int  # in bytes, as the VM has recorded it
    sizes: Sizes
    prologue: Prologue | None  # None if it matches no known pattern
    inlined: list[InlinedMethod] | None  # callers first; None if not asked for, or unreadable
    is_osr: bool  # JDK 8 forgets the `osr_bci` of code that it has replaced
    may_lack_callees: bool = False  # `inlined` has only those with a call, poll or trap in them

    def __str__(self) -> str:
        return str(self.method)

    @property
    def code_end(self) -> int:
        return self.code_begin + self.code_size

    def is_present(self, vm: HotSpot) -> bool:
        """Whether a live VM still has this code."""
        nmethod = _nmethod_at(vm, self.address)
        return nmethod is not None and nmethod.compile_id == self.id


def compiled_methods(
    vm: HotSpot, pattern: str | None = None, *, inlined: bool = True
) -> list[CompiledMethod]:
    """The nmethods of the matching methods, in order of compile id."""
    found = nmethod_addresses(vm)
    if pattern is not None:
        found = _of_methods(vm, found, {method.address for method in find_methods(vm, pattern)})
    return describe(vm, NMethod.read_together(vm, found), inlined=inlined)


def no_code(vm: HotSpot, pattern: str | None) -> NoMatch:
    """The error for methods that have no code of their own. It says where they are inlined."""
    if pattern is None:
        return NoMatch("this VM has compiled nothing", "Let it run, and without -Xint.")
    methods = {method.address for method in find_methods(vm, pattern)}
    users = []
    for nmethod in nmethods(vm):
        with suppress(Damaged):
            users += [] if methods.isdisjoint(nmethod.metadata) else [nmethod]
    hosts = [
        f"{each} (compile id {each.id})"
        for each in reversed(describe(vm, users))
        if any(callee.method.address in methods for callee in each.inlined or ())
    ]
    remedy = f"It is inlined into {', '.join(hosts[:3])}." if hosts else "`sa why` may say why."
    return NoMatch(f"'{pattern.strip()}' has no compiled code of its own", remedy)


def _of_methods(vm: HotSpot, found: list[int], methods: set[int]) -> list[int]:
    """The nmethods compiled from these methods, and those too damaged to tell."""
    rows = NMethod.rows(vm, found, NMethod.method)
    return [each for each, row in zip(found, rows, strict=True) if not row or row[0] in methods]


@without_cycle_collector()
def describe(vm: HotSpot, found: list[NMethod], *, inlined: bool = True) -> list[CompiledMethod]:
    """Dead code is left out, and so is code that a live VM frees while it is being read."""
    reader = _Reader(vm, inlined)
    described: list[CompiledMethod] = []
    for is_repeat in moments(vm.target, _LIVE_ATTEMPTS, _SETTLING):
        if is_repeat:
            again, reader.problems = reader.problems, {}
            described = [each for each in described if each.address not in again]
            found = [each for address in again if (each := _nmethod_at(vm, address))]
        fresh = reader.read(found)
        described += reader.without_freed(found, fresh) if vm.target.is_live else fresh
        if not reader.problems:
            break
    problems = list(reader.problems.values())
    incomplete_each(problems, "nmethods are missing in whole or part")
    return sorted(described, key=lambda each: each.id)


def _nmethod_at(vm: HotSpot, address: int) -> NMethod | None:
    """The nmethod at an address, unless it has died or been freed."""
    with suppress(Damaged):
        blob = blob_at(vm, address)
        if isinstance(blob, NMethod) and blob.address == address and blob.state != "dead":
            return blob
    return None


class _Reader:
    def __init__(self, vm: HotSpot, inlined: bool) -> None:
        self._vm = vm
        self._inlined = inlined
        self._describes_all_code = bool(vm.flags.get("DebugNonSafepoints"))
        self.problems: dict[int, str] = {}  # by the address of the nmethod

    def read(self, found: list[NMethod]) -> list[CompiledMethod]:
        trees: list[tuple[NMethod, list[tuple[int, InlineNode]]]] = []
        for nmethod in found:
            try:
                if nmethod.state != "dead" and (method := nmethod.raw(NMethod.method)):
                    trees.append((nmethod, self._tree(nmethod) or [(-1, InlineNode(method))]))
            except Damaged as error:
                self._lose(nmethod, "", error.cause)
        wanted = (node.method_address for _, tree in trees for _, node in tree)
        names = method_names(self._vm, wanted)
        described = []
        for nmethod, tree in trees:
            try:
                described.append(self._describe(nmethod, tree, names))
            except Damaged as error:
                self._lose(nmethod, "", error.cause)
        return described

    def without_freed(
        self, found: list[NMethod], described: list[CompiledMethod]
    ) -> list[CompiledMethod]:
        """Look again, and keep what is still there."""
        vm, header = self._vm, HeapBlock.sizeof(self._vm)
        by_address = {each.address: each for each in found}
        blocks = HeapBlock.rows(vm, [each.address - header for each in described], HeapBlock.used)
        same = NMethod.unchanged(vm, [by_address[each.address] for each in described])
        kept = []
        for each, used, is_same in zip(described, blocks, same, strict=True):
            if is_same and used and used[0]:
                kept.append(each)
            else:
                self.problems.pop(each.address, None)
        return kept

    def _tree(self, nmethod: NMethod) -> list[tuple[int, InlineNode]] | None:
        try:
            return DebugInfo(nmethod).inline_tree().walk() if self._inlined else None
        except Damaged as error:
            self._lose(nmethod, "the inline tree of ", error.cause)
            return None

    def _describe(
        self, nmethod: NMethod, tree: list[tuple[int, InlineNode]], names: dict[int, MethodName]
    ) -> CompiledMethod:
        (root_depth, root), *callees = tree
        if root.method_address not in names:
            raise Damaged("the name of its method cannot be read")
        inlined = None
        if callees and any(node.method_address not in names for _, node in callees):
            self._lose(nmethod, "the inline tree of ", "the name of a callee cannot be read")
        elif root_depth == 0:
            inlined = [
                InlinedMethod(depth, node.caller_bci, names[node.method_address])
                for depth, node in callees
            ]
        prologue = read_prologue(nmethod)
        if prologue is None:
            self._lose(nmethod, "the prologue of ", "its code matches no known pattern")
        begin, size = nmethod.code_begin, nmethod.code_size
        instructions = nmethod.instructions_size
        scopes, pcs = nmethod.scopes_section, nmethod.pcs_section
        debug_info = scopes.stop - scopes.start + pcs.stop - pcs.start
        constants = begin - nmethod.content_begin
        return CompiledMethod(
            names[root.method_address],
            nmethod.compile_id,
            nmethod.tier,
            nmethod.state,
            nmethod.entry_bci if nmethod.entry_bci >= 0 else None,
            nmethod.address,
            begin,
            size,
            8 * nmethod.frame_words,
            Sizes(nmethod.size, constants, instructions, size - instructions, debug_info),
            prologue,
            inlined,
            nmethod.is_osr,
            nmethod.tier > 0 and not self._describes_all_code,
        )

    def _lose(self, nmethod: NMethod, part: str, why: str) -> None:
        what = f"{part}the nmethod at {nmethod.address:#x}"
        self.problems[nmethod.address] = f"{what} is missing: {why}"
