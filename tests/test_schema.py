import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

from sa.oops.method_names import MethodName
from sa.render.json import json_line
from sa.schema import SHOWN, SPREAD, Key, as_json, finite, if_set, json_form, only


@dataclass
class Inner:
    class_name: str
    hits: int


@json_form(
    inner=SPREAD,
    brief=Key(of="inner", via=only("count")),
    ratio=Key("share", via=finite),
    hidden=None,
    note=if_set("note"),
    twice=SHOWN,
)
class Outer(NamedTuple):
    method: MethodName | None
    inner: Inner
    is_hot: bool = True
    ratio: float | None = None
    hidden: int = 1
    note: object = None

    @property
    def twice(self):
        return 2 * self.inner.hits


def test_keys_follow_from_fields():
    assert as_json(Outer(None, Inner("A", 3), ratio=float("inf"))) == {
        "class": "A",
        "name": None,
        "signature": None,
        "loader": None,
        "count": 3,
        "hot": True,
        "share": "inf",
        "brief": {"count": 3},
        "twice": 6,
    }


@pytest.mark.parametrize("text", ["plain", "é世𝒳\x1b\x9b\u2028", "half \ud800"])
def test_the_line_is_ascii_and_equals_the_value(text):
    value = {"rows": [Outer(None, Inner(text, 0), note=[Path("a"), b"\x01", (1, 2), {text: 0}])]}
    line = json_line(value)
    assert line.isascii() and line.count(b"\n") == 1 and b"\x1b" not in line
    assert json.loads(line) == as_json(value)
    assert json.loads(line)["rows"][0]["note"] == ["a", "01", [1, 2], {text: 0}]


@pytest.mark.parametrize("count", [255, 256, 257, 512, 1000])
def test_a_long_list_equals_its_value(count):
    rows = [Outer(None, Inner("é", at), note={at: Inner("B", 1)}) for at in range(count)]
    value = {"rows": rows, "mixed": [*rows, Inner("A", 1)], "plain": list(range(count))}
    assert json.loads(json_line(value)) == json.loads(json.dumps(as_json(value)))


def test_what_is_no_result_is_refused():
    with pytest.raises(TypeError, match="no result"):
        json_line({"rows": [object()]})


class OfOneMethod(NamedTuple):
    method: MethodName
    hits: int


def test_a_method_that_is_always_there_has_the_same_keys():
    method = MethodName("a.B", "c", "", 8, 0x10)
    keys = {"class": "a.B", "name": "c", "signature": None, "loader": "0x10"}
    assert as_json(method) == keys
    assert as_json(OfOneMethod(method, 2)) == keys | {"count": 2}
