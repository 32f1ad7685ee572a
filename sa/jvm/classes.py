"""Loaded classes and their class files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.classfile.dump import DumpedClass
    from sa.classfile.listing import LoadedClass


class ClassQueries(Basics):
    def classes(self, pattern: str | None = None, loader: str | None = None) -> list[LoadedClass]:
        """The loaded classes that match, by name, with their loaders.

        `loader` is "boot", "platform", "application" or "other", or a loader's name, class or id.

        for each in vm.classes("java.util.*Map"):
            print(each.name, each.loader, len(each.class_file()))
        """
        from sa.classfile.listing import find_classes

        return find_classes(self, pattern, loader)

    def dump_classes(
        self,
        output: str | os.PathLike[str],
        pattern: str | None = None,
        *,
        loader: str | None = None,
        hidden: bool = False,
        force: bool = False,
    ) -> list[DumpedClass]:
        """Rebuild class files into a folder, or into a file whose name ends in .jar or .class.

        Hidden classes, such as lambdas, are written if `hidden` is set or nothing else matches.

        vm.dump_classes("application.jar", loader="application")
        """
        from sa.classfile.dump import dump_classes

        found = self.classes(pattern, loader)
        named = [each for each in found if hidden or not each.is_hidden]
        return dump_classes(named or found, Path(output).expanduser(), force)
