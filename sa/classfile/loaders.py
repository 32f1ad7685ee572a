"""Which loader a class belongs to."""

from typing import Literal, NamedTuple, get_args

from sa.errors import Damaged
from sa.gc.moving import undisturbed
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ClassLoaderData, Klass, instance_klass_at
from sa.oops.loaders import boot_loader_data
from sa.oops.objects import JavaObject, name_in, read_value

LoaderKind = Literal["application", "other", "platform", "boot"]
KINDS = get_args(LoaderKind)
_BUILT_IN: dict[str, LoaderKind] = {
    "jdk.internal.loader.ClassLoaders$AppClassLoader": "application",
    "jdk.internal.loader.ClassLoaders$PlatformClassLoader": "platform",
    "sun.misc.Launcher$AppClassLoader": "application",
    "sun.misc.Launcher$ExtClassLoader": "platform",
}


class Loader(NamedTuple):
    """A class loader."""

    kind: LoaderKind
    id: int  # the address of its ClassLoaderData, which no collection moves
    class_name: str | None  # None for the boot loader, which is no Java object
    name: str | None  # as `ClassLoader.getName()` gives it

    def __str__(self) -> str:
        if self.kind != "other":
            return self.kind
        name = f" '{self.name}'" if self.name else ""
        return f"{self.class_name}{name} {self.id:#x}"

    @property
    def is_jdk(self) -> bool:
        """Whether it is the boot or the platform loader."""
        return self.kind in ("boot", "platform")


class Loaders:
    """Describes loaders, each once. Make a new one for each query, since loaders come and go."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        boot = boot_loader_data(vm)
        self._boot = Loader("boot", boot, None, None)
        self._known = {boot: self._boot}

    def of(self, klass: Klass) -> Loader:
        """The defining loader. A hidden class has that of the class that made it."""
        data = klass.raw(Klass.loader_data)
        if data not in self._known:
            self._known[data] = undisturbed(self._vm, lambda: self._describe(data))
        return self._known[data]

    def _describe(self, data: int) -> Loader:
        vm = self._vm
        address = ClassLoaderData(vm, data).loader_address
        if not address:
            return self._boot
        klass = JavaObject(vm, address).klass
        if not klass.extends("java/lang/ClassLoader"):
            raise Damaged(f"the object at {address:#x} is not a class loader")
        # ClassLoader's own fields, since a subclass may have a `name` too.
        fields = instance_klass_at(vm, vm.well_known_class("ClassLoader")).instance_fields
        if "loader_data" not in fields:
            raise Damaged("ClassLoader has no field loader_data")
        name = "name" in fields and read_value(vm, address + fields["name"].offset, "L")
        return Loader(
            _BUILT_IN.get(klass.name, "other"),
            vm.target.word(address + fields["loader_data"].offset) or data,
            klass.name,
            name_in(name) if isinstance(name, JavaObject) else None,
        )
