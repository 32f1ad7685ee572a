"""What keeps classes and their loaders alive, and what they keep alive in turn."""

from contextlib import suppress

import numpy as np

from sa.errors import Damaged
from sa.graph.roots import RootKind, Roots
from sa.heap.pointers import Pointers
from sa.heap.root_copy import RootCopy, as_words
from sa.heap.shapes import Shapes
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject

_LASTING_LOADERS = ("jdk/internal/loader/ClassLoaders$", "sun/misc/Launcher$")


class ClassTies:
    """The references between classes, their loaders and the VM.

    A class lasts if it can never be unloaded. Then it is a root, and needs nobody to hold it.

    `links` has the references that the VM holds on behalf of any other class or loader.
    """

    def __init__(self, frozen: HotSpot, shapes: Shapes, pointers: Pointers, copy: RootCopy) -> None:
        self._vm = frozen
        self.mirrors = np.zeros(shapes.room, np.int64)  # by kind, the address of its Class
        self.mirrors[list(copy.mirrors)] = pointers.outside(as_words(copy.mirrors.values()))
        self.mortal_mirrors = self.mirrors.copy()  # 0 for those that last
        self.loaders: dict[int, int] = {}  # by kind; 0 for the boot loader
        self.links: dict[int, list[int]] = {}
        stored = as_words(handle for each in copy.loaders for handle in each.handles)
        all_handles = iter(pointers.outside(stored).tolist())
        unloads = frozen.flags.get("ClassUnloading", True)
        roots: list[Roots] = []
        for each in copy.loaders:
            self.loaders.update(dict.fromkeys(each.kinds, each.loader))
            mirrors = self.mirrors[each.kinds].tolist()
            others = sorted({next(all_handles) for _ in each.handles}.difference(mirrors))
            if unloads and (each.is_for_one_class or not self._lasts(each.loader)):
                holder = mirrors[-1] if each.is_for_one_class else each.loader
                self.links.setdefault(holder, []).extend([*others, *mirrors])
                for mirror in mirrors:
                    self.links.setdefault(mirror, []).append(holder)
            else:
                self.mortal_mirrors[each.kinds] = 0
                roots += Roots.of(RootKind.CLASS, mirrors), Roots.of(RootKind.LOADER, others)
        self.roots = Roots.joined(roots)

    def _lasts(self, loader: int) -> bool:
        with suppress(Damaged):
            klass = loader and JavaObject(self._vm, loader).klass
            return not klass or klass.internal_name.startswith(_LASTING_LOADERS)
        return False
