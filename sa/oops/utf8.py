"""Writing names in the modified UTF-8 of class files and heap dumps."""


def encode_modified_utf8(text: str) -> bytes:
    if not text.isascii():  # each half of a surrogate pair is encoded by itself
        units = memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")
        text = "".join(map(chr, units))
    return text.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
