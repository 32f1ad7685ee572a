"""The VM's executable: its symbols, and its functions as text to search."""

import os
import re
import struct
from pathlib import Path

from sa.errors import BadTarget, Unsupported
from sa.target.arch import X86_64
from sa.target.base import Target
from sa.target.disassembler import disassemble
from sa.target.module import Module

_COUNT = struct.Struct("<I")
_SYMBOL = struct.Struct("<III")  # address, size, offset of the name
_MAX_SYMBOL_FILE = 64 << 20
_MAX_FUNCTION = 1 << 15
_RELATIVE = re.compile(r"rip ([+-]) (\w+)")
_WHERE_IS_THE_SDK = "Give the same Dart SDK with --jdk DIR, or its file system with --sysroot DIR."


class NotUnderstood(Unsupported):
    remedy = "sa reads the dartvm of Dart SDK 3.11 and 3.12, and others that are built alike."

    def __init__(self, module: Module, why: str) -> None:
        super().__init__(f"the Dart VM {module.path} is not understood: {why}")


class Binary:
    """`dartvm` is stripped, but `dartvm.sym` beside it names every function."""

    def __init__(self, target: Target, module: Module) -> None:
        self.target = target
        self.module = module
        if target.arch != X86_64:
            raise NotUnderstood(module, f"it is built for {target.arch.name}, not x86-64")
        if module.file is None:
            raise BadTarget(
                f"{module.path} is gone, or is not the file that ran", _WHERE_IS_THE_SDK
            )
        if self._is_aot():
            raise Unsupported(
                f"{target.name} is an AOT-compiled Dart program, which has no JIT and no counters",
                "Run it from source or from a kernel file with `dart run`.",
            )
        self.functions = self._read_symbols(Path(f"{module.file}.sym"))
        self._listings: dict[str, str] = {}

    def search(self, function: str, pattern: str) -> list[int]:
        """The numbers that a regular expression picks from the listing of a function."""
        if function not in self.functions:
            raise NotUnderstood(self.module, f"it has no function {function}")
        if function not in self._listings:
            self._listings[function] = self._listing(*self.functions[function])
        found = re.search(pattern, self._listings[function])
        if not found:
            raise NotUnderstood(self.module, f"the code of {function} has an unknown shape")
        return [int(number, 0) for number in found.groups()]

    def _listing(self, address: int, size: int) -> str:
        """Such as `mov rax, [0x7f10]; lea rsi, "name"; ret ; `, with absolute addresses."""
        code = self.target.read(address, min(size, _MAX_FUNCTION))
        lines = []
        for instruction in disassemble(self.target.arch, code, address):
            line = f"{instruction.mnemonic} {instruction.operands}".replace("qword ptr ", "")
            if relative := _RELATIVE.search(line):
                place = instruction.end + int(relative[1] + relative[2], 0)
                line = line.replace(relative[0], hex(place))
                if line.startswith("lea rsi"):  # the second argument, where names are passed
                    line = f'lea rsi, "{self.target.c_string(place)}"'
            lines.append(f"{line}; ")
        return "".join(lines)

    def _is_aot(self) -> bool:
        answer = self.module.exports.get("Dart_IsPrecompiledRuntime")
        if answer is None:
            raise NotUnderstood(self.module, "it does not export Dart's embedding API")
        return "mov al, 1;" in self._listing(answer, 16).partition("ret")[0]

    def _read_symbols(self, path: Path) -> dict[str, tuple[int, int]]:
        """The address and size of each function."""
        if not os.path.isfile(path):
            raise Unsupported(
                f"the Dart VM {self.module.path} cannot be read without {path.name} beside it",
                f"SDK 3.11 and 3.12 have that file in bin. {_WHERE_IS_THE_SDK}",
            )
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_SYMBOL_FILE)
            names_at = _COUNT.size + _COUNT.unpack_from(data)[0] * _SYMBOL.size
            rows = _SYMBOL.iter_unpack(data[_COUNT.size : names_at])
        except (OSError, struct.error) as error:
            raise Unsupported(f"cannot read {path}: {error}", _WHERE_IS_THE_SDK) from error
        names, bias = data[names_at:].decode("latin-1"), self.module.bias
        functions = {
            names[name : names.find("\0", name, name + 1024)]: (bias + address, size)
            for address, size, name in rows
        }
        # The file has no build id, but it must agree with the executable on what that exports.
        exports = self.module.exports
        shared = functions.keys() & exports.keys()
        if not shared or any(functions[name][0] != exports[name] for name in shared):
            raise Unsupported(f"{path} is from another build of the Dart VM", _WHERE_IS_THE_SDK)
        return functions
