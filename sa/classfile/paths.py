"""Where a class file goes in a folder or a jar. A class name is untrusted text."""

import re
from collections.abc import Iterable

from sa.classfile.listing import LoadedClass
from sa.classfile.loaders import KINDS

# The dot is among them, so no part can be "..", and no class can take a path with a dot in it.
_UNSAFE = re.compile("[\0-\x1f%.:\\\\\x7f-\x9f\ud800-\udfff]")
_MAX_PART, _MAX_PATH = 240, 2048  # bytes


def class_path(internal_name: str) -> str:
    """A relative path that stays inside its folder, and differs for different names.

    For any name that a Java compiler makes, it is the path where a class loader looks.
    """
    parts = [_UNSAFE.sub(_escape, part) or "%" for part in internal_name.split("/")]
    sizes = [len(part.encode()) for part in parts]
    if max(sizes) > _MAX_PART or sum(sizes) + len(sizes) > _MAX_PATH:
        from hashlib import sha256

        parts = ["long.names", f"{parts[-1][:40]}.{sha256('/'.join(parts).encode()).hexdigest()}"]
    return "/".join(parts) + ".class"


def class_paths(classes: Iterable[LoadedClass]) -> dict[str, LoadedClass]:
    """A path of its own for each class.

    Of several with one name, the application's takes the usual path. Each other goes below a
    folder for its loader, such as "loader.0x7f3c5c0d12a0/", which can serve as a class path.
    """
    paths: dict[str, LoadedClass] = {}
    for each in sorted(classes, key=_precedence):
        usual = path = class_path(each.klass.internal_name)
        if path in paths and each.loader:
            path = f"loader.{each.loader.id:#x}/{usual}"
        if path in paths:  # anonymous classes share their names even within one loader
            path = f"class.{each.address:#x}/{usual}"
        paths[path] = each
    return dict(sorted(paths.items()))


def _precedence(each: LoadedClass) -> tuple[bool, int, int]:
    return each.is_hidden, KINDS.index(each.loader.kind if each.loader else "other"), each.address


def _escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode("utf-8", "surrogatepass"))
