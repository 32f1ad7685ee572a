"""An nmethod's debug information: which bytecode of which inlined method each pc belongs to."""

import re
import struct
from bisect import bisect_left
from collections.abc import Iterator
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.errors import Damaged, bounded
from sa.hotspot.streams import CompressedStream, compressed_stream
from sa.hotspot.vm import HotSpot
from sa.target.memory import Row
from sa.types import per_vm
from sa.types.cached import cached_property

_MAX_DEPTH = 500
_NUMBER = rb"([\xc0-\xff]{0,4}+.)"
_OUTSIDE = "a scope lies outside its nmethod's debug information"
_PC_OFFSET = attrgetter("pc_offset")
_SCOPE_OFFSET = itemgetter(1)  # of a PcDesc, or of a row that is not one yet


class PcDesc(NamedTuple):
    pc_offset: int  # from the start of the code
    scope_offset: int  # 0 for none
    objects_offset: int
    bits: int


class Scope(NamedTuple):
    method_address: int
    bci: int  # -1 at the method's entry
    caller: "Scope | None"
    locals_offset: int  # these three lead into the same stream; 0 for none
    expressions_offset: int
    monitors_offset: int

    def chain(self) -> "list[Scope]":
        """This scope, then the ones that it is inlined into."""
        scopes = [self]
        while caller := scopes[-1].caller:
            scopes.append(caller)
        return scopes


class InlineNode:
    """A method in an inline tree, and where its caller calls it."""

    def __init__(self, method_address: int, caller_bci: int = -1) -> None:
        self.method_address = method_address
        self.caller_bci = caller_bci
        self.children: dict[tuple[int, int], InlineNode] = {}

    def child(self, bci: int, method_address: int) -> "InlineNode":
        """The callee at a call site, added if it is new."""
        if not (node := self.children.get((bci, method_address))):
            node = self.children[bci, method_address] = InlineNode(method_address, bci)
        return node

    def walk(self) -> "list[tuple[int, InlineNode]]":
        """(depth, node) for the whole tree: callers first, callees in the order of their calls."""
        found, pending = [], [(0, self)]
        while pending:
            depth, node = pending.pop()
            found.append((depth, node))
            if node.children:
                callees = sorted(node.children.values(), key=attrgetter("caller_bci"))
                pending += [(depth + 1, callee) for callee in reversed(callees)]
        return found


class DebugInfo:
    def __init__(self, nmethod: NMethod) -> None:
        self.nmethod = nmethod
        self._scopes: dict[int, Scope] = {}
        self._heads = _scope_heads(nmethod.vm)

    @cached_property
    def pc_descs(self) -> list[PcDesc]:
        """The nmethod's PcDescs in order of pc, without the sentinels at both ends."""
        return [tuple.__new__(PcDesc, row) for row in self._pc_rows() if row[1] > 0]

    def pc_desc_at(self, pc: int, *, or_next: bool = False) -> PcDesc | None:
        """The description of exactly this pc or, with `or_next`, of the first one from it on."""
        offset = pc - self.nmethod.code_begin
        index = bisect_left(self.pc_descs, offset, key=_PC_OFFSET)
        if index < len(self.pc_descs) and (or_next or self.pc_descs[index].pc_offset == offset):
            return self.pc_descs[index]
        return None

    def scope_offsets(self) -> dict[int, int]:
        """By `pc_offset`. For many pcs, this is quicker than `pc_desc_at`."""
        return {pc: scope for pc, scope, _, _ in self._pc_rows()}

    def place(self, offset: int) -> tuple[int, int]:
        """Just the `method_address` and `bci` of a scope."""
        _, index, bci = self._heads.at(self._data, offset)
        return self._method_at(index), bci - 1

    def stream_at(self, offset: int) -> CompressedStream:
        return compressed_stream(self.nmethod.vm, self._data, offset)

    def scope(self, offset: int, depth: int = 0) -> Scope:
        """The innermost scope of a PcDesc, from its `scope_offset`."""
        if known := self._scopes.get(offset):
            return known
        bounded(depth, _MAX_DEPTH, "the depth of inlining")
        read = self.stream_at(offset).unsigned
        caller_offset, index, bci = read(), read(), read() - 1
        values = read(), read(), read()
        caller = self.scope(caller_offset, depth + 1) if caller_offset else None
        scope = self._scopes[offset] = Scope(self._method_at(index), bci, caller, *values)
        return scope

    def inline_tree(self) -> InlineNode:
        """The inlined methods that left a scope. One without a safepoint or trap may leave none."""
        root = InlineNode(self.nmethod.raw(NMethod.method))
        data, heads = self._data, self._heads
        outermost = heads.zero  # most scopes have no caller, which their first byte shows
        offsets = dict.fromkeys(map(_SCOPE_OFFSET, self._pc_rows()))
        inlined = [at for at in offsets if at > 0 and data[at : at + 1] != outermost]
        calls: dict[int, tuple[InlineNode, int]] = {}  # a scope's node and bci, by its offset
        for caller_offset, index in heads.callees(data, inlined) if inlined else ():
            if caller_offset:
                caller, bci = calls.get(caller_offset) or self._call(root, calls, caller_offset, 1)
                caller.child(bci, self._method_at(index))
        return root

    def _call(
        self, root: InlineNode, calls: dict[int, tuple[InlineNode, int]], offset: int, depth: int
    ) -> tuple[InlineNode, int]:
        """Adds a scope and its callers to the tree, and to the known `calls`."""
        caller_offset, index, bci = self._heads.at(self._data, offset)
        node = root
        if caller_offset:
            bounded(depth, _MAX_DEPTH, "the depth of inlining")
            caller, at = calls.get(caller_offset) or self._call(
                root, calls, caller_offset, depth + 1
            )
            node = caller.child(at, self._method_at(index))
        call = calls[offset] = node, bci - 1
        return call

    def _method_at(self, index: int) -> int:
        metadata = self.nmethod.metadata
        if not 0 < index <= len(metadata) or not metadata[index - 1]:
            raise Damaged(f"a scope of the nmethod at {self.nmethod.address:#x} names no method")
        return metadata[index - 1]

    def _pc_rows(self) -> Iterator[Row]:
        layout = _pc_desc_layout(self.nmethod.vm)
        data = self.nmethod.read_section(self.nmethod.pcs_section)
        return layout.iter_unpack(data[: len(data) - len(data) % layout.size])

    @cached_property
    def _data(self) -> bytes:
        return self.nmethod.read_section(self.nmethod.scopes_section)


class _ScopeHeads(dict[bytes, int]):
    """Reads a scope's first three numbers. Few encodings recur, so each is decoded only once."""

    _TWO_NUMBERS, _THREE_NUMBERS = (re.compile(_NUMBER * count, re.S) for count in (2, 3))

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self.zero = b"\0" if self[b"\1"] else b"\1"

    def __missing__(self, encoded: bytes) -> int:
        value = self[encoded] = compressed_stream(self._vm, encoded).unsigned()
        return value

    def at(self, data: bytes, offset: int) -> tuple[int, int, int]:
        if not (match := self._THREE_NUMBERS.match(data, offset)):
            raise Damaged(_OUTSIDE)
        first, second, third = match.groups()
        return self[first], self[second], self[third]

    def callees(self, data: bytes, offsets: list[int]) -> list[tuple[int, int]]:
        """The distinct pairs of first two numbers. Many scopes differ only in their bci."""
        matches = list(filter(None, map(self._TWO_NUMBERS.match, repeat(data), offsets)))
        if len(matches) < len(offsets):
            raise Damaged(_OUTSIDE)
        return [(self[a], self[b]) for a, b in dict.fromkeys(map(re.Match.groups, matches))]


_scope_heads = per_vm(_ScopeHeads)


@per_vm
def _pc_desc_layout(vm: HotSpot) -> struct.Struct:
    ctype = vm.types["PcDesc"]
    names = ("_pc_offset", "_scope_decode_offset", "_obj_decode_offset", "_flags")
    if [ctype[name].offset for name in names] != [0, 4, 8, 12]:
        raise Damaged("the fields of PcDesc are not in their known order")
    return struct.Struct(f"<4i{bounded(ctype.size - 16, 64, 'the size of PcDesc')}x")
