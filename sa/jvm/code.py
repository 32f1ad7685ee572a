"""Compiled code."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sa.code.compiled import CompiledMethod
    from sa.code.names import CodePlace
    from sa.code.occupancy import HeapOccupancy
    from sa.disassembly.results import Disassembly
    from sa.runtime.jvmci_counters import BenchmarkCounters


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

    def disassemble(
        self,
        pattern: str | None = None,
        *,
        compile_id: int | None = None,
        replaced: bool = False,
        seconds: float = 0,
    ) -> Iterator[Disassembly]:
        """Annotated machine code, one nmethod at a time. It never pauses the VM.

        Code that is no longer entered comes only with `replaced`, or if a method has no other.
        With `seconds`, a live VM is first sampled for that long, and each line gets its `hits`. If
        nothing else chooses the code, the hottest is listed.

        for listing in vm.disassemble("String.hashCode"):
            for line in listing.lines:
                print(hex(line.address), line.text, line.site.counters if line.site else "")
        """
        from sa.disassembly.listing import disassemble

        return disassemble(self, pattern, compile_id, replaced, seconds)

    def benchmark_counters(self) -> BenchmarkCounters:
        """JVMCI's benchmark counters with Graal's names, in total and for each thread.

        for counter in vm.benchmark_counters().counters:
            print(counter.group, counter.name, counter.value)
        """
        from sa.runtime.jvmci_counters import benchmark_counters

        return benchmark_counters(self)
