"""A folder with all that a replay needs on another machine."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sa.ci.bodies import Body, class_names_in
from sa.ci.launch_flags import compilation_flags
from sa.ci.linker import Linker
from sa.ci.overpasses import pool_varies_between_runs
from sa.ci.writer import ReplayFile
from sa.classfile.dump import class_files, write_jar
from sa.classfile.listing import LoadedClass, find_classes
from sa.classfile.paths import class_path, class_paths
from sa.errors import incomplete
from sa.gc.moving import undisturbed
from sa.oops.constant_pool import CLASS_TAGS, Tag
from sa.oops.klass import InstanceKlass
from sa.oops.objects import JavaObject
from sa.output import check_output, make_folder, whole_file

REPLAY_FILE, LINK_FILE, JAR_FILE = "replay.log", "link.txt", "classes.jar"
FLAGS_FILE, SCRIPT_FILE = "flags.txt", "run.sh"
_REPLAY_FLAGS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:+ReplayCompiles",
    # The verifier would ask for classes that the compilation does not need.
    "-XX:-BytecodeVerificationRemote",
)
_SCRIPT = f"""#!/bin/sh
# Replays one compilation with the java in JAVA_HOME, or else on the PATH. Arguments go to the JVM,
# such as -XX:+PrintInlining. It can run the static initializers of the classes in {JAR_FILE}.
set -ef
cd "$(dirname "$0")"
[ ! -s {LINK_FILE} ] || echo "Linking method handles: the JVM may say 'expected hidden class'." >&2
cat {LINK_FILE} {REPLAY_FILE} | "${{JAVA_HOME:+$JAVA_HOME/bin/}}java" $(cat {FLAGS_FILE}) \\
    -XX:+PrintCompilation "$@" -XX:ReplayDataFile=/dev/stdin -cp {JAR_FILE}
"""


class Bundle(NamedTuple):
    folder: Path
    classes: list[str]  # the paths in the jar
    flags: list[str]


def write_bundle(file: ReplayFile, folder: Path, force: bool) -> Bundle:
    vm = file.data.method.vm
    if folder.is_dir():
        for name in (REPLAY_FILE, LINK_FILE, JAR_FILE, FLAGS_FILE, SCRIPT_FILE):
            check_output(folder / name, force)
    linker = Linker(vm)
    paths, links, needs_initializers = undisturbed(
        vm,
        lambda: (
            _jar_content(file, linker),
            file.linking_lines(),
            _needs_initializers(file, linker),
        ),
    )
    flags = [*_REPLAY_FLAGS, *compilation_flags(vm)]
    if needs_initializers:
        flags.append("-XX:ReplaySuppressInitializers=0")
    if links or any(map(pool_varies_between_runs, file.classes)):
        flags.append("-XX:+ReplayIgnoreInitErrors")
    make_folder(folder)
    # Nested, so that no file takes its name before all of them are written.
    with (
        whole_file(folder / SCRIPT_FILE, force) as script,
        whole_file(folder / FLAGS_FILE, force) as flags_file,
        whole_file(folder / REPLAY_FILE, force) as replay,
        whole_file(folder / LINK_FILE, force) as link_file,
        whole_file(folder / JAR_FILE, force) as jar,
    ):
        # The file lists each pool's length, and the replay does not verify.
        classes = list(write_jar(jar, class_files(paths, infer_stack_maps=False)))
        replay.write(file.text.encode())
        link_file.write("".join(f"{line}\n" for line in links).encode())
        flags_file.write("".join(f"{flag}\n" for flag in flags).encode())
        script.write(_SCRIPT.encode())
    (folder / SCRIPT_FILE).chmod(0o700)
    return Bundle(folder, classes, flags)


def _needs_initializers(file: ReplayFile, linker: Linker) -> bool:
    """Otherwise the file's statics are better: away from production, an initializer may differ."""
    methods = {file.data.method, *(each.method for each in file.data.inlinees)}
    return any(Body(linker, method).needs_initializers for method in methods)


def _jar_content(file: ReplayFile, linker: Linker) -> dict[str, LoadedClass]:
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
            paths.setdefault(class_path(klass.internal_name), described[klass])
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
