import pytest

import sa
from sa.errors import NoMatch, Unreadable
from tests.harness.answers import ask
from tests.harness.fake import FakeVm
from tests.harness.java import ROOT

CORE = ROOT / "fixtures" / "c2-crash.core"


def test_members_of_every_kind():
    vm = FakeVm()
    vm.declare("Pair", _low="int", _high="u2")
    vm.declare("Node", _pair="Pair", _next="Node*", _name="const char*", _raw="void*")
    last = vm.new("Node", _raw=7)
    first = vm.struct("Node", vm.new("Node", _next=last, _name=vm.target.put(b"one\0")))
    vm.target.write(last, b"\xfe\xff\xff\xff\xff\xff")
    assert (first._name, first._next._next, first._next._name) == ("one", None, None)
    assert (first._next._pair._low, first._next._pair._high, first._next._raw) == (-2, 0xFFFF, 7)
    assert first._next == vm.struct("Node*", last) and int(first["_next"]) == last
    assert dir(first) == ["_name", "_next", "_pair", "_raw"] and not hasattr(first, "_nxt")
    with pytest.raises(NoMatch, match="Nearest: _next"):
        _ = first._nxt
    with pytest.raises(NoMatch, match="Nearest: Node"):
        vm.struct("Nod", last)
    with pytest.raises(Unreadable):
        _ = vm.struct("Node", 8)._next


def test_a_method_in_a_core():
    with sa.open_core(CORE) as vm:
        address = vm.methods("java.lang.Object.<init>")[0].address
        assert vm.struct("Method", address)._constMethod._code_size == 1  # a `return`
    shown = ask("shell", CORE, "-c", f"vm.struct('Method', {address})").stdout
    assert shown.startswith(f"<Method at {address:#x}>") and "<ConstMethod at 0x" in shown
