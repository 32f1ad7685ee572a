"""What a method's bytecodes refer to: the classes that they need, and where their calls may go."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sa.ci.call_sites import DYNAMIC_OPCODES, HandleWalk, References
from sa.ci.linker import Linker
from sa.oops.access import ACC_FINAL, ACC_PRIVATE
from sa.oops.bytecodes import Instruction, instructions
from sa.oops.constant_pool import CLASS_TAGS, MEMBER_TAGS, MemberRef, Tag
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method
from sa.oops.objects import JavaObject, read_value
from sa.patterns import parameter_types

_TRUSTED = re.compile(
    r"java/lang/(invoke/|(Class|Record|Number|Boolean|Character)$)|.*FieldUpdater$"
)
_LINKERS = ("linkToStatic", "linkToSpecial", "linkToVirtual", "linkToInterface")


class HandleShape(NamedTuple):
    """What is known of the method that a jump through a method handle lands in."""

    arity: int
    is_lambda_form: bool


class Call(NamedTuple):
    bci: int
    is_reached: bool  # by the profile; True without one
    declared: Method | None  # what the call resolves to, before any receiver is looked at
    receiver_type: InstanceKlass | None  # None where the call has only one target
    targets: list[Method]  # for the receivers in the profile
    is_megamorphic: bool
    handle_shape: HandleShape | None


class Static(NamedTuple):
    holder: InstanceKlass
    name: str

    def __str__(self) -> str:
        return f"{self.holder.name}.{self.name}"


class Body:
    def __init__(self, linker: Linker, method: Method) -> None:
        self._linker = linker
        self._method = method
        self._pool = linker.pool_at(method.constants.address)
        profile = method.data
        self._cells = profile.cells if profile else ()
        self._records = {record.bci: record for record in profile.records} if profile else {}
        self.calls: list[Call] = []
        self.methods: set[Method] = set()
        self.classes: set[InstanceKlass] = set()
        self.handle_targets: set[Method] = (
            set()
        )  # behind the method handles that are constants here
        self.statics: set[Static] = set()  # the application's final ones that it reads
        self.deep_statics: set[Static] = set()  # of those, objects that the compiler looks into
        self._walk = HandleWalk(into_forms=False)
        for instruction in instructions(method.bytecodes):
            if index := instruction.pool_index(self._pool):
                self._visit(instruction, index)
        for _, _, _, catch_type in method.const.exception_table:
            if catch_type:
                self._need(self._pool.class_name(catch_type))

    def _visit(self, instruction: Instruction, index: int) -> None:
        pool = self._pool
        tag = pool.tag(index)
        if tag in CLASS_TAGS:
            self._need(pool.class_name(index))
        elif tag in MEMBER_TAGS or tag == Tag.INVOKE_DYNAMIC:
            member = self._linker.member(pool, index)
            owner = self._need(member.class_name)
            for name in class_names_in(member.signature):
                self._need(name)
            if tag != Tag.FIELDREF:
                self._call(instruction, owner, member)
            elif owner and instruction.name == "getstatic":
                self._constant(self._static_final(owner, member.name))

    def _need(self, name: str) -> InstanceKlass | None:
        holder = self._method.holder
        is_itself = holder.internal_name.partition("+0x")[0] == name
        klass = holder if is_itself else self._linker.find_class(name, holder)
        if klass:
            self.classes.add(klass)
        return klass

    def _static_final(self, owner: InstanceKlass, name: str) -> JavaObject | None:
        for klass in self._linker.supertypes(owner):
            for field in klass.fields:
                if field.name == name and field.is_static:
                    if not field.access_flags & ACC_FINAL:
                        return None
                    if is_application := klass.loader_data.loader_address:
                        self.statics.add(Static(klass, name))
                    if not field.is_reference:
                        return None
                    value = read_value(klass.vm, klass.mirror_address + field.offset, "L")
                    if not isinstance(value, JavaObject):
                        return None
                    if is_application and _is_folded_deeply(value):
                        self.deep_statics.add(Static(klass, name))
                    return value
        return None

    def _constant(self, value: JavaObject | None) -> None:
        if value is None:
            return
        found = [value.klass, *(each for _, each in self._walk.walk(value, ""))]
        found += self._walk.access_modes(value)
        self.handle_targets.update(each for each in found if isinstance(each, Method))
        self.classes.update(each for each in found if isinstance(each, InstanceKlass))

    def _call(self, call: Instruction, owner: InstanceKlass | None, member: MemberRef) -> None:
        linker, cells = self._linker, self._cells
        record = self._records.get(call.bci)
        rows = [cell for cell in record.receivers if cells[cell]] if record else []
        others = cells[record.start + 1] & 0xFFFFFFFF if record else 1
        declarations = linker.declarations(owner, member.name, member.signature) if owner else []
        declared = next(iter(declarations), None)
        shape = _handle_shape(member)
        is_dynamic = call.raw_opcode in DYNAMIC_OPCODES and shape is None
        if is_dynamic and (site := References(self._pool).site(call)):
            declared = site.adapter
            self._constant(site.appendix)
        is_virtual = call.name in ("invokevirtual", "invokeinterface") and not (
            is_dynamic or (declared and _is_final(declared))
        )
        receivers = [linker.classes.get(cells[cell]) for cell in rows] if is_virtual else []
        targets = [
            target
            for receiver in receivers
            if receiver and (target := linker.dispatch(receiver, member.name, member.signature))
        ]
        self.methods.update(declarations, targets, filter(None, [declared]))
        self.calls.append(
            Call(
                call.bci,
                bool(others or rows),
                declared,
                owner if is_virtual else None,
                targets,
                bool(others),
                shape,
            )
        )


def class_names_in(signature: str) -> Iterator[str]:
    return iter(re.findall(r"L([^;]+);", signature))


def shape_of(method: Method) -> HandleShape:
    arity = len(parameter_types(method.signature)) + (not method.is_static)
    is_form = method.intrinsic_id and method.holder.internal_name.startswith("java/lang/invoke/")
    return HandleShape(arity, bool(is_form))


def _handle_shape(member: MemberRef) -> HandleShape | None:
    if member.class_name != "java/lang/invoke/MethodHandle":
        return None
    count = len(parameter_types(member.signature))
    if member.name == "invokeBasic":  # it passes the handle itself too
        return HandleShape(count + 1, True)
    # A linker drops its last argument, which names the target.
    return HandleShape(count - 1, False) if member.name in _LINKERS else None


def _is_folded_deeply(constant: JavaObject) -> bool:
    """Whether the compiler looks inside it, so that a blank instance of its class will not do."""
    klass = constant.klass
    return klass.is_hidden or any(_TRUSTED.match(each.internal_name) for each in klass.lineage())


def _is_final(method: Method) -> bool:
    flags = method.access_flags & (ACC_FINAL | ACC_PRIVATE)
    return bool(flags or method.holder.access_flags & ACC_FINAL)
