"""What resolved invokedynamic and method handle call sites lead to, in the Java heap."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import bounded
from sa.oops.bytecodes import INVOKEHANDLE, OPCODES, Instruction
from sa.oops.constant_pool import CacheEntry, CallEntry, ConstantPool, MethodEntry
from sa.oops.klass import Klass
from sa.oops.method import Method
from sa.oops.objects import JavaObject, object_at

DYNAMIC_OPCODES = (OPCODES["invokedynamic"], INVOKEHANDLE)
_CACHE_ENTRY_HAS_APPENDIX = 1 << 24
_METHOD_ENTRY_HAS_APPENDIX = 1 << 3
_IS_METHOD_OR_CONSTRUCTOR = 0x30000  # in MemberName.flags
_MAX_DEPTH = 100


class DynamicSite(NamedTuple):
    adapter: Method
    appendix: JavaObject | None


class References:
    """The objects that the entries of a constant pool have resolved to."""

    def __init__(self, pool: ConstantPool) -> None:
        self._pool = pool
        self._array = object_at(pool.vm, pool.resolved_references_address)

    @property
    def has_call_sites(self) -> bool:
        """Each dynamic call site has a place after the constants."""
        return self._array is not None and self._array.length > len(self._pool.reference_map)

    def constant(self, index: int) -> JavaObject | None:
        places = self._pool.reference_map
        return self._at(places.index(index)) if index in places else None

    def site(self, call: Instruction) -> DynamicSite | None:
        """What a dynamic call is linked to; None while it has not run."""
        entry = call.cache_entry(self._pool)
        if isinstance(entry, CacheEntry):
            adapter, place = entry.f1, entry.f2
            has_appendix = entry.bits & _CACHE_ENTRY_HAS_APPENDIX
        elif isinstance(entry, CallEntry):
            adapter, place = entry.method, entry.appendix_index
            is_indy = not isinstance(entry, MethodEntry)
            has_appendix = is_indy or entry.raw(MethodEntry.bits) & _METHOD_ENTRY_HAS_APPENDIX
        else:
            return None
        if not adapter:
            return None
        return DynamicSite(
            Method(self._pool.vm, adapter), self._at(place) if has_appendix else None
        )

    def bootstrap_method(self, call: Instruction) -> JavaObject | None:
        """The handle of an invokedynamic's bootstrap method."""
        return self.constant(self.bootstrap_index(call))

    def bootstrap_index(self, call: Instruction) -> int:
        """Where the pool has the method handle that links an invokedynamic."""
        pool = self._pool
        number = pool.index_pair(call.pool_index(pool) or 0)[0]
        methods = pool.bootstrap_methods
        handle, *_ = methods[bounded(number, len(methods) - 1, "a bootstrap method's number")]
        return handle

    def _at(self, index: int) -> JavaObject | None:
        value = self._array.element(index) if self._array else None
        return value if isinstance(value, JavaObject) else None


Found = tuple[str, Klass | Method]


class HandleWalk:
    """Finds the classes and methods behind method handles, each with the path of fields to it.

    It takes the fields in the VM's own order, and visits each object once.
    """

    def __init__(self, into_forms: bool = True) -> None:
        self.into_forms = into_forms  # also the functions that each lambda form calls
        self._seen: set[int] = set()

    def walk(self, start: JavaObject | None, path: str, depth: int = 0) -> Iterator[Found]:
        if start is None or depth > _MAX_DEPTH:
            return
        if start.has("form") and start.klass.extends("java/lang/invoke/MethodHandle"):
            yield from self._handle(start, path, depth + 1)
        elif start.has("isFrozen") and (target := start.ref("target")):  # a ConstantCallSite
            yield f"{path} target", target.klass

    def access_modes(self, handle: JavaObject) -> list[Method]:
        """The methods that a VarHandle has been linked to, one for each mode that was used."""
        form = handle.ref("vform") if handle.has("vform") else None
        table = form.ref("memberName_table") if form else None
        members = table.references(limit=1000) if table else []
        return [target for member in members if (target := _target_of(member))]

    def _is_new(self, found: JavaObject) -> bool:
        is_new = found.address not in self._seen
        self._seen.add(found.address)
        return is_new

    def _handle(self, handle: JavaObject, path: str, depth: int) -> Iterator[Found]:
        if not self._is_new(handle):
            return
        if (form := handle.ref("form")) and self._is_new(form):
            yield from self._form(form, f"{path} form", depth)
        if handle.klass.extends("java/lang/invoke/DirectMethodHandle"):
            yield from self._member(handle, "member", path)
            return
        for name in map("argL{}".format, range(100)):
            if not handle.has(name) or not (argument := handle.ref(name)):
                return
            yield f"{path} {name}", argument.klass
            yield from self.walk(argument, f"{path} {name}", depth)

    def _form(self, form: JavaObject, path: str, depth: int) -> Iterator[Found]:
        # A handle gets a form of its own once it is hot, which it will not be in a replay.
        if not (form.has("customized") and form.ref("customized")):
            yield from self._member(form, "vmentry", path)
        names = form.ref("names") if self.into_forms else None
        for index, name in enumerate(names.references(limit=10_000) if names else []):
            if name and (function := name.ref("function")) and self._is_new(function):
                here = f"{path} names {index} function"
                yield from self._member(function, "member", here)
                yield from self.walk(
                    function.ref("resolvedHandle"), f"{here} resolvedHandle", depth
                )

    def _member(self, owner: JavaObject, field: str, path: str) -> Iterator[Found]:
        if target := _target_of(owner.ref(field)):
            yield f"{path} {field} <vmtarget>", target


def _target_of(member: JavaObject | None) -> Method | None:
    """The method that a MemberName stands for."""
    if not member or not member.number("flags") & _IS_METHOD_OR_CONSTRUCTOR:
        return None
    resolved = member.ref("method") if member.has("method") else member
    address = resolved.number("vmtarget") if resolved else 0
    return Method(member.vm, address) if address else None
