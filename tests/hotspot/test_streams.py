import random

import pytest

from sa.errors import Damaged
from sa.hotspot.streams import CompressedStream
from sa.oops.utf8 import decode_modified_utf8
from tests.harness.fake import unsigned5


@pytest.mark.parametrize("excluded", [0, 1])
def test_integers_round_trip(excluded):
    rng = random.Random(excluded)
    values = [rng.getrandbits(rng.randint(1, 32)) for _ in range(3000)] + [0, 190, 191, 2**32 - 1]
    stream = CompressedStream(b"".join(unsigned5(value, excluded) for value in values), excluded)
    assert [stream.unsigned() for _ in values] == values
    with pytest.raises(Damaged):
        stream.unsigned()


def test_signed_integers_alternate():
    stream = CompressedStream(bytes(range(5)), 0)
    assert [stream.signed() for _ in range(5)] == [0, -1, 1, -2, 2]


def test_modified_utf8_round_trips():
    rng = random.Random(2)
    for _ in range(500):
        text = "".join(rng.choices("a\0é世𝒳", k=8))
        units = memoryview(text.encode("utf-16-le")).cast("H")
        data = b"".join(chr(unit).encode("utf-8", "surrogatepass") for unit in units)
        assert decode_modified_utf8(data.replace(b"\0", b"\xc0\x80")) == text
    with pytest.raises(Damaged):
        decode_modified_utf8(b"\xff")
