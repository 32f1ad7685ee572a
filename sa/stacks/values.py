"""What a frame holds: its monitors, its locals, and every reference."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from sa.code.oop_maps import OopMapEntry
from sa.code.scope_values import Constant, ConstantOop, Location, Replaced, ScopeValues, Value
from sa.errors import Damaged, Unreadable, bounded
from sa.hotspot.vm import HotSpot
from sa.oops.klass import Klass
from sa.oops.method import Method
from sa.oops.objects import PRIMITIVE_FORMATS, JavaObject
from sa.oops.references import object_model
from sa.patterns import parameter_list
from sa.stacks.results import ELIMINATED, LOCKED, Local, Lock, ObjectRef
from sa.stacks.sites import STUB, Code, Sites
from sa.stacks.slots import UNSET, Variable, argument_slots, declared_variables, is_live
from sa.stacks.walk import Chunk, Frame

_MAX_MONITORS = 1 << 16
_MAX_OPERAND_BYTES = 1 << 20
_MAX_TEXT = 1 << 16  # bytes; a longer string is shown by its address alone
_LOWEST_OBJECT = 1 << 16  # below it lies the return address of a subroutine
_DESCRIPTORS = {"lng": "J", "dbl": "D", "normal": "I", "int_in_long": "I", "float_in_dbl": "F"}
_REFERENCES = ("oop", "narrowoop")


def describe_object(vm: HotSpot, address: int) -> ObjectRef:
    found = JavaObject(vm, address)
    detail = None
    if found.is_string and (chars := found.ref("value")) and chars.length <= _MAX_TEXT:
        detail = found.text
    elif found.klass.internal_name == "java/lang/Class":
        detail = mirrored.name if (mirrored := found.mirrored_class) else _primitive(vm, address)
    return ObjectRef(address, found.klass.name, detail)


def _primitive(vm: HotSpot, mirror: int) -> str | None:
    """The Class of a primitive type knows only the class of its arrays."""
    with suppress(Unreadable):  # in an old snapshot
        arrays = vm.target.word(mirror + vm.static("java_lang_Class::_array_klass_offset"))
        return (
            parameter_list(f"({Klass(vm, arrays).internal_name[1:]})")[1:-1] if arrays else "void"
        )
    return None


def lock_object(vm: HotSpot, address: int) -> ObjectRef:
    """A lock's object, without the text of a String, which a dump shows only among locals."""
    if (found := JavaObject(vm, address)).is_string:
        return ObjectRef(address, found.klass.name)
    return describe_object(vm, address)


class FrameContext(NamedTuple):
    sites: Sites
    thread_address: int  # 0 for a parked virtual thread
    frame: Frame
    callee: Frame | None

    @property
    def link(self) -> int:
        """Where the callee has saved the frame pointer."""
        callee = self.callee
        return callee.fp if callee and not callee.site.code else self.frame.sp - 16


class Form(Enum):
    """How a reference is stored."""

    WIDE = auto()
    NARROW = auto()
    CONSTANT = auto()  # wide, and in the frame's nmethod
    OPERAND = auto()  # wide, or else it is a number
    UNKNOWN = auto()  # in a running frame: wide, narrow in either half, or no reference at all


class Holding(NamedTuple):
    """A slot through which a frame keeps an object alive."""

    address: int
    form: Form
    depth: int = 0  # which of the frame's methods has it


class FrameValues:
    """The locals, monitors and references of one physical frame.

    `depth` picks one of the frame's methods, the innermost being 0.
    """

    def __init__(self, context: FrameContext) -> None:
        self._sites, self._thread_address, self._frame, self._callee = context
        self._link = context.link
        self._vm = self._sites.vm
        self._model = object_model(self._vm)

    def monitors(self, depth: int) -> Iterator[int | Lock]:
        """The newest first: the address of a locked object, or else a lock that was left out."""
        raise NotImplementedError

    def holdings(self) -> Iterator[Holding]:
        raise NotImplementedError

    def bits_at(self, address: int) -> int:
        """What is in a slot of the frame."""
        return self._frame.stack.bits(address)

    def references(self, depth: int) -> Iterator[int]:
        for address, form, _ in (each for each in self.holdings() if each.depth == depth):
            if form == Form.CONSTANT:
                yield self._model.load_root(address)
            elif form in (Form.WIDE, Form.NARROW):
                yield self._reference(self.bits_at(address), form == Form.NARROW)
            else:
                yield from self.candidates([self.bits_at(address)], form == Form.UNKNOWN)

    def _slots(
        self, depth: int, variables: dict[int, Variable]
    ) -> Iterator[tuple[int, str, int | ObjectRef]]:
        """The number, descriptor and raw value of each local that has one."""
        raise NotImplementedError

    def locks(self, depth: int) -> list[Lock]:
        return [
            each if isinstance(each, Lock) else Lock(LOCKED, lock_object(self._vm, each))
            for each in self.monitors(depth)
        ]

    def locals(self, depth: int) -> Iterator[Local]:
        java = self._frame.site.frames[depth]
        variables = declared_variables(self._sites.method(java.method.address), java.bci or 0)
        for slot, descriptor, raw in self._slots(depth, variables):
            name = variables[slot].name if slot in variables else None
            if isinstance(raw, ObjectRef):
                yield Local(slot, name, raw)
            elif code := PRIMITIVE_FORMATS.get(descriptor):
                (value,) = struct.unpack_from(code, raw.to_bytes(8, "little"))
                yield Local(slot, name, chr(value) if descriptor == "C" else value)
            else:
                yield Local(slot, name, describe_object(self._vm, raw) if raw else None)

    def _reference(self, bits: int, is_narrow: bool = False) -> int:
        stack = self._frame.stack
        if is_narrow or (isinstance(stack, Chunk) and stack.is_compressed):
            return self._model.widen(bits & 0xFFFFFFFF)
        # Compiled code may hold null as the base of the compressed references.
        if bits < _LOWEST_OBJECT or bits == self._model.oop_base:
            return 0
        thread = 0 if isinstance(stack, Chunk) else self._thread_address
        return self._model.resolve(bits, thread, self._frame.sp)

    def candidates(self, words: Iterable[int], may_be_narrow: bool) -> Iterator[int]:
        """Where the VM does not say which words are references, those that may be."""
        model = self._model
        for word in words:
            with suppress(Damaged):
                yield self._reference(word)
            for half in divmod(word, 1 << 32) if may_be_narrow and model.compressed_oops else ():
                with suppress(Damaged):
                    yield model.widen(half)


class InterpretedValues(FrameValues):
    def monitors(self, depth: int) -> Iterator[int | Lock]:
        return filter(None, map(self._reference, map(self._frame.stack.word, self._owners())))

    def holdings(self) -> Iterator[Holding]:
        yield from (Holding(at, Form.WIDE) for _, kind, at in self._locals() if kind == "L")
        yield from (Holding(at, Form.WIDE) for at in self._owners())
        frame = self._frame
        if frame.site.frames[0].is_native:
            return
        # The arguments of a call belong to the callee, and go stale here.
        top = (frame.pointer(self._sites.layout.last_sp) or frame.sp) + 8 * self._argument_slots()
        bounded(max(self._monitors_top - top, 0), _MAX_OPERAND_BYTES, "the size of a frame")
        operands = range(max(top, frame.stack.low), self._monitors_top, 8)
        yield from (Holding(at, Form.OPERAND) for at in operands)

    def _owners(self) -> range:
        bottom = self._frame.fp + self._sites.layout.monitors
        count = bounded((bottom - self._monitors_top) // 16, _MAX_MONITORS, "a monitor count")
        return range(bottom - 16 * count + 8, bottom, 16)

    def _argument_slots(self) -> int:
        frame, callee = self._frame, self._callee
        if callee and callee.site.frames:
            return self._sites.method(callee.site.frames[-1].method.address).const.parameter_slots
        if callee or not isinstance(frame.stack, Chunk):
            return 0
        java = frame.site.frames[0]  # its callee has been copied back to a stack
        return argument_slots(self._sites.method(java.method.address), java.bci or 0)

    def _slots(
        self, depth: int, variables: dict[int, Variable]
    ) -> Iterator[tuple[int, str, int | ObjectRef]]:
        for slot, kind, at in self._locals():
            if not (raw := self._frame.stack.word(at)) and self._may_be_blanked(slot):
                continue
            yield (
                slot,
                variables[slot].descriptor if kind == "I" and slot in variables else kind,
                self._reference(raw) if kind == "L" else raw,
            )

    def _may_be_blanked(self, slot: int) -> bool:
        """A deoptimization fills the locals that the compiled code no longer needed with zeros."""
        java, flags = self._frame.site.frames[0], self._vm.flags
        method = Method(self._vm, java.method.address)
        if java.is_native or not flags.get("UseCompiler", True):
            return False
        # As a rule, a method is profiled before it is compiled.
        skips_profiles = flags.get("TieredStopAtLevel") in (1, 2) or not flags["UseInterpreter"]
        may_be_compiled = skips_profiles or method.data or method.code_address
        return bool(may_be_compiled) and not is_live(method, java.bci or 0, slot)

    def _locals(self) -> Iterator[tuple[int, str, int]]:
        """The number, kind and address of each that is set."""
        frame = self._frame
        java = frame.site.frames[0]
        first = frame.pointer(self._sites.layout.locals)
        kinds = self._sites.slot_kinds(java.method.address).get(java.bci or 0, "")
        for slot, kind in enumerate(kinds):
            if kind != UNSET:
                yield slot, kind, first - 8 * (slot + (kind in "JD"))

    @property
    def _monitors_top(self) -> int:
        return self._frame.pointer(self._sites.layout.monitors)


class CompiledValues(FrameValues):
    def __init__(self, context: FrameContext, code: Code) -> None:
        super().__init__(context)
        self._code = code
        self._scopes = self._frame.site.scopes

    def monitors(self, depth: int) -> Iterator[int | Lock]:
        if not self._scopes:
            if self._frame.site.has_monitors:
                yield self._native_lock()
            return
        for owner, is_eliminated in reversed(
            self._values.monitors(self._scopes[depth].monitors_offset)
        ):
            if isinstance(owner, Replaced):
                yield Lock(ELIMINATED, self._replaced(owner))
            elif address := self._object(owner):
                yield Lock(ELIMINATED, lock_object(self._vm, address)) if is_eliminated else address

    def holdings(self) -> Iterator[Holding]:
        frame = self._frame
        if frame.is_running:
            end = min(frame.sp + self._code.frame_size, frame.stack.high)
            yield from (Holding(at, Form.UNKNOWN) for at in range(frame.sp & ~7, end, 8))
            return
        named = [
            holding
            for depth in range(len(self._scopes))
            for value in self._scope_values(depth)
            for holding in self._holding(value, depth)
        ]
        yield from named
        addresses = {each.address for each in named}
        for entry in self._mapped_references:
            mapped = self._holding(Location(entry.kind, entry.register, entry.stack_offset), 0)
            yield from (each for each in mapped if each.address not in addresses)

    def bits_at(self, address: int) -> int:
        # The newest frame has its frame pointer from the thread's anchor.
        is_link = address == self._link and not self._frame.is_running
        return self._frame.fp if is_link else super().bits_at(address)

    def _scope_values(self, depth: int) -> Iterator[Value]:
        """The values of a scope, with its fields for an object that was never allocated."""
        scope = self._scopes[depth]
        pending = self._values.values(scope.locals_offset)
        pending += self._values.values(scope.expressions_offset)
        pending += [each.owner for each in self._values.monitors(scope.monitors_offset)]
        seen = set()
        while pending:
            if not isinstance(value := pending.pop(), Replaced):
                yield value
            elif id(value) not in seen:
                seen.add(id(value))
                pending += value.fields

    def _holding(self, value: Value, depth: int) -> list[Holding]:
        if isinstance(value, ConstantOop) and value.slot:
            return [Holding(value.slot, Form.CONSTANT, depth)]
        if not (isinstance(value, Location) and value.type in _REFERENCES):
            return []
        place = self._place(value.register, value.stack_offset)
        form = Form.WIDE if value.type == "oop" else Form.NARROW
        return [] if place is None else [Holding(place, form, depth)]

    def _slots(
        self, depth: int, variables: dict[int, Variable]
    ) -> Iterator[tuple[int, str, int | ObjectRef]]:
        if not self._scopes or self._frame.is_running:
            return
        values = self._values.values(self._scopes[depth].locals_offset)
        # A long or a double is described by the second of its two slots.
        is_wide = [isinstance(v, Location | Constant) and v.type in ("lng", "dbl") for v in values]
        for index, value in enumerate(values):
            slot = index - is_wide[index]
            if value is None or is_wide[index + 1 : index + 2] == [True]:
                continue
            if isinstance(value, Replaced):
                yield slot, "L", self._replaced(value)
            elif (bits := self._bits(value)) is None:
                continue
            elif isinstance(value, ConstantOop) or value.type in _REFERENCES:
                yield slot, "L", self._object(value)
            else:
                declared = variables[slot].descriptor if slot in variables else ""
                if declared in PRIMITIVE_FORMATS or not declared:
                    yield slot, declared or _DESCRIPTORS[value.type], bits

    def _place(self, register: int | None, stack_offset: int) -> int | None:
        if register is None:
            return self._frame.sp + stack_offset
        is_fp = register == self._sites.layout.fp_number
        return self._saved_registers.get(register, self._link if is_fp else None)

    def _native_lock(self) -> int:
        method = self._sites.method(self._frame.site.frames[0].method.address)
        if method.is_static:
            return Klass(self._vm, method.holder.address).mirror_address
        if not self._mapped_references:
            raise Damaged(f"the wrapper of {method} does not say where its receiver is")
        return self._mapped(min(self._mapped_references, key=lambda entry: entry.stack_offset))

    def _replaced(self, value: Replaced) -> ObjectRef:
        mirror = self._object(value.mirror)
        return ObjectRef(None, describe_object(self._vm, mirror).detail if mirror else None)

    def _mapped(self, entry: OopMapEntry) -> int:
        return self._object(Location(entry.kind, entry.register, entry.stack_offset))

    def _object(self, value: Value) -> int:
        """A value's object; 0 for null, for an unknown value, and for what is no reference."""
        if isinstance(value, ConstantOop):
            return value.slot and self._model.load_root(value.slot)
        if isinstance(value, Location) and value.type in _REFERENCES:
            return self._reference(self._bits(value) or 0, value.type == "narrowoop")
        return 0

    def _bits(self, value: Location | Constant | ConstantOop) -> int | None:
        if not isinstance(value, Location):
            return value.bits if isinstance(value, Constant) else value.slot
        place = self._place(value.register, value.stack_offset)
        return None if place is None else self.bits_at(place)

    @cached_property
    def _saved_registers(self) -> dict[int, int]:
        """Where the callee saved each register. Only a stub does that for its caller."""
        stub = self._callee
        if not (stub and stub.site.kind == STUB and stub.site.code):
            return {}
        return {
            entry.saved_register: stub.sp + entry.stack_offset
            for entry in stub.site.code.oop_maps.at(stub.pc)
            if entry.kind == "callee_saved"
        }

    @property
    def _mapped_references(self) -> list[OopMapEntry]:
        return [each for each in self._code.oop_maps.at(self._frame.pc) if each.kind in _REFERENCES]

    @cached_property
    def _values(self) -> ScopeValues:
        desc = self._frame.site.desc
        return ScopeValues(self._code.debug, desc.objects_offset if desc else 0)


def frame_values(context: FrameContext) -> FrameValues:
    code = context.frame.site.code
    return CompiledValues(context, code) if code else InterpretedValues(context)
