"""What the addresses on a stack stand for. Each is decoded once, however many frames have it."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from sa.code.blob import CodeBlob, NMethod
from sa.code.cache import CodeHeap, code_heaps
from sa.code.oop_maps import OopMaps
from sa.code.scopes import DebugInfo, PcDesc, Scope
from sa.errors import Damaged
from sa.gc.moving import guard_of, undisturbed
from sa.hotspot.layouts.frames import frame_layout
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_SYNCHRONIZED
from sa.oops.klass import Klass
from sa.oops.method import Method
from sa.oops.method_names import MethodName, method_names
from sa.oops.objects import JavaObject, name_in
from sa.stacks.results import JavaFrame
from sa.stacks.slots import slot_kinds
from sa.types import per_vm

INTERPRETED, COMPILED, DEOPTIMIZED, STUB, ENTRY, UPCALL = range(6)
_UPCALL_NAMES = ("upcall_stub", "optimized_upcall_stub", "UpcallStub")
_MAX_BCI = 0xFFFF


class Code:
    """A blob with its tables."""

    def __init__(self, blob: CodeBlob) -> None:
        self.blob = blob
        self.name = blob.name or ""
        self.range = range(blob.code_begin, blob.code_end)
        self.frame_size = 8 * blob.frame_words
        self.oop_maps = OopMaps(blob)
        self.nmethod = blob if isinstance(blob, NMethod) else None

    @cached_property
    def debug(self) -> DebugInfo:
        return DebugInfo(NMethod(self.blob.vm, self.blob.address))


class FrameSite(NamedTuple):
    """A place that a frame can be at."""

    kind: int
    code: Code | None = None
    frames: tuple[JavaFrame, ...] = ()  # innermost first
    scopes: tuple[Scope, ...] = ()  # one for each frame, in compiled Java code
    desc: PcDesc | None = None
    has_monitors: bool = False


class Sites:
    """A cache of the places in code where a frame can be, each decoded once.

    Without `with_modules` it reads no Java objects, so no collection can get in its way.
    """

    def __init__(self, vm: HotSpot, with_modules: bool = True) -> None:
        self.vm = vm
        self._with_modules = with_modules
        self.layout = frame_layout(vm)
        self._heaps = [
            (range(heap.memory.low, heap.memory.high_boundary), heap.address)
            for heap in code_heaps(vm)
        ]
        queue = vm.static("AbstractInterpreter::_code")
        buffer, limit = (vm.types["StubQueue"][name] for name in ("_stub_buffer", "_buffer_limit"))
        start = vm.target.word(queue + buffer.offset)
        self.interpreter = range(start, start + vm.target.i32(queue + limit.offset))
        self.entry_return = vm.static("StubRoutines::_call_stub_return_address")
        self.forget()

    def forget(self) -> None:
        self._codes: dict[int, Code] = {}
        self._returns = {self.entry_return: FrameSite(ENTRY)}
        self._bytecodes: dict[tuple[int, int], FrameSite] = {}
        self._methods: dict[int, tuple[Method, JavaFrame]] = {}
        self._slot_kinds: dict[int, dict[int, str]] = {}
        self._modules: dict[int, str | None] = {}
        self._checked_at = guard_of(self.vm).look()
        self._read_in_collection = False

    def is_generated(self, pc: int) -> bool:
        return any(pc in reserved for reserved, _ in self._heaps)

    def code_at(self, pc: int) -> Code:
        heaps = (CodeHeap(self.vm, at) for reserved, at in self._heaps if pc in reserved)
        if (blob := next((heap.blob_at(pc) for heap in heaps), None)) is None:
            raise Damaged(f"there is no code at {pc:#x}")
        if blob.address not in self._codes:
            self._codes[blob.address] = Code(blob)
        return self._codes[blob.address]

    def at_return(self, pc: int) -> FrameSite:
        """The site of a return address outside the interpreter. Any other address is damage."""
        if (site := self._returns.get(pc)) is None:
            site = self._returns[pc] = self._decode_return(pc)
        return site

    def at_bytecode(self, method_address: int, bcp: int) -> FrameSite:
        if (site := self._bytecodes.get((method_address, bcp))) is None:
            method = self.method(method_address)
            # JDK 8 turns the pointer into an index for the time of a collection.
            bci = bcp if bcp <= _MAX_BCI else bcp - method.const.code_address
            if not method.is_native and not 0 <= bci < method.const.code_size:
                raise Damaged(f"a frame of {method} points outside its bytecodes")
            site = FrameSite(INTERPRETED, frames=(self.frame(method_address, bci),))
            self._bytecodes[method_address, bcp] = site
        return site

    def in_scopes(self, code: Code, scopes: list[Scope], desc: PcDesc | None) -> FrameSite:
        tier = code.debug.nmethod.tier
        frames = tuple(
            self.frame(scope.method_address, max(scope.bci, 0))._replace(
                tier=tier, kind="inlined" if scope.caller else "compiled"
            )
            for scope in scopes
        )
        has_monitors = any(scope.monitors_offset for scope in scopes)
        return FrameSite(COMPILED, code, frames, tuple(scopes), desc, has_monitors)

    def in_method(self, code: Code, bci: int | None = None) -> FrameSite:
        """The site of a place in an nmethod that no scope describes."""
        nmethod = code.debug.nmethod
        frame = self.frame(nmethod.raw(NMethod.method), bci)
        flags = self.method(frame.method.address).access_flags
        frames = (frame._replace(tier=nmethod.tier, kind="compiled"),)
        return FrameSite(
            COMPILED, code, frames, has_monitors=frame.is_native and bool(flags & ACC_SYNCHRONIZED)
        )

    def method(self, address: int) -> Method:
        return self._method(address)[0]

    def frame(self, method_address: int, bci: int | None) -> JavaFrame:
        method, frame = self._method(method_address)
        if bci is None or frame.is_native:
            return frame
        return frame._replace(bci=bci, line=method.line_at(bci))

    def slot_kinds(self, method_address: int) -> dict[int, str]:
        if method_address not in self._slot_kinds:
            self._slot_kinds[method_address] = slot_kinds(self.method(method_address))
        return self._slot_kinds[method_address]

    def are_current(self) -> bool:
        """Whether no code or method that was decoded has made room for another since."""
        vm = self.vm
        blobs = [code.blob for code in self._codes.values()]
        nmethods = [blob for blob in blobs if isinstance(blob, NMethod)]
        sizes = CodeBlob.rows(vm, [each.address for each in blobs], CodeBlob.size)
        ids = NMethod.rows(vm, [each.address for each in nmethods], NMethod.compile_id)
        if sizes + ids != [(each.size,) for each in blobs] + [
            (each.compile_id,) for each in nmethods
        ]:
            return False
        if self._read_in_collection:  # the modules' names may be wrong
            return False
        # Classes are unloaded by collections only.
        if (state := guard_of(vm).look()) != self._checked_at:
            self._checked_at = state
            names = method_names(vm, self._methods)
            return all(
                names.get(address) == frame.method
                and Method(vm, address).raw(Method.const) == method.const.address
                for address, (method, frame) in self._methods.items()
            )
        return True

    def _decode_return(self, pc: int) -> FrameSite:
        code = self.code_at(pc)
        if code.name.startswith(_UPCALL_NAMES):
            return FrameSite(UPCALL, code)
        if not (nmethod := code.nmethod):
            return FrameSite(STUB, code)
        if self.method(nmethod.raw(NMethod.method)).is_native:
            return self.in_method(code)
        if desc := code.debug.pc_desc_at(pc):
            return self.in_scopes(code, code.debug.scope(desc.scope_offset).chain(), desc)
        if pc in nmethod.deopt_handlers:
            return FrameSite(DEOPTIMIZED, code)
        raise Damaged(f"no call in {nmethod.method} returns to {pc:#x}")

    def _method(self, address: int) -> tuple[Method, JavaFrame]:
        if address not in self._methods:
            method = Method(self.vm, address)
            if not method.signature.startswith("("):
                raise Damaged(f"there is no method at {address:#x}")
            holder = method.holder
            origin = (holder.source_file, self._module_name(holder))
            frame = JavaFrame(MethodName.of(method), *origin, method.is_native, None, None)
            self._methods[address] = method, frame
        return self._methods[address]

    def _module_name(self, holder: Klass) -> str | None:
        if not self._with_modules:
            return None
        if holder.address not in self._modules:
            self._modules[holder.address] = None
            with suppress(Damaged):
                self._modules[holder.address] = undisturbed(self.vm, lambda: _module(holder))
            self._read_in_collection |= guard_of(self.vm).now().is_collecting
        return self._modules[holder.address]


shared_sites = per_vm(Sites)


def _module(klass: Klass) -> str | None:
    return module_of(JavaObject(klass.vm, Klass(klass.vm, klass.address).mirror_address))


def module_of(mirror: JavaObject) -> str | None:
    """The name and version of the module of a java.lang.Class."""
    name = _text_at(mirror, "module", "name")
    version = name and _text_at(mirror, "module", "descriptor", "version", "version")
    return f"{name}@{version}" if version else name


def _text_at(start: JavaObject, *fields: str) -> str | None:
    found: JavaObject | None = start
    for name in fields:
        found = found.ref(name) if found and found.has(name) else None
    return name_in(found) if found else None
