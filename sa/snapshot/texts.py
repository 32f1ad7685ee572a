"""The VM's own texts, masked by the policy: options, events, errors and counters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sa.errors import Damaged, Unsupported
from sa.hotspot.launch import java_command, vm_arguments
from sa.hotspot.layouts.events import RECORD_HEAD, RING_STATE, RingLayout
from sa.hotspot.layouts.fatal_error import fatal_error
from sa.hotspot.vm import HotSpot
from sa.runtime.perf import perf_counters
from sa.secrets.policy import Policy
from sa.secrets.values import start_strings
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Spans, spans_of, within

_RING_SIZE = 320  # more than any ring's own fields, on either side of its state
_MAX_REGION = 256 << 20
_PLAIN_COUNTERS = ("sun.gc.", "sun.ci.", "sun.rt.internalVersion", "sun.rt.jvmCapabilities")
_VERSION_COUNTERS = (
    "java.property.java.vm.",
    "java.property.java.version",
    "java.property.jdk.debug",
)

Clean = Callable[[str], str]


def masked_bytes(data: bytes, clean: Clean) -> bytes:
    """`clean` for UTF-8, in which each byte of a masked character becomes an asterisk."""
    text = data.decode(errors="surrogateescape")
    if (masked := clean(text)) == text:
        return data
    encoded = (char.encode(errors="surrogateescape") for char in text)
    return b"".join(
        each if old == new else b"*" * len(each)
        for each, old, new in zip(encoded, text, masked, strict=True)
    )


def ring_regions(vm: HotSpot, rings: list[RingLayout]) -> Spans:
    found = []
    for ring in rings:
        with suppress(Damaged):
            length, _, _, first = RING_STATE.unpack(
                vm.target.read(ring.state_address, RING_STATE.size)
            )
            found.append((first, first + min(length * ring.stride, _MAX_REGION)))
        found.append((ring.state_address - _RING_SIZE, ring.state_address + _RING_SIZE))
    return spans_of(found)


def counter_region(vm: HotSpot) -> Spans:
    """The performance counters. A core may lack them, and a VM may have none."""
    start, end = vm.static("PerfMemory::_start"), vm.static("PerfMemory::_top")
    return spans_of(vm.target.held(start, min(end, start + _MAX_REGION)) if start else ())


class Texts:
    def __init__(self, vm: HotSpot, recorder: Recorder, policy: Policy) -> None:
        self._vm, self._recorder, self._policy = vm, recorder, policy

    def keep_description(self) -> None:
        """The version, the command, and the options and flags."""
        vm, policy = self._vm, self._policy
        _ = vm.version
        with self._strings(policy.command):
            java_command(vm)
        with self._strings(policy.option):
            vm_arguments(vm)
        for flag in vm.flags.search():
            if flag.type == "ccstr" and flag.value:
                at = vm.target.word(vm.flags.address_of(flag.name))
                if not vm.libjvm.base <= at < vm.libjvm.end:  # a default is in the library
                    self._mask(at, self._recorder.strings[at], partial(self._flag, flag.name))

    def keep_fatal_error(self) -> None:
        with self._strings(self._policy.fatal_message):
            fatal_error(self._vm)

    def keep_environment(self) -> None:
        """It lies at the top of the first thread's stack, with the arguments."""
        start, end = start_strings(self._recorder)
        if self._policy.allows("environment values"):
            self._recorder.keep(spans_of([(start, end)]))
        else:
            kept = within(spans_of([(start, end)]), self._recorder.kept)
            self._recorder.masks += [(low, bytes(high - low)) for low, high in kept.tolist()]

    def keep_events(self, rings: list[RingLayout]) -> None:
        """A record's text is followed by the rest of an older one, which is left out."""
        recorder = self._recorder
        recorder.keep(ring_regions(self._vm, rings))
        for ring in rings:
            state = recorder.read(ring.state_address, RING_STATE.size)
            length, _, _, first = RING_STATE.unpack(state)
            for at in range(first, first + min(length * ring.stride, _MAX_REGION), ring.stride):
                record = recorder.read(at, ring.stride)
                head, text = (
                    record[: RECORD_HEAD.size],
                    record[RECORD_HEAD.size :].partition(b"\0")[0],
                )
                masked = head + masked_bytes(text, self._policy.event)
                recorder.masks.append((at, masked.ljust(ring.stride, b"\0")))

    def keep_counters(self) -> None:
        """Among their strings are the command, the options and some system properties."""
        vm, recorder = self._vm, self._recorder
        region = counter_region(vm)
        try:
            counters = perf_counters(vm, None)
        except Unsupported:
            return
        start, end = int(region[0, 0]), int(region[-1, 1])
        memory = recorder.read(start, end - start)
        masks = []
        for counter in counters:
            if isinstance(counter.value, str) and counter.value:
                name = counter.name.encode() + b"\0"
                at = memory.rindex(name) + len(name)
                at += len(memory[at : at + 8]) - len(memory[at : at + 8].lstrip(b"\0"))
                text = memory[at:].partition(b"\0")[0]
                masks.append((start + at, self._counter(counter.name, text)))
        recorder.masks += masks
        recorder.keep(region, public=True)

    def _counter(self, name: str, text: bytes) -> bytes:
        policy = self._policy
        if name.startswith(_PLAIN_COUNTERS):
            return text
        if name.startswith(_VERSION_COUNTERS):
            return masked_bytes(text, policy.name)
        if name == "sun.rt.javaCommand":
            return masked_bytes(text, policy.command)
        if name == "java.rt.vmArgs":  # joined by spaces, and cut off at a fixed length
            options = [each.encode() for each in vm_arguments(self._vm)]
            if b" ".join(options).startswith(text):
                return b" ".join(masked_bytes(it, policy.option) for it in options)[: len(text)]
        return text if policy.allows("system properties") else b"*" * len(text)

    def _flag(self, name: str, value: str) -> str:
        option = f"-XX:{name}="
        return self._policy.option(option + value)[len(option) :]

    def _mask(self, address: int, text: bytes, clean: Clean) -> None:
        if (masked := masked_bytes(text, clean)) != text:
            self._recorder.masks.append((address, masked))

    @contextmanager
    def _strings(self, clean: Clean) -> Iterator[None]:
        """Mask the C strings that are read inside the block, even if it fails half way."""
        recorder = self._recorder
        before, recorder.strings = recorder.strings, {}
        try:
            yield
        finally:
            read, recorder.strings = recorder.strings, before | recorder.strings
            for address, text in read.items():
                self._mask(address, text, clean)
