"""Stack maps for methods whose own the VM dropped.

Older VMs keep none for a class that they do not verify: the boot loader's, and all under
-Xverify:none. Without them, a class file of version 51 or later is refused.
"""

import re

from sa.classfile.pool import PoolWriter, counted, u2
from sa.classfile.typeflow import THIS, TOP, Reference, Type, TypeFlow, descriptor_of
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import OPCODES, instructions
from sa.oops.klass import Klass, internal_names
from sa.oops.loaders import loaded_classes
from sa.oops.method import Method
from sa.types import per_vm

_OBJECT = "Ljava/lang/Object;"
_JUMP_BYTES = {op for name, op in OPCODES.items() if re.search("if|goto|switch", name)}
_FULL_FRAME = b"\xff"
_TAGS: dict[Type, int] = {TOP: 0, "I": 1, "F": 2, "D": 3, "J": 4, frozenset(): 5, THIS: 6}
_OBJECT_TAG, _UNINITIALIZED_TAG = b"\7", b"\10"


def infer_stack_map(method: Method, pool: PoolWriter, code: bytes) -> bytes:
    """The content of a StackMapTable; empty if the method needs none."""
    if not method.const.exception_table and not _JUMP_BYTES.intersection(code):
        return b""
    flow = TypeFlow(method, pool, list(instructions(code)))
    if not flow.frames:
        return b""
    chooser = _TypeChooser(method, flow.uses)

    def encode(words: tuple[Type, ...]) -> bytes:
        items = []
        for before, word in zip((TOP, *words), words, strict=False):
            if isinstance(word, int):
                items.append(_UNINITIALIZED_TAG + u2(word))
            elif word and isinstance(word, frozenset):
                name = chooser.common_type(word)
                items.append(_OBJECT_TAG + u2(pool.klass(name[1:-1] if name[0] == "L" else name)))
            elif before not in ("J", "D"):  # one item stands for both their words
                items.append(bytes([_TAGS[word]]))
        return counted(items)

    return counted(
        [
            _FULL_FRAME + u2(bci - before - 1) + encode(frame.locals) + encode(frame.stack)
            for before, (bci, frame) in zip((-1, *flow.frames), flow.frames.items(), strict=False)
        ]
    )


class _TypeChooser:
    """Picks one type for a reference that may have several."""

    def __init__(self, method: Method, uses: dict[Reference, set[str]]) -> None:
        self._vm = method.vm
        self._loader = method.holder.raw(Klass.loader_data)
        self._uses = dict(uses)
        for types, needs in uses.items():  # what is needed of arrays is needed of their elements
            while elements := _elements(types):
                types, needs = elements, {need[1:] for need in needs if need[0] == "["}
                self._uses[types] = self._uses.get(types, set()) | needs

    def common_type(self, types: Reference) -> str:
        if len(types) == 1:
            return min(types)
        if elements := _elements(types):
            return "[" + self.common_type(elements)
        lineages = [self._lineage(each) for each in types]
        if all(lineages):
            return next(it for it in lineages[0] if all(it in other for other in lineages))
        # A class is not loaded, so its ancestors are unknown. But the code was valid, so the
        # narrowest class that it needs of these types is an ancestor of them all.
        needs = {need for wider, each in self._uses.items() if types <= wider for need in each}
        known = [lineage[0] for need in needs if (lineage := self._lineage(need))]
        unloaded = sorted(need for need in needs if not self._lineage(need))
        return unloaded[0] if unloaded else max([_OBJECT, *known], key=self._depth)

    def _depth(self, descriptor: str) -> int:
        return len(self._lineage(descriptor))

    def _lineage(self, descriptor: str) -> tuple[str, ...]:
        if descriptor[0] == "[":
            return (_OBJECT,)
        by_loader = _lineages(self._vm).get(descriptor, {})
        return by_loader.get(self._loader) or next(iter(by_loader.values()), ())


def _elements(types: Reference) -> Reference | None:
    """The element types, if all are arrays of references."""
    are_arrays = all(each.startswith(("[L", "[[")) for each in types)
    return frozenset(each[1:] for each in types) if are_arrays else None


@per_vm
def _lineages(vm: HotSpot) -> dict[str, dict[int, tuple[str, ...]]]:
    """Each class with its superclasses, by descriptor and loader. An interface counts as Object."""
    classes = {klass.address: klass for klass in loaded_classes(vm)}
    texts = internal_names(vm, classes.values())
    names = {at: descriptor_of(texts.get(at, "")) for at in classes}
    lineages: dict[str, dict[int, tuple[str, ...]]] = {}
    for address, klass in classes.items():
        chain: list[int] = []
        at = klass.super_address if klass.is_interface else address
        while at in classes and at not in chain:
            chain.append(at)
            at = classes[at].super_address
        lineage = (*(names[each] for each in chain[:-1]), _OBJECT)
        lineages.setdefault(names[address], {})[klass.raw(Klass.loader_data)] = lineage
    return lineages
