"""Looking around: addresses, types and live samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from collections.abc import Iterable

    from sa.explore.bytecodes import BytecodeListing
    from sa.explore.memory import Area, Blob, Word
    from sa.explore.places import Place
    from sa.oops.objects import JavaObject
    from sa.target.disassembler import MachineInstruction
    from sa.top.sampler import Sampler
    from sa.types.browse import TypeListing


class ExploreQueries(Basics):
    def sampler(self, *, rate: int = 100) -> Sampler:
        """Start measuring time and rates in a live VM, as `sa top` does. It never pauses the VM.

        `rate` is as for `record`; with 0 it takes no samples of stacks.

        with vm.sampler() as sampler:
            sampler.wait(0.5)
            sample = sampler.sample()
        print(sample.sampled.methods[:5], sample.methods[:5], sample.collections)
        """
        from sa.top.sampler import Sampler

        return Sampler(self, rate)

    def address(self, typed: int | str) -> int:
        """The number for an address as people paste it. The methods below all accept that too.

        vm.address("[libjvm.so+0x5a1b2c]"), vm.address("JVM_GC"), vm.address("<0x00000000ff6b4f18>")
        """
        from sa.types.addresses import parse_address

        return parse_address(self, typed)

    def whatis(self, address: int | str) -> Place:
        """What is at an address. Only one in the Java heap pauses the VM, and briefly.

        place = vm.whatis(vm.nmethods("String.hashCode")[0].code_begin + 64)
        print(place.kind, place, place.scopes)
        """
        return self.whatis_each([address])[0]

    def whatis_each(self, addresses: Iterable[int | str]) -> list[Place]:
        """Like `whatis`, and much faster than a call for each.

        places = vm.whatis_each(method.address for method in vm.methods("String.*"))
        """
        from sa.explore.places import places_of

        return places_of(self, map(self.address, addresses))

    def words(self, address: int | str, count: int = 16) -> list[Word]:
        """Memory as 64-bit words, with what each points to. `vm.target.read` gives plain bytes.

        print(vm.words("Universe::_collectedHeap", 1)[0].target)
        """
        from sa.explore.memory import read_words

        return read_words(self, self.address(address), count)

    def instructions(self, address: int | str, count: int = 16) -> list[MachineInstruction]:
        """The machine code at any address.

        print(*vm.instructions("JVM_GC", 4), sep="; ")
        """
        from sa.explore.memory import read_instructions

        return read_instructions(self, self.address(address), count)

    def find_word(self, value: int | str) -> list[Place]:
        """Where writable memory holds a 64-bit value: the heap, stacks, code, metadata and so on.

        users = vm.find_word(vm.methods("String.hashCode")[0].address)
        """
        from sa.explore.memory import find_word

        return find_word(self, self.address(value))

    def memory_map(self) -> list[Area]:
        """Every mapping, and what the VM uses it for where that is known.

        stacks = [area for area in vm.memory_map() if (area.use or "").startswith("stack")]
        """
        from sa.explore.memory import memory_map

        return memory_map(self)

    def code_blobs(self) -> list[Blob]:
        """All that the code cache holds, stubs and adapters too. It pauses the VM.

        stubs = [blob for blob in vm.code_blobs() if blob.name != "nmethod"]
        """
        from sa.explore.memory import code_blobs

        return code_blobs(self)

    def objects_between(self, start: int | str, end: int | str) -> list[JavaObject]:
        """The objects that start in a range. In a live VM, use them inside one `paused()` block.

        mirror = vm.classes("java.lang.String")[0].klass.mirror_address
        neighbours = vm.objects_between(mirror, mirror + 4096)
        """
        from sa.explore.objects import objects_between

        return objects_between(self, self.address(start), self.address(end))

    def pending_finalizers(self) -> dict[str, int]:
        """How many objects of each class wait in the finalizer queue. It pauses the VM.

        waiting = sum(vm.pending_finalizers().values())
        """
        from sa.explore.finalizers import pending_finalizers

        return pending_finalizers(self)

    def bytecodes(self, pattern: str | None = None) -> list[BytecodeListing]:
        """The bytecodes of the matching methods, as their class files have them.

        for each in vm.bytecodes("HashMap.hash")[0].bytecodes:
            print(each.bci, each.name, each.operands)
        """
        from sa.explore.bytecodes import bytecode_listings

        return bytecode_listings(self, pattern)

    def find_types(self, name: str | None = None, at: int | str | None = None) -> TypeListing:
        """One C++ type with its values at an address, or all whose names have `name` in them.

        method = vm.find_types("Method", at=vm.methods("String.hashCode")[0].address).types[0]
        print({member.field.name: member.value for member in method.members})
        """
        from sa.types.browse import browse_types

        return browse_types(self, name, None if at is None else self.address(at))
