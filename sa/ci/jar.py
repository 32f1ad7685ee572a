"""The classes of a bundle."""

from collections.abc import Iterable, Iterator

from sa.ci.bodies import class_names_in
from sa.ci.linker import Linker
from sa.ci.writer import ReplayFile
from sa.classfile.dump import class_files
from sa.classfile.listing import LoadedClass, find_classes
from sa.classfile.paths import class_path, class_paths
from sa.errors import incomplete
from sa.oops.constant_pool import CLASS_TAGS, Tag
from sa.oops.klass import InstanceKlass
from sa.oops.objects import JavaObject
from sa.secrets.policy import Policy


def jar_entries(paths: dict[str, LoadedClass], policy: Policy) -> Iterator[tuple[str, bytes]]:
    """A class that was generated at run time may have a setting's value as a literal."""
    # The file lists each pool's length, and the replay does not verify.
    return class_files(paths, infer_stack_maps=False, edit_literal=policy.name)


def jar_content(file: ReplayFile, linker: Linker) -> dict[str, LoadedClass]:
    """The application's classes that the file names, and the loaded ones that those name."""
    data = file.data
    vm = data.method.vm
    described = {each.klass: each for each in find_classes(vm)}
    named = [
        klass
        for each in file.classes
        if (
            klass := linker.classes.get(each.address)
            or linker.find_class(each.internal_name, data.method.holder)
        )
    ]
    needed = dict.fromkeys(klass for klass in named if _is_application(described.get(klass)))
    pending = list(needed)
    for klass in pending:
        for other in _referenced(klass, linker):
            if other not in needed and _is_application(described.get(other)):
                needed[other] = None
                pending.append(other)

    # The first of each name is nearest to the compiled method, and is the one that the JVM loads.
    paths: dict[str, LoadedClass] = {}
    for klass in needed:
        if not described[klass].is_hidden:
            paths.setdefault(_entry_name(klass.internal_name), described[klass])
    others = {described[k] for k in needed if not described[k].is_hidden} - set(paths.values())
    for path, each in class_paths(others).items():
        paths[f"other.loaders/{path}"] = each
        if each.klass in named:
            incomplete(
                f"the compilation uses {each.name} from two loaders, and a replay has one; "
                f"the second is in the jar as other.loaders/{path}"
            )
    return paths


def _referenced(klass: InstanceKlass, linker: Linker) -> Iterable[InstanceKlass]:
    pool = klass.constants
    yield from linker.supertypes(klass)
    for index, tag in enumerate(pool.tags):
        if tag in CLASS_TAGS and (found := linker.find_class(pool.class_name(index), klass)):
            yield found
        elif tag == Tag.UTF8:
            # Linking a method handle or a lambda loads the classes in its descriptor.
            text = pool.text(index)
            names = class_names_in(text) if text.startswith("(") else ()
            yield from filter(None, (linker.find_class(name, klass) for name in names))


def _is_application(each: LoadedClass | None) -> bool:
    """Whether a JDK would lack it. The application's loader defines some of the JDK, like javac."""
    if each is None:
        return False
    mirror = JavaObject(each.klass.vm, each.klass.mirror_address)
    if not mirror.has("module"):
        return not (each.loader and each.loader.is_jdk)
    name = (module := mirror.ref("module")) and module.ref("name")
    return (
        not name or not name.text.startswith(("java.", "jdk.")) or name.text.startswith("jdk.proxy")
    )


def _entry_name(internal_name: str) -> str:
    """Where a class loader looks, also for `100% sure`, unless unpacking there would be unsafe."""
    is_safe = internal_name.isprintable() and "." not in internal_name and internal_name[0] != "/"
    return f"{internal_name}.class" if is_safe else class_path(internal_name)
