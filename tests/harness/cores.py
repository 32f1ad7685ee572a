"""Damaging a core on purpose."""

from itertools import pairwise
from types import SimpleNamespace

from elftools.elf.elffile import ELFFile


def overwrite(core, damage):
    """`damage` maps addresses in the target to the bytes to put there."""
    with open(core, "r+b") as file:
        for address, data in damage.items():
            file.seek(next(ELFFile(file).address_offsets(address)))
            file.write(data)


def leave_out(core, span):
    """Make some pages a mapping of their own, with no bytes in the file."""
    with open(core, "r+b") as file:
        elf = ELFFile(file)
        loads = [(n, it) for n, it in enumerate(elf.iter_segments()) if it["p_type"] == "PT_LOAD"]
        number, whole = [(n, it) for n, it in loads if it["p_vaddr"] <= span.start][-1]
        start, end = whole["p_vaddr"], whole["p_vaddr"] + whole["p_memsz"]
        guards = (n for n, it in loads if not (it["p_flags"] or it["p_filesz"]))
        for low, high in pairwise((start, span.start, span.stop, end)):
            if low < high:
                is_span = low == span.start
                place = {"p_vaddr": low, "p_offset": whole["p_offset"] + low - start}
                held = 0 if is_span or not whole["p_filesz"] else high - low
                header = {**whole.header, **place, "p_memsz": high - low, "p_filesz": held}
                slot = number if is_span else next(guards)  # which makes room for a new segment
                file.seek(elf["e_phoff"] + slot * elf["e_phentsize"])
                file.write(elf.structs.Elf_Phdr.build(SimpleNamespace(**header)))
