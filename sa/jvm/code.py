"""Compiled code."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.code.compiled import CompiledMethod
    from sa.code.names import CodePlace
    from sa.code.occupancy import HeapOccupancy


class CodeQueries(Basics):
    def nmethods(self, pattern: str | None = None, *, inlined: bool = True) -> list[CompiledMethod]:
        """The compiled code of the matching methods, by compile id. It never pauses the VM.

        `inlined=False` leaves out the inline trees, which are half of the work.

        for code in vm.nmethods("java.util.HashMap.*"):
            print(code.id, code.tier, code, [str(callee.method) for callee in code.inlined])
        """
        from sa.code.compiled import compiled_methods

        return compiled_methods(self, pattern, inlined=inlined)

    def code_heaps(self) -> list[HeapOccupancy]:
        """How full each part of the code cache is.

        for heap in vm.code_heaps():
            print(heap.name, f"{heap.used / heap.reserved:.0%}", heap.full_count)
        """
        from sa.code.occupancy import heap_occupancy

        return heap_occupancy(self)

    def code_at(self, address: int) -> CodePlace | None:
        """The nmethod, interpreter codelet, stub or other blob that holds an address.

        print(vm.code_at(vm.nmethods("String.hashCode")[0].code_begin + 16))
        """
        from sa.code.names import code_place

        return code_place(self, address)
