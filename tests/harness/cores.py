"""Damaging a core on purpose."""

from elftools.elf.elffile import ELFFile


def overwrite(core, damage):
    """`damage` maps addresses in the target to the bytes to put there."""
    with open(core, "r+b") as file:
        for address, data in damage.items():
            file.seek(next(ELFFile(file).address_offsets(address)))
            file.write(data)
