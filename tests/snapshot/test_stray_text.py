from sa.snapshot.pieces import Pieces
from sa.snapshot.spans import spans_of
from sa.snapshot.stray_text import blank_text


def test_text_does_not_reach_into_the_next_piece():
    """A ThreadsList starts with four letters and its length, which for 13 threads is a return."""
    threads_list = b"TSLT\r\0\0\0"
    pieces = Pieces.of([(0x10000, b"sixteen letters!"), (0x20000, threads_list)])
    blank_text(pieces, spans_of([(0x10000, 0x30000)]), ())
    assert pieces.data.tobytes() == bytes(16) + threads_list
