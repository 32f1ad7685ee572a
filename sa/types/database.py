"""C++ types, fields and constants, as a VM describes them."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Unsupported, bounded

_MAX_BASES = 64
_FORMATS = {1: "b", 2: "h", 4: "i", 8: "q"}
_JAVA_INTEGERS = ("jbyte", "jshort", "jint", "jlong")  # signed, though the tables do not say so
_FLOAT_FORMATS = {"float": "f", "jfloat": "f", "double": "d", "jdouble": "d"}


class CField(NamedTuple):
    """A member of a C++ type."""

    owner: str
    name: str
    type_name: str  # empty where the VM does not say
    offset: int  # 0 for a static field
    address: int | None = None  # of a static field


class CType:
    """A struct, class or integer type. `ctype["_field"]` finds inherited fields too."""

    def __init__(self, types: "TypeDatabase", name: str) -> None:
        self.types = types
        self.name = name
        self.size = 0
        self.base_name: str | None = None
        self.is_integer = False
        self.is_unsigned = False
        self.fields: dict[str, CField] = {}

    def __repr__(self) -> str:
        return f"<CType {self.name}, {self.size} bytes>"

    def __getitem__(self, name: str) -> CField:
        return self.types.field(f"{self.name}::{name}")

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def get(self, name: str) -> CField | None:
        return next((each.fields[name] for each in self.lineage() if name in each.fields), None)

    def all_fields(self) -> Iterator[CField]:
        """Its own, then the inherited ones, static or not."""
        return (field for each in self.lineage() for field in each.fields.values())

    def lineage(self) -> Iterator["CType"]:
        """This type, then its bases."""
        ctype: CType | None = self
        for _ in range(_MAX_BASES):
            if ctype is None:
                return
            yield ctype
            ctype = self.types.get(ctype.base_name or "")


class TypeDatabase:
    """`types["Method"]["_code"].offset`. Where several names are given, the first known wins."""

    def __init__(self) -> None:
        self._types: dict[str, CType] = {}
        self.constants: dict[str, int] = {}
        # Types and fields that this VM should have: a probe that finds none raises `Unsupported`.
        self.expected: set[str] = set()

    def __repr__(self) -> str:
        return f"<TypeDatabase of {len(self._types)} types and {len(self.constants)} constants>"

    def __getitem__(self, name: str) -> CType:
        if name not in self._types:
            raise _missing("type", (name,))
        return self._types[name]

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[CType]:
        return iter(self._types.values())

    def get(self, name: str) -> CType | None:
        if (ctype := self._types.get(name)) is None and name in self.expected:
            raise _missing("type", (name,))
        return ctype

    def statics(self) -> dict[int, CField]:
        """The static fields of all types, by address."""
        fields = (field for ctype in self for field in ctype.fields.values())
        return {field.address: field for field in fields if field.address}

    def declare(self, name: str) -> CType:
        """The type of this name, made empty if it is new."""
        if name not in self._types:
            self._types[name] = CType(self, name)
        return self._types[name]

    def add_field(self, field: CField) -> None:
        self.declare(field.owner).fields[field.name] = field

    def find(self, *names: str) -> CField | None:
        """A field by its full name, such as "Method::_code"."""
        if (field := self.lookup(*names)) is None and not self.expected.isdisjoint(names):
            raise _missing("field", names)
        return field

    def lookup(self, *names: str) -> CField | None:
        """Like `find`, for a caller that draws no conclusion from a missing field."""
        for name in names:
            # A subscript may hold "::" too, as in "vmClasses::_klasses[vmClassID::Object]".
            owner = name.partition("[")[0].rpartition("::")[0]
            if (ctype := self._types.get(owner)) and (field := ctype.get(name[len(owner) + 2 :])):
                return field
        return None

    def field(self, *names: str) -> CField:
        if field := self.find(*names):
            return field
        raise _missing("field", names)

    def constant(self, *names: str) -> int:
        for name in names:
            if name in self.constants:
                return self.constants[name]
        raise _missing("constant", names)

    def shift(self, name: str) -> int:
        """A constant that is the number of a bit."""
        return bounded(self.constant(name), 63, f"the constant {name}")

    def format_of(self, field: CField) -> str:
        """The `struct` format character that reads a scalar field."""
        return _FLOAT_FORMATS.get(field.type_name) or self.integer_format(field)

    def integer_format(self, field: CField) -> str:
        """The same for a field that must be an integer or a pointer."""
        name = field.type_name
        if name in _FLOAT_FORMATS:
            raise Unsupported(f"{field.owner}::{field.name} is a {name}, which is no integer")
        if not name or "*" in name:
            return "Q"
        bare = " ".join(word for word in name.split() if word not in ("const", "volatile"))
        ctype = self.get(name) or self[bare]
        if ctype.size not in _FORMATS:
            raise Unsupported(f"{field.owner}::{field.name} is a {name}, which is no scalar")
        code = _FORMATS[ctype.size]
        is_signed = bare in _JAVA_INTEGERS or (ctype.is_integer and not ctype.is_unsigned)
        return code if is_signed else code.upper()


def _missing(kind: str, names: tuple[str, ...]) -> Unsupported:
    return Unsupported(f"this VM does not describe the {kind} {' or '.join(names)}")
