"""A folder with all that a replay needs on another machine."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from sa.ci.abandoned import has_lost_its_tree, with_inferred_tree
from sa.ci.bodies import Body
from sa.ci.jar import jar_content, jar_entries
from sa.ci.launch_flags import launch_flags, shapes_through_a_file
from sa.ci.linker import Linker
from sa.ci.overpasses import ARCHIVE_FIRST, pool_varies_between_runs
from sa.ci.replay_data import ProfileEntry, ReplayData
from sa.ci.script import (
    FLAGS_FILE,
    JAR_FILE,
    LEFT_OUT_FILE,
    LINK_FILE,
    REPLAY_FILE,
    SCRIPT_FILE,
    SEALED_LINK_FILE,
    SEALED_REPLAY_FILE,
    run_script,
)
from sa.ci.writer import ReplayFile
from sa.classfile.dump import write_jar
from sa.errors import Damaged, notice
from sa.gc.moving import undisturbed
from sa.oops.utf8 import encode_modified_utf8
from sa.output import check_output, make_folder, whole_file
from sa.schema import json_form
from sa.secrets.policy import SecretKind

_REPLAY_FLAGS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:+ReplayCompiles",
    "-XX:ReplaySuppressInitializers=2",  # only those of the boot loader's classes run
    # The verifier would ask for classes that the compilation does not need.
    "-XX:-BytecodeVerificationRemote",
)
_MAX_NAMED = 3


@json_form(left_out=None)
class Bundle(NamedTuple):
    """A folder that replays one compilation."""

    folder: Path
    classes: list[str]  # the paths in the jar
    flags: list[str]
    flags_left_out: list[str]  # the target's other options
    needs_initializers: list[str]  # what the code uses, and only the application's code can make
    masked_statics: list[str]  # the strings that the code reads, and that the file has masked
    left_out: tuple[SecretKind, ...]


class _Inputs(NamedTuple):
    texts: dict[str, str]  # by the name of the file
    needs_initializers: list[str]
    masked_statics: list[str]


def write_bundle(file: ReplayFile, folder: Path, force: bool) -> Bundle:
    vm, policy = file.data.method.vm, file.policy
    if folder.is_dir():
        for name in (REPLAY_FILE, LINK_FILE, JAR_FILE, FLAGS_FILE, SCRIPT_FILE):
            check_output(folder / name, force)
    linker = Linker(vm)
    if has_lost_its_tree(data := file.data):
        notice("the result may differ: C2 held no inline tree, so the bundle's is inferred")
        with suppress(Damaged):  # a snapshot may be without what that takes
            file = undisturbed(vm, lambda: ReplayFile(with_inferred_tree(data, linker), policy))
    paths, (texts, needs, masked) = undisturbed(
        vm, lambda: (jar_content(file, linker), _inputs(file, linker))
    )
    launched = launch_flags(vm)
    flags = list(dict.fromkeys([*_REPLAY_FLAGS, *launched.kept]))
    has_varying_pool = True
    with suppress(Damaged):  # a snapshot may lack the pools of classes that the file only names
        has_varying_pool = any(map(pool_varies_between_runs, file.classes))
    if has_varying_pool:
        flags.append(ARCHIVE_FIRST)
    if texts[LINK_FILE] or has_varying_pool:
        flags.append("-XX:+ReplayIgnoreInitErrors")
    left_out = [policy.option(each) for each in launched.left_out]
    contents = {name: encode_modified_utf8(text) for name, text in texts.items()} | {
        FLAGS_FILE: _lines(flags).encode(),
        LEFT_OUT_FILE: _lines(left_out).encode(errors="backslashreplace"),
        SCRIPT_FILE: run_script(vm, SEALED_REPLAY_FILE in texts, bool(needs)).encode(),
    }
    make_folder(folder)
    # All are open together, so that no file takes its name before all of them are written.
    with ExitStack() as files:
        for name, content in contents.items():
            files.enter_context(whole_file(folder / name, force)).write(content)
        jar = files.enter_context(whole_file(folder / JAR_FILE, force))
        classes = list(write_jar(jar, jar_entries(paths, policy)))
    for name in {SEALED_LINK_FILE, SEALED_REPLAY_FILE} - contents.keys() if force else ():
        (folder / name).unlink(missing_ok=True)  # of the bundle that this one replaces
    (folder / SCRIPT_FILE).chmod(0o700)
    return Bundle(folder, classes, flags, left_out, needs, masked, policy.left_out)


def replay_input(folder: Path, initializers: bool) -> tuple[bytes, bytes]:
    """The lines that link call sites, and the replay file that follows them."""
    is_sealed = not initializers and (folder / SEALED_REPLAY_FILE).exists()
    links, lines = (SEALED_LINK_FILE, SEALED_REPLAY_FILE) if is_sealed else (LINK_FILE, REPLAY_FILE)
    return (folder / links).read_bytes(), (folder / lines).read_bytes()


def warn_of_differences(bundle: Bundle, initializers: bool) -> None:
    """Say what is known to make the replay differ from the original."""
    if bundle.needs_initializers and not initializers:
        notice(
            "the result may differ without the application's static initializers, since the code "
            f"uses {_some(bundle.needs_initializers)}; --run-initializers runs them"
        )
    if bundle.masked_statics and not initializers:
        notice(
            f"the result may differ, since the code reads {_some(bundle.masked_statics)}, whose "
            "text is masked; --secrets keeps it"
        )
    for option in filter(shapes_through_a_file, bundle.flags_left_out):
        notice(f"the result may differ without {option}; give run.sh that option and its file")


def _inputs(file: ReplayFile, linker: Linker) -> _Inputs:
    bodies, are_all_read = _compiled_bodies(file.data, linker)
    read = {it: file.statics[it] for body in bodies for it in body.statics & file.statics.keys()}
    lost = {static for static, value in read.items() if value.loss == "lost"}
    needs = sorted(map(str, lost.union(*(body.deep_statics for body in bodies))))
    if not needs and not are_all_read:
        needs.append("statics that cannot be read here")
    if runs_application := file.runs_application():
        needs.append("the application's bootstrap methods")
    texts = {LINK_FILE: _lines(file.linking_lines()), REPLAY_FILE: file.text}
    if runs_application or any(value.corrected for value in read.values()):
        sealed = ReplayFile(file.data, file.policy, is_sealed=True)
        texts |= {SEALED_LINK_FILE: _lines(sealed.linking_lines()), SEALED_REPLAY_FILE: sealed.text}
    masked = sorted(str(static) for static, value in read.items() if value.loss == "masked")
    return _Inputs(texts, needs, masked)


def _compiled_bodies(data: ReplayData, linker: Linker) -> tuple[list[Body], bool]:
    """The bodies of the compiled methods that can be read, and whether that is all of them."""
    methods = {data.method, *(each.method for each in data.inlinees)}
    if not data.inlinees:  # C1 keeps no tree, but it looks at the profiles of what it inlines
        methods.update(each.method for each in data.entries if isinstance(each, ProfileEntry))
    bodies = []
    for method in methods:
        with suppress(Damaged):
            bodies.append(Body(linker, method))
    return bodies, len(bodies) == len(methods)


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _some(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
