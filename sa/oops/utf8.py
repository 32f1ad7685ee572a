"""The modified UTF-8 of symbols, class files and heap dumps."""

from sa.errors import Damaged


def decode_modified_utf8(data: bytes) -> str:
    if data.isascii():
        return data.decode()
    try:
        units = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise Damaged("a name is not valid UTF-8") from error
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def encode_modified_utf8(text: str) -> bytes:
    if not text.isascii():  # each half of a surrogate pair is encoded by itself
        units = memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")
        text = "".join(map(chr, units))
    return text.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
