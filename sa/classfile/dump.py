"""Writing class files to a folder or a jar."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sa.classfile.listing import LoadedClass
from sa.classfile.paths import class_paths
from sa.classfile.pool import Edit
from sa.classfile.rebuild import class_file
from sa.errors import Damaged, SaError, incomplete
from sa.oops.loaders import unchanged
from sa.output import check_output, make_folder, whole_file
from sa.progress import report_progress


class DumpedClass(NamedTuple):
    """A class whose class file was written."""

    loaded: LoadedClass
    path: str  # within the folder or the jar
    size: int


def dump_classes(classes: list[LoadedClass], output: Path, force: bool) -> list[DumpedClass]:
    """`output` is a jar if it is named so, one class file if it is named so, and else a folder."""
    paths = class_paths(classes)
    if output.suffix.lower() in (".jar", ".zip") and not output.is_dir():
        with whole_file(output, force) as file:
            sizes = write_jar(file, class_files(paths))
    elif output.suffix == ".class" and not output.is_dir():
        if len(classes) > 1:
            raise SaError(
                f"{len(classes)} classes match, and {output} can hold one",
                "Narrow the pattern, pick a --loader, or write to a folder or a jar.",
            )
        paths = {output.name: classes[0]}
        sizes = _write_folder(output.parent, paths, force)
    else:
        sizes = _write_folder(output, paths, force)
    return [DumpedClass(paths[path], path, size) for path, size in sizes.items()]


def class_files(
    paths: dict[str, LoadedClass], infer_stack_maps: bool = True, edit_literal: Edit | None = None
) -> Iterator[tuple[str, bytes]]:
    """Each path with its class file. Damage costs one class, and makes the answer incomplete."""
    for done, (path, each) in enumerate(paths.items(), 1):
        try:
            yield path, class_file(each.klass, infer_stack_maps, edit_literal)
        except Damaged as error:
            is_there = unchanged(each.klass.vm, [each.klass])
            why = error.cause if is_there else "it was unloaded or redefined meanwhile"
            incomplete(f"{each.name} is missing: {why}")
        if len(paths) > 1000:
            report_progress("Rebuilding classes", done, len(paths))


def write_jar(file: BinaryIO, entries: Iterable[tuple[str, bytes]]) -> dict[str, int]:
    """Write (path, content) pairs as a jar, and give the size of each."""
    from zipfile import ZipFile, ZipInfo

    sizes = {}
    with ZipFile(file, "w") as jar:  # stored: compressing would take as long as rebuilding
        for path, content in entries:
            jar.writestr(ZipInfo(path), content)
            sizes[path] = len(content)
    return sizes


def _write_folder(root: Path, paths: dict[str, LoadedClass], force: bool) -> dict[str, int]:
    """Every path is checked before the first file is written."""
    folders = sorted({folder for path in paths for folder in _folders_of(path)})
    for folder in folders:
        if os.path.islink(root / folder):
            raise SaError(
                f"{root / folder} is a link, and may lead out of {root}", "Use another folder."
            )
    for path in paths:
        if os.path.lexists(f"{root}/{path}"):
            check_output(root / path, force)
    for folder in ("", *folders):
        make_folder(root / folder)
    sizes = {}
    for path, content in class_files(paths):
        with whole_file(root.absolute() / path, force) as file:
            sizes[path] = file.write(content)
    return sizes


def _folders_of(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
