"""How a result's JSON follows from its type.

A result is a NamedTuple or a dataclass, and its JSON is an object with a key for each field. The
key is the field's name, less an `is_` in front, or its entry in `_USUAL_KEYS`. A field named
`method` is spread, so that `class`, `name` and `signature` stand beside the other keys.
`json_form` states the exceptions, beside the fields that they concern.
"""

from collections.abc import Callable, Iterable, Iterator
from math import isfinite
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Encoder = Callable[[Any], Any]

_USUAL_KEYS = {
    "class_name": "class",
    "source_file": "file",
    "hits": "count",
    "invocation_count": "invocations",
    "backedge_count": "backedges",
    "throwout_count": "throwouts",
}
_NO_METHOD = dict.fromkeys(("class", "name", "signature", "loader"))


class Key(NamedTuple):
    """How one field or property appears in JSON."""

    name: str | None = None  # by default, as the module says
    of: str | None = None  # where the value comes from, if not from its namesake: "counts.tier"
    # Converts a value that is not None: a function or, which is faster, an expression of `value`.
    via: Encoder | str | None = None
    # A function of the result or, which is faster, an expression of `it`. If false, no such key.
    when: Callable[[Any], object] | str | None = None
    is_spread: bool = False  # the value's own keys stand in place of this one


SHOWN = Key()  # for a property
SPREAD = Key(is_spread=True)
ITSELF = "."  # an `of` for a `via` that needs the whole result

_forms: dict[type, dict[str, Key | str | None]] = {}
shared_types: set[type] = set()


def json_form(**keys: Key | str | None) -> Callable[[type[T]], type[T]]:
    """Gives fields and properties another key, a `Key`, or None to leave a field out."""

    def register(result_type: type[T]) -> type[T]:
        _forms[result_type] = keys
        return result_type

    return register


def shared(result_type: type[T]) -> type[T]:
    """Marks a result of which one object may stand in many places, to be converted once."""
    shared_types.add(result_type)
    return result_type


def finite(value: object) -> object:
    """A `via` for what may be NaN or infinite, for which JSON has no number."""
    return str(value) if isinstance(value, float) and not isfinite(value) else value


def only(*names: str) -> Encoder:
    """A `via` for a result of which a few keys are enough in this place."""
    return lambda result: {name: each for name, each in keys_of(result).items() if name in names}


def each_of(result_type: type) -> Key:
    """For a field that holds a few results, and stands in thousands. It only saves time."""
    return Key(via=lambda results: list(map(encoders[result_type], results)))


def if_set(field: str, name: str | None = None) -> Key:
    """A key that is there only where this field is neither None nor False."""
    return Key(name, when=f"it.{field} is not None and it.{field} is not False")


def keys_of(result: object) -> dict[str, Any]:
    """One level of a result's JSON. Its values may be results again."""
    keys: dict[str, Any] = encoders[type(result)](result)
    return keys


def as_json(value: object) -> Any:
    """A result, or a list of them, as the dicts and lists that `--json` prints."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return list(map(as_json, value))  # type: ignore[call-overload]
    return as_json(keys_of(value))


class _Encoders(dict[type, Encoder]):
    def __missing__(self, kind: type) -> Encoder:
        if kind is dict:
            return dict
        if issubclass(kind, PurePath):
            return str
        return self.setdefault(kind, bytes.hex if kind is bytes else _compile(kind))


encoders = _Encoders()


def _compile(result_type: type) -> Encoder:
    """Writes the encoder as source, like `dataclasses`: a loop over fields is thrice as slow."""
    if not _fields(result_type) and result_type not in _forms:
        raise TypeError(f"a {result_type.__name__} is no result, so it has no JSON")
    scope: dict[str, Any] = {"keys_of": keys_of, "no_method": _NO_METHOD}
    by_condition: dict[object, list[tuple[str | None, str]]] = {None: []}
    source = ["def encode(it):"]
    for condition, name, value in _items(result_type, "it", scope, source):
        by_condition.setdefault(condition, []).append((name, value))
    always = (
        f"{name!r}: {value}" if name else f"**{value}" for name, value in by_condition.pop(None)
    )
    source.append(f"  keys = {{{', '.join(always)}}}")
    for index, (condition, items) in enumerate(by_condition.items()):
        scope[f"when_{index}"] = condition
        source.append(f"  if {condition if isinstance(condition, str) else f'when_{index}(it)'}:")
        source += [
            f"    keys[{name!r}] = {value}" if name else f"    keys |= {value}"
            for name, value in items
        ]
    exec("\n".join([*source, "  return keys"]), scope)
    encoder: Encoder = scope["encode"]
    return encoder


def _fields(result_type: type) -> Iterable[str]:
    return getattr(result_type, "_fields", None) or getattr(result_type, "__dataclass_fields__", ())


def _items(
    result_type: type, it: str, scope: dict[str, Any], source: list[str]
) -> Iterator[tuple[object, str | None, str]]:
    """The condition, the key and the value's source of each item. A spread one has no key.

    `it` is the result's variable. This adds to `scope` the functions, and to `source` the
    variables, that those items use.
    """
    variables = {field: f"{it}_{field}" for field in getattr(result_type, "_fields", ())}
    if variables:
        source.append(f"  {', '.join(variables.values())}, = {it}")
    form = {field: SPREAD if field == "method" else SHOWN for field in _fields(result_type)}
    for field, given in (form | _forms.get(result_type, {})).items():
        if given is None:
            continue
        key = Key(given) if isinstance(given, str) else given
        path = key.of or field
        value = it if path == ITSELF else variables.get(path, f"{it}.{path}")
        if key.via:
            scope[via := f"via_{len(scope)}"] = key.via
            converted = key.via if isinstance(key.via, str) else f"{via}(value)"
            value = f"(None if (value := {value}) is None else {converted})"
        if not key.is_spread:
            name = key.name or _USUAL_KEYS.get(field) or field.removeprefix("is_")
            yield key.when, name, value
        elif field == "method" and key is SPREAD and _fields(named := _type_of(result_type, field)):
            yield from _items(named, value, scope, source)  # never None, so no dict of its own
        else:
            absent = "no_method" if field == "method" else "{}"
            yield key.when, None, f"({absent} if (value := {value}) is None else keys_of(value))"


def _type_of(result_type: type, field: str) -> type:
    declared = result_type.__annotations__.get(field)
    return declared if isinstance(declared, type) else object
