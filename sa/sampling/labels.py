"""Numbers for what physical frames stand for, so that a stack is a short list of them."""

from contextlib import suppress

from sa.code.names import code_place
from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.sampling.results import SampledFrame
from sa.stacks.sites import FrameSite
from sa.target.demangle import demangle
from sa.target.module import Module
from sa.target.symbols import SymbolTable

Frames = tuple[SampledFrame, ...]
NOTHING, KERNEL, CUT, BROKEN, IN_HEAP = range(5)
_FIXED: list[Frames] = [
    (),
    (SampledFrame("kernel", symbol="[kernel]"),),
    (SampledFrame("gap", symbol="[cut]"),),
    (SampledFrame("gap", symbol="[broken]"),),
    (SampledFrame("gap", symbol="[frames in the heap]"),),
]


class Labels:
    def __init__(self, vm: HotSpot) -> None:
        self.frames = list(_FIXED)  # by label
        self._vm = vm
        self._numbers = {frames: label for label, frames in enumerate(self.frames)}
        self._functions: dict[tuple[str, int], int] = {}
        self._symbols: dict[tuple[str, int], SymbolTable] = {}
        # Sorting them would keep the collecting thread from the rings for too long.
        self.of_native(vm.libjvm.base)

    def of_site(self, site: FrameSite, pc: int) -> int:
        if not site.frames:
            return self.of_stub(pc) if site.code else NOTHING
        return self._number(
            tuple([SampledFrame(f.kind, f.method, f.line, f.bci, f.tier) for f in site.frames])
        )

    def of_stub(self, pc: int) -> int:
        place = None
        with suppress(Damaged):
            place = code_place(self._vm, pc)
        name = place and ("Interpreter" if place.kind == "interpreter" else place.name)
        return self._number((SampledFrame("stub", symbol=name),))

    def of_native(self, pc: int) -> int:
        target = self._vm.target
        if not (module := target.module_at(pc)):
            mapping = target.mapping_at(pc)
            name = mapping.path.strip("[]") if mapping and mapping.path.startswith("[") else None
            return self._number((SampledFrame("native", library=name),))
        symbol = self._symbols_of(module).at(pc)
        key = module.path, symbol.address if symbol else 0
        if key not in self._functions:
            name = symbol and demangle(symbol.name.partition("@")[0])  # less glibc's version
            frame = SampledFrame("native", symbol=name, library=module.name)
            self._functions[key] = self._number((frame,))
        return self._functions[key]

    def _symbols_of(self, module: Module) -> SymbolTable:
        """They outlast the `Module`, which is made anew whenever a library comes."""
        if (key := (module.path, module.base)) not in self._symbols:
            self._symbols[key] = module.symbols
        return self._symbols[key]

    def _number(self, frames: Frames) -> int:
        if (label := self._numbers.get(frames)) is None:
            self.frames.append(frames)
            label = self._numbers[frames] = len(self.frames) - 1
        return label
