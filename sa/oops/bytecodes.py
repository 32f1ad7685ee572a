"""Bytecodes as the VM keeps them: rewritten for speed, with operands that index its caches."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.oops.constant_pool import CacheEntry, CallEntry, ConstantPool, FieldEntry, Tag


def _each(prefixes: str, *stems: str) -> str:
    return " ".join(prefix + stem for stem in stems for prefix in prefixes)


def _numbered(stem: str) -> str:
    return " ".join(f"{prefix}{stem}_{n}" for prefix in "ilfda" for n in range(4))


# In order of opcode, with the length after a colon where it is not 1. Length 0 means variable.
_SPEC = f"""
    nop aconst_null iconst_m1 iconst_0 iconst_1 iconst_2 iconst_3 iconst_4 iconst_5 lconst_0
    lconst_1 fconst_0 fconst_1 fconst_2 dconst_0 dconst_1 bipush:2 sipush:3 ldc:2 ldc_w:3 ldc2_w:3
    {_each("ilfda", "load:2")} {_numbered("load")} {_each("ilfdabcs", "aload")}
    {_each("ilfda", "store:2")} {_numbered("store")} {_each("ilfdabcs", "astore")}
    pop pop2 dup dup_x1 dup_x2 dup2 dup2_x1 dup2_x2 swap
    {_each("ilfd", "add", "sub", "mul", "div", "rem", "neg")}
    {_each("il", "shl", "shr", "ushr", "and", "or", "xor")} iinc:3
    i2l i2f i2d l2i l2f l2d f2i f2l f2d d2i d2l d2f i2b i2c i2s lcmp fcmpl fcmpg dcmpl dcmpg
    ifeq:3 ifne:3 iflt:3 ifge:3 ifgt:3 ifle:3 if_icmpeq:3 if_icmpne:3 if_icmplt:3 if_icmpge:3
    if_icmpgt:3 if_icmple:3 if_acmpeq:3 if_acmpne:3 goto:3 jsr:3 ret:2 tableswitch:0 lookupswitch:0
    {_each("ilfda", "return")} return getstatic:3 putstatic:3 getfield:3 putfield:3
    invokevirtual:3 invokespecial:3 invokestatic:3 invokeinterface:5 invokedynamic:5
    new:3 newarray:2 anewarray:3 arraylength athrow checkcast:3 instanceof:3 monitorenter
    monitorexit wide:0 multianewarray:4 ifnull:3 ifnonnull:3 goto_w:5 jsr_w:5
""".split()
NAMES = tuple(entry.partition(":")[0] for entry in _SPEC)
OPCODES = {name: opcode for opcode, name in enumerate(NAMES)}
LENGTHS = tuple(int(entry.partition(":")[2] or 1) for entry in _SPEC)

BREAKPOINT = len(NAMES)
# What the VM's own opcodes, which follow the breakpoint, stand for.
_REWRITTEN = (
    *["getfield"] * 8,
    *["putfield"] * 9,
    *["aload_0"] * 4,
    *["iload"] * 3,
    *("invokevirtual", "lookupswitch", "lookupswitch", "ldc", "ldc_w", "return"),
    *("invokevirtual", "getfield", "putfield", "aload_0", "iload"),
)
FAST_ALDC, FAST_ALDC_W, FINALIZING_RETURN, INVOKEHANDLE = range(BREAKPOINT + 28, BREAKPOINT + 32)
JAVA_OPCODES = {opcode: opcode for opcode in range(BREAKPOINT)} | {
    opcode: OPCODES[name] for opcode, name in enumerate(_REWRITTEN, BREAKPOINT + 1)
}

_FLAT_GETFIELD, _FLAT_PUTFIELD = BREAKPOINT + 2, BREAKPOINT + 11
# A VM with value classes has those two more, each after its twin for references, as which it reads.
_WITHOUT_FLAT = bytes(raw - (raw >= _FLAT_GETFIELD) - (raw >= _FLAT_PUTFIELD) for raw in range(256))

_CACHE_KINDS = {
    **dict.fromkeys(("getstatic", "putstatic", "getfield", "putfield"), "field"),
    **dict.fromkeys(("invokevirtual", "invokespecial", "invokestatic"), "method"),
    "invokeinterface": "method",
    "invokedynamic": "indy",
}
_POOL_USERS = {"ldc", "ldc_w", "ldc2_w", "new", "anewarray", "checkcast", "instanceof"} | {
    "multianewarray",
    *_CACHE_KINDS,
}
_BRANCHES = {opcode for name, opcode in OPCODES.items() if name.startswith(("if", "goto", "jsr"))}
_WIDE = OPCODES["wide"]
_ENDINGS = ("return", "athrow", "goto", "goto_w", "switch", "ret")
_BLOCK_ENDS = _BRANCHES | {opcode for name, opcode in OPCODES.items() if name.endswith(_ENDINGS)}


class Instruction(NamedTuple):
    bci: int
    opcode: int  # as in the class file
    raw_opcode: int  # as in the VM
    operands: bytes  # as in the VM

    @property
    def name(self) -> str:
        return NAMES[self.opcode]

    @property
    def next_bci(self) -> int:
        return self.bci + 1 + len(self.operands)

    @property
    def branch_target(self) -> int | None:
        """Where an if, goto or jsr goes."""
        if self.opcode not in _BRANCHES:
            return None
        return self.bci + int.from_bytes(self.operands, "big", signed=True)

    @property
    def jump_targets(self) -> list[int]:
        """Where a branch or a switch may go, other than on to the next bytecode."""
        if self.name.endswith("switch"):
            default, cases = self.switch_targets()
            return [default, *(target for _, target in cases)]
        target = self.branch_target
        return [] if target is None else [target]

    @property
    def ends_block(self) -> bool:
        """Whether anything but the next bytecode may run after it, apart from a handler."""
        if self.opcode == _WIDE:
            return len(self.operands) == 3 and self.operands[0] == OPCODES["ret"]
        return self.opcode in _BLOCK_ENDS

    @property
    def successors(self) -> list[int]:
        """The bytecodes that may run next, without exception handlers."""
        name = NAMES[self.operands[0]] if self.name == "wide" else self.name
        goes_on = not name.endswith(_ENDINGS)
        return [self.next_bci, *self.jump_targets] if goes_on else self.jump_targets

    def switch_targets(self) -> tuple[int, list[tuple[int, int]]]:
        """A switch's default target, and its cases as (value, target)."""
        table = self.operands[-self.bci - 1 & 3 :]
        default, *rest = struct.unpack(f">{len(table) // 4}i", table)
        if self.name == "tableswitch":
            cases = list(enumerate(rest[2:], rest[0]))
        else:
            cases = list(zip(rest[1::2], rest[2::2], strict=True))
        return self.bci + default, [(value, self.bci + offset) for value, offset in cases]

    def cache_entry(self, pool: ConstantPool) -> CacheEntry | FieldEntry | CallEntry | None:
        """The cache entry of a field access or call, once the class is linked."""
        kind = _CACHE_KINDS.get(self.name)
        if kind is None or pool.cache is None:
            return None
        if kind != "indy":
            return pool.cache.entry(kind, int.from_bytes(self.operands[:2], "little"))
        index = int.from_bytes(self.operands, "little", signed=True)
        return pool.cache.entry(kind, ~index if index < 0 else index)

    def pool_index(self, pool: ConstantPool) -> int | None:
        """The constant pool index that the class file has here, if this instruction takes one."""
        if self.name not in _POOL_USERS:
            return None
        if self.raw_opcode in (FAST_ALDC, FAST_ALDC_W):
            index = int.from_bytes(self.operands, "little")
            return pool.reference_map[bounded(index, len(pool.reference_map) - 1, "an ldc index")]
        entry = self.cache_entry(pool)
        return entry.pool_index if entry else int.from_bytes(self.operands[:2], "big")


def instructions(code: bytes) -> Iterator[Instruction]:
    bci = 0
    while bci < len(code):
        instruction = instruction_at(code, bci)
        yield instruction
        bci += 1 + len(instruction.operands)


def instruction_at(code: bytes, bci: int) -> Instruction:
    opcode = JAVA_OPCODES.get(code[bci]) if 0 <= bci < len(code) else None
    if opcode is None:
        raise Damaged(f"there is no bytecode at bci {bci}")
    end = bci + (LENGTHS[opcode] or _variable_length(code, bci, NAMES[opcode]))
    if not bci < end <= len(code):
        raise Damaged(f"the bytecode at bci {bci} runs past the end of its method")
    # The class's own constructor would take as long as all the rest.
    return tuple.__new__(Instruction, (bci, opcode, code[bci], code[bci + 1 : end]))


def without_flat_opcodes(code: bytes) -> bytes:
    """The code of a VM with value classes, numbered as all other VMs number it."""
    renumbered, bci = bytearray(code), 0
    while bci < len(code):
        renumbered[bci] = raw = _WITHOUT_FLAT[code[bci]]
        if (opcode := JAVA_OPCODES.get(raw)) is None:
            break  # whoever decodes it reports that
        bci += LENGTHS[opcode] or _variable_length(code, bci, NAMES[opcode])
    return bytes(renumbered)


def _variable_length(code: bytes | bytearray, bci: int, name: str) -> int:
    if name == "wide":
        widened = bounded(int.from_bytes(code[bci + 1 : bci + 2]), BREAKPOINT - 1, "a wide opcode")
        return 6 if widened == OPCODES["iinc"] else 4
    table = bci + 4 & ~3
    _, first, second = struct.unpack(">3i", code[table : table + 12].ljust(12, b"\0"))
    if name == "tableswitch":
        return table - bci + 12 + 4 * bounded(second - first + 1, 0xFFFF, "a switch's size")
    return table - bci + 8 + 8 * bounded(first, 0xFFFF, "a switch's size")


class Restorer:
    """Undoes the VM's rewriting in the methods of one class. It is built for speed."""

    def __init__(self, pool: ConstantPool) -> None:
        self._tags = pool.file_tags
        self._indexes: dict[str, tuple[int, ...]] = {}
        if cache := pool.cache:
            self._indexes = {kind: cache.pool_indexes(kind) for kind in ("field", "method", "indy")}
        self._references = pool.reference_map

    def restore(self, rewritten: bytes) -> bytes:
        """The bytecodes as the class file had them."""
        try:
            return self._restore(bytearray(rewritten))
        except (IndexError, OverflowError, ValueError):
            raise Damaged("a bytecode is unknown, cut short or names no constant") from None

    def _restore(self, code: bytearray) -> bytes:
        steps, tags, indexes = _STEPS, self._tags, self._indexes
        bci, end = 0, len(code)
        while bci < end:
            code[bci], length, kind = steps[code[bci]]
            if not kind:
                bci += length or _variable_length(code, bci, NAMES[code[bci]])
                continue
            if kind == "constant":
                index = self._references[int.from_bytes(code[bci + 1 : bci + length], "little")]
                code[bci + 1 : bci + length] = index.to_bytes(length - 1)
            elif not indexes:
                index = code[bci + 1] << 8 | code[bci + 2]
            elif kind == "indy":
                entry = int.from_bytes(code[bci + 1 : bci + 5], "little", signed=True)
                index = indexes[kind][~entry if entry < 0 else entry]
                code[bci + 1 : bci + 5] = index >> 8, index & 0xFF, 0, 0
            else:
                index = indexes[kind][code[bci + 1] | code[bci + 2] << 8]
                code[bci + 1], code[bci + 2] = index >> 8, index & 0xFF
            # This also catches a live VM that is halfway through rewriting the class.
            if tags[index] not in _OPERAND_TAGS[kind]:
                raise Damaged(f"the bytecode at bci {bci} names the wrong kind of constant")
            bci += length
        if bci != end:
            raise Damaged("the last bytecode runs past the end of its method")
        return bytes(code)


# For each of the VM's opcodes: the Java opcode, its length, and what its operand indexes.
_STEPS = tuple(
    (
        opcode,
        LENGTHS[opcode],
        "constant" if raw in (FAST_ALDC, FAST_ALDC_W) else _CACHE_KINDS.get(NAMES[opcode], ""),
    )
    if (opcode := JAVA_OPCODES.get(raw)) is not None
    else (-1, 0, "")
    for raw in range(256)
)
_OPERAND_TAGS = {
    "field": bytes([Tag.FIELDREF]),
    "method": bytes([Tag.METHODREF, Tag.INTERFACE_METHODREF]),
    "indy": bytes([Tag.INVOKE_DYNAMIC]),
    "constant": bytes([Tag.STRING, Tag.METHOD_HANDLE, Tag.METHOD_TYPE, Tag.DYNAMIC]),
}
