"""A name for any address in the code cache."""

from contextlib import suppress
from typing import Literal, NamedTuple

from sa.code.blob import CodeBlob, NMethod
from sa.code.cache import blob_at
from sa.errors import Damaged, bounded
from sa.hotspot.layouts.code import plain_stub_name, stub_ranges
from sa.hotspot.vm import HotSpot, VmRecord
from sa.schema import json_form
from sa.types import c_string, integer, per_vm
from sa.types.tie import Tie

_STUB_BLOBS = ("StubRoutines", "MethodHandles adapters")


CodeKind = Literal["nmethod", "interpreter", "stub", "blob"]


@json_form(tie=None)
class CodePlace(NamedTuple):
    """A named piece of generated code."""

    kind: CodeKind
    name: str  # the method, the codelet's bytecode or purpose, the stub, or the blob
    start: int  # of the code that has this name
    offset: int  # of the address from there; below 0 in a header
    tie: Tie[CodeBlob]

    @property
    def blob(self) -> CodeBlob:
        """An NMethod where the kind is "nmethod"."""
        return self.tie.follow()

    def __str__(self) -> str:
        name = f"interpreter: {self.name}" if self.kind == "interpreter" else self.name
        return f"{name}{self.offset:+#x}" if self.offset else name


class _StubQueue(VmRecord, ctype="StubQueue"):
    buffer = integer("_stub_buffer")
    begin = integer("_queue_begin")
    end = integer("_queue_end")


class _Codelet(VmRecord, ctype="InterpreterCodelet"):
    size = integer("_size")
    description = c_string("_description")


def code_place(vm: HotSpot, address: int) -> CodePlace | None:
    """What holds this address, or None if it is outside the code cache or in free space there."""
    blob = blob_at(vm, address)
    if blob is None:
        return None
    kind: CodeKind = "blob"
    name, start = blob.name or "unnamed blob", blob.code_begin
    if isinstance(blob, NMethod):
        method = None if blob.state == "dead" else blob.method
        kind, name = "nmethod", str(method or "dead code")
    elif name == "Interpreter" and (codelet := _codelet_at(vm, address)):
        kind, name, start = "interpreter", codelet.description or "?", codelet.address
    elif name.startswith(_STUB_BLOBS) and (stub := _stub_at(vm, address)):
        kind, (name, start) = "stub", stub
    return CodePlace(kind, name, start, address - start, Tie((vm, blob)))


def _codelet_at(vm: HotSpot, address: int) -> _Codelet | None:
    return next((each for each in _codelets(vm) if 0 <= address - each.address < each.size), None)


@per_vm
def _codelets(vm: HotSpot) -> list[_Codelet]:
    queue = _StubQueue(vm, vm.static("AbstractInterpreter::_code"))
    at, end = queue.begin, bounded(queue.end, 1 << 24, "the size of the interpreter")
    codelets = []
    while at < end and (codelet := _Codelet(vm, queue.buffer + at)).size >= _Codelet.sizeof(vm):
        codelets.append(codelet)
        at += codelet.size
    return codelets


def _stub_at(vm: HotSpot, address: int) -> tuple[str, int] | None:
    if name := _exported_stubs(vm).get(address):
        return name, address
    with suppress(Damaged):  # the blob's own name will do
        for place, text in _listed_stubs(vm):
            if address in place:
                return f"StubRoutines::{plain_stub_name(vm.target.c_string(text))}", place.start
    return None


_listed_stubs = per_vm(stub_ranges)


@per_vm
def _exported_stubs(vm: HotSpot) -> dict[int, str]:
    """The entries that the tables name, which a stripped VM has too. The shortest name wins."""
    fields = sorted(vm.types["StubRoutines"].fields.values(), key=lambda field: -len(field.name))
    return {
        vm.target.word(field.address): f"StubRoutines::{field.name.removeprefix('_')}"
        for field in fields
        if field.address and field.type_name == "address"
    }
