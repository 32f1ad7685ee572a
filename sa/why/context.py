"""What the checks need to know about the VM around a method. Each part is read on first use."""

import re
from collections import Counter
from functools import cache, cached_property
from typing import NamedTuple

from sa.errors import Damaged, Unsupported, incomplete
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_ABSTRACT
from sa.oops.bytecodes import instruction_at
from sa.oops.klass import InstanceKlass, Klass, klass_at
from sa.oops.loaders import boot_loader_data
from sa.oops.method import Method
from sa.oops.method_names import MethodName, find_declared
from sa.patterns import MethodPattern
from sa.profiles.deopts import parse_event
from sa.profiles.discards import Discards, seen_discards
from sa.profiles.profile import MethodProfile
from sa.profiles.reader import decode_profiles
from sa.profiles.sites import Site
from sa.runtime.counts import CountReader, MethodCounts
from sa.runtime.events import Event, recent_events
from sa.why.real_calls import OptimizedCalls

# For the parts of the JDK that the boot loader does not load.
_JDK_PACKAGES = ("java.", "jdk.", "sun.", "com.sun.tools.", "com.sun.source.", "com.sun.crypto.")


class _Callee(NamedTuple):
    name: str
    signature: str
    symbols: tuple[int, int]  # of those two


class Context:
    def __init__(self, vm: HotSpot) -> None:
        self.vm = vm
        self._boot_loader = boot_loader_data(vm)
        self._concrete = cache(self._find_concrete)
        self._profiles: dict[MethodCounts, MethodProfile | Damaged] = {}

    @cached_property
    def counter(self) -> CountReader:
        """It calls every count a lower bound, which `examined` puts right for what is shown."""
        return CountReader(self.vm, is_quick=True)

    @cached_property
    def _exact_counter(self) -> CountReader:
        return CountReader(self.vm, self.counter.code)

    @cached_property
    def calls(self) -> OptimizedCalls:
        return OptimizedCalls(self.vm, self.counter.code)

    @cached_property
    def events(self) -> list[Event]:
        try:
            return recent_events(self.vm)
        except (Damaged, Unsupported) as error:
            incomplete(f"findings that need the VM's events are missing: {error.cause}")
            return []

    @cached_property
    def discards(self) -> dict[int, Discards]:
        """Those that the code cache and the events show, by the address of the method."""
        return seen_discards(self.vm, self.counter.code, self.events)

    @cached_property
    def futile_traps(self) -> Counter[tuple[MethodName, int | None, str | None]]:
        """The last traps that left their code in use: by method, bci and reason."""
        events = filter(None, map(parse_event, self.events))
        return Counter((e.method, e.bci, e.reason) for e in events if e.action == "none")

    def is_jdk(self, method: MethodName) -> bool:
        if method.class_name.startswith(_JDK_PACKAGES):
            return True
        if not method.class_name.startswith(("javax.", "com.sun.", "org.")):
            return False
        return method.loader == self._boot_loader

    def counts(self, method: MethodName) -> MethodCounts:
        (counts,) = self.counter.read([method])
        if not isinstance(counts, MethodCounts):
            raise counts or Damaged(f"the counters of {method} cannot be read")
        return counts

    def profiles(self, methods: list[MethodCounts]) -> list[MethodProfile | Damaged]:
        """As they are now."""
        found = decode_profiles(self.vm, methods)
        self._profiles.update(zip(methods, found, strict=True))
        return found

    def profile(self, counts: MethodCounts) -> MethodProfile | Damaged:
        """As it was last read, since to decode one alone takes long."""
        return self._profiles.get(counts) or self.profiles([counts])[0]

    def examined(self, counts: MethodCounts) -> MethodCounts:
        """The same counts, marked as lower bounds only if they are."""
        (now,) = self._exact_counter.read([counts.method])
        if not isinstance(now, MethodCounts):
            return counts
        return counts._replace(
            is_lower_bound=now.is_lower_bound, is_throwout_lower_bound=now.is_throwout_lower_bound
        )

    def command_for(self, verb: str, method: MethodName) -> str | None:
        """The option that applies a compile command such as "exclude" to a method."""
        named = (text for text, pattern in self.commands(verb) if pattern.matches(*method[:3]))
        return next(named, None)

    def commands(self, verb: str) -> list[tuple[str, MethodPattern]]:
        return self._commands.get(verb, [])

    def targets(self, caller: Method, site: Site) -> list[MethodName]:
        """The methods that a call is known to reach, most frequent first."""
        if site.member is None or not site.member.class_name:
            return []
        pool = caller.constants
        if not (index := instruction_at(caller.bytecodes, site.bci).pool_index(pool)):
            return []
        callee = _Callee(*site.member[1:], pool.name_symbols(index))
        classes = [receiver.address for receiver in site.receivers if receiver.class_name]
        classes = classes or [pool.resolved_class(pool.index_pair(index)[0])]
        found = (self._select(address, callee) for address in classes if address)
        return list(dict.fromkeys(filter(None, found)))

    def _select(self, address: int, callee: _Callee) -> MethodName | None:
        """The method that an instance of a class runs, if that is beyond doubt."""
        lineage = []
        for klass in klass_at(self.vm, address).lineage():
            if isinstance(klass, InstanceKlass):
                if method := self._concrete(klass, callee):
                    return method
                lineage.append(klass)
        interfaces: set[InstanceKlass] = set()
        while lineage:
            lineage = list({i for klass in lineage for i in klass.interfaces} - interfaces)
            interfaces.update(lineage)
        defaults = [method for each in interfaces if (method := self._concrete(each, callee))]
        return defaults[0] if len(defaults) == 1 else None

    def _find_concrete(self, klass: InstanceKlass, callee: _Callee) -> MethodName | None:
        # A new record, since an agent may have redefined the class.
        address = find_declared(InstanceKlass(self.vm, klass.address), *callee.symbols)
        if not address or Method(self.vm, address).access_flags & ACC_ABSTRACT:
            return None
        loader = klass.raw(Klass.loader_data)
        return MethodName(klass.name, callee.name, callee.signature, address, loader)

    @cached_property
    def _commands(self) -> dict[str, list[tuple[str, MethodPattern]]]:
        commands: dict[str, list[tuple[str, MethodPattern]]] = {}
        for line in str(self.vm.flags.get("CompileCommand") or "").splitlines():
            verb, *words = re.split(r"[,\s]+", line.strip())
            if words:
                # The class and the method may be two words, and the signature a third.
                text = "::".join(words).replace("::(", "(")
                option = f"-XX:CompileCommand={line}"
                commands.setdefault(verb.lower(), []).append((option, MethodPattern(text)))
        return commands
