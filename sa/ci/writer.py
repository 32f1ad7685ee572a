"""The replay file, in the dialect of the VM that it is for."""

from collections.abc import Iterator
from contextlib import suppress

from sa.ci.bodies import Static
from sa.ci.call_sites import References
from sa.ci.names import (
    ReplayLocation,
    dynamic_calls,
    has_foreign_bootstrap,
    hidden_class_locations,
    quoted,
    site_locations,
    word,
)
from sa.ci.overpasses import ARCHIVE_FIRST, FreshStart, pool_varies_between_runs
from sa.ci.replay_data import CiMethodEntry, ClassEntry, Inlinee, ProfileEntry, ReplayData
from sa.ci.statics import StaticValue, has_plain_type, static_value
from sa.errors import Unreadable, incomplete
from sa.hotspot.layouts.ci import replay_dialect
from sa.hotspot.layouts.value_classes import has_value_classes, refuse_value_classes
from sa.hotspot.tiers import C2_TIER
from sa.oops.access import ACC_FINAL
from sa.oops.bytecodes import Instruction
from sa.oops.fields import JavaField
from sa.oops.klass import InstanceKlass, Klass, klass_at
from sa.oops.method import Method
from sa.oops.method_data import TYPE_FLAGS
from sa.secrets.policy import Policy

_JVMTI_FLAGS = (
    "can_access_local_variables",
    "can_hotswap_or_post_breakpoint",
    "can_post_on_exceptions",
)
_SIGNATURE_POLYMORPHIC = ("java/lang/invoke/MethodHandle", "java/lang/invoke/VarHandle")


class ReplayFile:
    """What a newer VM could not find by name becomes a comment, for it would reject the file.

    A sealed file is for a replay that runs none of the application's code. It names no call site
    that the application's own bootstrap methods link, and has no static that the parser misreads.
    """

    def __init__(self, data: ReplayData, policy: Policy, is_sealed: bool = False) -> None:
        if has_value_classes(data.method.vm):
            raise refuse_value_classes("version 3 of the replay file")
        self.data = data
        self.policy = policy
        self.statics: dict[Static, StaticValue] = {}
        self._is_sealed = is_sealed
        self._vm = data.method.vm
        self._dialect = replay_dialect(self._vm)
        self._locations: dict[int, ReplayLocation] = {}
        self._sites: list[ReplayLocation] = []
        self._nameless: set[int] = set()
        named = _classes_in(data)
        if self._dialect.version:
            self._locate([klass for klass in named if klass.is_hidden])
        hosts = [location.host for location in self._locations.values()]
        self.classes = list(dict.fromkeys([*named, *hosts]))
        self._fresh_tags: dict[InstanceKlass, bytes] = {}
        is_the_vms_own = policy.keeps_secrets and not data.is_reconstruction
        if self._dialect.version and not is_the_vms_own:
            with suppress(Unreadable):  # an old snapshot may lack the supertypes' constants
                self._fresh_tags = _fresh_tags(data)
        self.text = "".join(f"{line}\n" for line in self._lines())

    def linking_lines(self) -> list[str]:
        """Lines that make a replay link the method handle calls in the compiled code.

        The compiler traps at a call that is not linked, and a replay runs none of them. A JVM
        links the call that such a line names, but then reports the line as an error.
        """
        sites = [
            f" @bci {self._method(method)} {call.bci} "
            for method, call in self._linked_calls()
            if not (self._is_sealed and has_foreign_bootstrap(method, call))
        ]
        return [f"instanceKlass{site}<adapter> ;" for site in sites if site not in self.text]

    def runs_application(self) -> bool:
        """Whether a JVM that reads it calls a bootstrap method of the application."""
        return any(
            each.runs_application for each in (*self._locations.values(), *self._sites)
        ) or any(has_foreign_bootstrap(*each) for each in self._linked_calls())

    def _linked_calls(self) -> Iterator[tuple[Method, Instruction]]:
        methods = dict.fromkeys(each.method for each in self.data.inlinees if not each.is_withheld)
        for method in methods if self._dialect.version else ():
            if method.holder.address not in self._nameless:
                for call in dynamic_calls(method):
                    if References(method.constants).site(call):
                        yield method, call

    def _locate(self, hidden: list[Klass]) -> None:
        # The compiled code's own call sites come first: naming one also makes the replay link it.
        own = [each for each in self.data.inlinees if self.data.is_reconstruction]
        for method in dict.fromkeys(
            each.method for each in own if not each.method.holder.is_hidden
        ):
            for locations in site_locations(method):
                usable = [
                    each
                    for each in locations
                    if klass_at(self._vm, each.klass).is_hidden
                    and not (self._is_sealed and each.runs_application)
                ]
                self._sites += usable[:1]
                self._locations = {each.klass: each for each in usable[::-1]} | self._locations
        elsewhere = {klass.address for klass in hidden} - self._locations.keys()
        # The VM searches every class, but a lambda is made in the class that it is named after.
        is_local = self.data.is_reconstruction and self.data.method.holder.address not in elsewhere
        hosts = (
            {each.internal_name.partition("$$Lambda")[0] for each in hidden} if is_local else None
        )
        self._locations |= hidden_class_locations(self._vm, elsewhere, hosts, self._is_sealed)
        if self.data.is_reconstruction:
            needed = {each.method.holder.address for each in own if not each.is_withheld}
            self._locations = {
                at: each
                for at, each in self._locations.items()
                if at in needed or not each.may_lead_elsewhere
            }
        self._nameless = {klass.address for klass in hidden} - self._locations.keys()

    def _lines(self) -> Iterator[str]:
        vm, data = self._vm, self.data
        yield from (f"# {quoted(comment)}" for comment in data.comments)
        if self._fresh_tags:
            yield f"# Its constant pools are in the order of a JVM that has {ARCHIVE_FIRST}."
        if self._dialect.version:
            yield f"version {self._dialect.version}"
        for flag in _JVMTI_FLAGS:
            if vm.types.find(f"JvmtiExport::_{flag}"):
                yield f"JvmtiExport {flag} {vm.static(f'JvmtiExport::_{flag}')}"
        if self._dialect.root_class_first:
            yield self._load_line(data.method.holder)
        yield from map(self._load_line, self._fresh_tags)
        for site in self._sites:
            yield f"instanceKlass {site.text} # {word(klass_at(vm, site.klass).internal_name)}"
        for entry in data.entries:
            if isinstance(entry, ClassEntry):
                yield from self._class_lines(entry)
            elif isinstance(entry, ProfileEntry):
                yield self._unless_nameless(entry.method.holder, self._profile_line(entry))
            elif not (self._dialect.version and _is_signature_polymorphic(entry.method)):
                yield self._unless_nameless(entry.method.holder, self._method_line(entry))
        if data.method.holder.address in self._nameless and not self._is_sealed:
            incomplete(
                f"no JVM can replay this file: no call site leads to {data.method.class_name}, "
                "which is a hidden class"
            )
        yield self._compile_line()

    def _class(self, klass: Klass) -> str:
        location = self._locations.get(klass.address)
        return location.text if location else word(klass.internal_name)

    def _method(self, method: Method) -> str:
        return f"{self._class(method.holder)} {word(method.name)} {word(method.signature)}"

    def _unless_nameless(self, klass: Klass, line: str) -> str:
        return f"# {line}" if klass.address in self._nameless else line

    def _load_line(self, klass: Klass) -> str:
        line = self._unless_nameless(klass, f"instanceKlass {self._class(klass)}")
        return f"{line} # {word(klass.internal_name)}" if klass.address in self._locations else line

    def _class_lines(self, entry: ClassEntry) -> Iterator[str]:
        klass, constant = entry.klass, self._vm.types.constant
        for subclass in entry.subclasses:
            if self._dialect.lists_hidden_subclasses or not subclass.is_hidden:
                yield self._load_line(subclass)
        is_linked = entry.init_state >= constant("InstanceKlass::linked")
        is_initialized = entry.init_state == constant("InstanceKlass::fully_initialized")
        tags = self._fresh_tags.get(klass) or klass.constants.tags
        numbers = _numbers((int(is_linked), int(is_initialized), len(tags), *tags[1:]))
        yield self._unless_nameless(klass, f"ciInstanceKlass {self._class(klass)} {numbers}")
        for field in klass.fields if is_initialized else ():
            is_final_static = field.is_static and field.access_flags & ACC_FINAL
            if is_final_static and not field.constant_value_index and not field.is_injected:
                yield self._unless_nameless(klass, self._static_line(klass, field))

    def _static_line(self, klass: InstanceKlass, field: JavaField) -> str:
        value = self.statics[Static(klass, field.name)] = static_value(klass, field, self.policy)
        signature = field.signature if has_plain_type(field) else word(field.signature)
        text = value.corrected if self._is_sealed and value.corrected else value.text
        line = f"staticfield {self._class(klass)} {word(field.name)} {signature} {text}"
        # A replay initializes the boot loader's classes itself, and skips their lines.
        if value.is_readable or not self._dialect.version or not klass.loader_data.loader_address:
            return line
        return f"# {line}"

    def _method_line(self, entry: CiMethodEntry) -> str:
        signed = [raw - (raw >> 31 << 32) for raw in entry.raw_counters]
        counts = (*signed, entry.invocation_count, entry.throwout_count, entry.instructions_size)
        return f"ciMethod {self._method(entry.method)} {_numbers(counts)}"

    def _profile_line(self, entry: ProfileEntry) -> str:
        cells = list(entry.cells)
        classes, methods = [], []
        for cell, klass in entry.classes:
            if klass.address in self._nameless:
                cells[cell] &= TYPE_FLAGS
            else:
                classes.append(f"{cell} {self._class(klass)}")
        for cell, method in entry.methods:
            if method.holder.address in self._nameless:
                cells[cell] = 0
            else:
                methods.append(f"{cell} {self._method(method)}")
        parts = [
            f"ciMethodData {self._method(entry.method)} {entry.state} {entry.total}",
            _counted("orig", list(map(str, entry.header))),
            _counted("data", list(map(hex, cells))),
            _counted("oops", classes),
        ]
        return " ".join(
            [*parts, _counted("methods", methods)] if self._dialect.whole_profiles else parts
        )

    def _compile_line(self) -> str:
        data = self.data
        line = f"compile {self._method(data.method)} {data.entry_bci} {data.tier}"
        inlinees = [
            self._inlinee(each)
            for each in data.inlinees
            if not each.is_withheld
            and (not each.depth or each.method.holder.address not in self._nameless)
        ]
        has_tree = inlinees and data.tier == C2_TIER
        return f"{line} {_counted('inline', inlinees)}" if has_tree else line

    def _inlinee(self, inlinee: Inlinee) -> str:
        late = [int(inlinee.is_late)] if self._dialect.version else []
        return f"{_numbers((inlinee.depth, inlinee.bci, *late))} {self._method(inlinee.method)}"


def _fresh_tags(data: ReplayData) -> dict[InstanceKlass, bytes]:
    """The tags that a replay will find in each constant pool whose order varies between runs."""
    listed = [entry.klass for entry in data.entries if isinstance(entry, ClassEntry)]
    varying = list(filter(pool_varies_between_runs, listed))
    fresh = FreshStart([data.method.holder, *varying] if varying else [])
    return {klass: fresh.tags(klass) for klass in varying}


def _classes_in(data: ReplayData) -> list[Klass]:
    """Nearest to the compiled method first."""
    found: list[Klass] = [data.method.holder, *(each.method.holder for each in data.inlinees)]
    for entry in data.entries:
        if isinstance(entry, ClassEntry):
            found += (entry.klass, *entry.subclasses)
        else:
            found.append(entry.method.holder)
        if isinstance(entry, ProfileEntry):
            found += (klass for _, klass in entry.classes)
            found += (method.holder for _, method in entry.methods)
    return list(dict.fromkeys(found))


def _is_signature_polymorphic(method: Method) -> bool:
    return method.is_native and method.holder.internal_name in _SIGNATURE_POLYMORPHIC


def _numbers(values: tuple[int, ...]) -> str:
    return " ".join(map(str, values))


def _counted(label: str, items: list[str]) -> str:
    return " ".join([label, str(len(items)), *items])
