"""The Java strings in a snapshot. Each is masked unless it is known to be a literal or a name."""

from contextlib import suppress

import numpy as np

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.klass import instance_klass_at, klass_at
from sa.oops.references import object_model
from sa.secrets.policy import Policy
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Numbers, sized

_MAX_SIZE = 16 << 20  # bytes; of a longer string there is only the length


class Strings:
    """Strings may share their characters, so each array is judged by the best that is known."""

    def __init__(self, vm: HotSpot, recorder: Recorder, policy: Policy) -> None:
        self._vm, self._recorder, self._policy = vm, recorder, policy
        self._fields = instance_klass_at(vm, vm.well_known_class("String")).instance_fields
        self.value_offset = self._fields["value"].offset
        self._arrays: dict[int, int] = {}  # by string
        self._public: set[int] = set()
        self._names: set[int] = set()
        self._holders: dict[int, int] = {}  # the class in whose static field it is

    def add(self, strings: Numbers, arrays: Numbers) -> None:
        self._arrays.update(
            zip(strings[arrays > 0].tolist(), arrays[arrays > 0].tolist(), strict=True)
        )

    def add_public(self, objects: Numbers) -> None:
        self._public.update(objects.tolist())

    def add_names(self, objects: Numbers) -> None:
        self._names.update(objects.tolist())

    def add_statics(self, objects: Numbers, holders: Numbers) -> None:
        self._holders.update(zip(objects.tolist(), holders.tolist(), strict=True))

    def keep(self) -> None:
        recorder, model = self._recorder, object_model(self._vm)
        strings = np.array(list(self._arrays), np.int64)
        arrays = np.array(list(self._arrays.values()), np.int64)
        coder = self._fields.get("coder")
        is_wide = recorder.values(strings, "B", coder.offset) if coder else np.ones_like(strings)
        sizes = recorder.values(arrays, "i", model.header_size) * (1 if coder else 2)
        header = self._header_size(arrays)
        recorder.keep(sized(arrays, header), public=True)
        fits = (sizes > 0) & (sizes <= _MAX_SIZE)
        public = [self._arrays[each] for each in self._public & self._arrays.keys()]
        is_plain = np.isin(arrays, public) | self._policy.keeps_secrets
        recorder.keep(sized(arrays + header, sizes)[fits & is_plain], public=True)
        rows = np.column_stack((strings, arrays + header, sizes, is_wide))[fits & ~is_plain]
        self._mask(rows.tolist())

    def _mask(self, rows: list[list[int]]) -> None:
        masks: dict[int, bytes] = {}
        hashes = []
        for string, start, size, is_wide in rows:
            stars = b"*\0" * (size // 2) if is_wide else b"*" * size
            if (shown := self._shown(string, start, size, is_wide)) is not None:
                masks[start] = shown
            else:
                masks.setdefault(start, stars)
                self._policy.allows("computed strings")
            hashes.append((string + self._fields["hash"].offset, bytes(4)))  # it helps to guess
        self._recorder.masks += [*masks.items(), *hashes]

    def _shown(self, string: int, start: int, size: int, is_wide: int) -> bytes | None:
        """What the policy lets through of a name or a static field's literal."""
        is_name, holder = string in self._names, self._holders.get(string)
        encoding = "utf-16-le" if is_wide else "latin-1"
        with suppress(Damaged, UnicodeDecodeError):
            if is_name or holder:
                text = self._recorder.source.read(start, size).decode(encoding, "surrogatepass")
                if is_name:
                    masked = self._policy.name(text)
                    # A masked character may have been two of Java's.
                    pairs = zip(text, masked, strict=True)
                    text = "".join(
                        new * (1 + (new != old and old > "\uffff")) for old, new in pairs
                    )
                elif (
                    self._policy.static_string(instance_klass_at(self._vm, holder or 0), text)
                    != text
                ):
                    return None
                return text.encode(encoding, "surrogatepass")
        return None

    def _header_size(self, arrays: Numbers) -> int:
        """Of the arrays that hold characters."""
        for array in arrays[:100].tolist():
            with suppress(Damaged):
                return (
                    klass_at(self._vm, object_model(self._vm).klass_of(array)).layout_helper >> 16
                    & 0xFF
                )
        return object_model(self._vm).header_size + 4
