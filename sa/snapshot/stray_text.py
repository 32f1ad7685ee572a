"""Taking out the text that is left over between the numbers and pointers of private memory."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from sa.snapshot.pieces import Pieces
from sa.snapshot.spans import Spans, index_in, numbers

_LONG = 10  # bytes; a run of text that is this long is not there by chance
_LEAST_PART = 3  # bytes of such a run that make a word suspect, unless it is a pointer
_PRINTABLE = b"\t\n\r" + bytes(range(0x20, 0x7F))
# Each byte as "t" if it can be part of a text, as "0" or as ".". That makes the search a quick one.
_CLASSES = b"".join(
    b"t" if byte in _PRINTABLE or 0x80 <= byte < 0xF5 else b"." if byte else b"0"
    for byte in range(256)
)
_MAY_BE_UTF8, _MAY_BE_UTF16 = re.compile(rb"tttttttt+"), re.compile(rb"t0t0t0t0(?:t0)*")
_UTF8 = re.compile(
    rb"(?:[\t\n\r -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3})+"
)
_UTF16 = re.compile(rb"(?:[ -~]\0){4,}")


def is_text(word: int) -> bool:
    data = word.to_bytes(8, "little")
    return bool(_UTF8.fullmatch(data) or _UTF16.fullmatch(data))


def blank_text(pieces: Pieces, mapped: Spans, values: Iterable[str]) -> None:
    """Zero each word of text, and these values. The pieces are of whole words."""
    data, view = pieces.data.tobytes(), pieces.view
    for start, end in _runs(data, pieces.offsets.tolist()):
        first, last = start + 7 & -8, end & -8
        if end - start >= _LONG:
            first = (
                start
                if first - start >= _LEAST_PART and not _points(data, start, mapped)
                else first
            )
            last = end if end - last >= _LEAST_PART and not _points(data, last, mapped) else last
        if first < last:
            view[first:last] = bytes(last - first)
    for value in values:
        for encoding in ("utf-8", "utf-16-le", "latin-1"):
            encoded = value.encode(encoding, "replace")
            if len(encoded) < _LONG or (not value.isascii() and encoding != "utf-8"):
                for found in re.finditer(re.escape(encoded), data):
                    view[found.start() : found.end()] = bytes(len(encoded))


def _runs(data: bytes, seams: list[int]) -> Iterator[tuple[int, int]]:
    """None goes on over a seam, where pieces meet that lie apart in the target."""
    classes = data.translate(_CLASSES)
    for rough, exact in ((_MAY_BE_UTF8, _UTF8), (_MAY_BE_UTF16, _UTF16)):
        for candidate in rough.finditer(classes):
            start, end = candidate.span()
            inner = seams[bisect_right(seams, start) : bisect_left(seams, end)]
            for part in pairwise((start, *inner, end)):
                yield from (found.span() for found in exact.finditer(data, *part))


def _points(data: bytes, at: int, mapped: Spans) -> bool:
    word = int.from_bytes(data[at & -8 : (at & -8) + 8], "little")
    return bool(index_in(mapped, numbers([word]))[0] >= 0)
