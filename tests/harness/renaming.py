"""Class files that javac cannot make, from those that it can."""

import random
import re
import zipfile

from tests.harness.java import compiled

_ENTRY_SIZES = {3: 4, 4: 4, 5: 8, 6: 8, 7: 2, 8: 2, 9: 4, 10: 4, 11: 4, 12: 4, 15: 3, 16: 2, 18: 4}
_PIECES = [
    *("adds", "two numbers", "grüßt", "世界", "😀", "e\u0301", "ﬁ", "12", "0x1f", "at", "inline"),
    *("()", "(edge case)", "(int)", "(I)V", "(25 bytes)", "@ 2", "#", "#12", "::", "100%"),
    *" \"'`\\{}]*$+-=,?@\t\n\x1b",
]
# As Kotlin, Spock and Scala name things: three classes, then members.
USUAL_NAMES = [
    "Größe Spec",
    "Spec$100% sure (really)$1",
    "世界#2",
    "toString() returns 42 (edge case)",
    "größe",
    "a b",
    "issue #12 is fixed",
    'says "héllo" twice',
    "is 😀",
    "toString()",
]


def generated_names(seed):
    """Ten names. The JVM forbids only . ; [ / < > in them, and a jar's entry holds no control."""
    rng = random.Random(seed)
    names = {}
    while len(names) < 10:
        name = rng.choice(["", " "]).join(rng.choices(_PIECES, k=rng.randrange(2, 5)))
        if len(names) > 2 or name.isprintable():
            names[name] = None
    return list(names)


def with_texts(class_file, edit):
    """The class file with each text of its constant pool put through `edit`."""
    parts, at, index = [class_file[:10]], 10, 1
    while index < int.from_bytes(class_file[8:10]):
        tag = class_file[at]
        size = 2 + int.from_bytes(class_file[at + 1 : at + 3]) if tag == 1 else _ENTRY_SIZES[tag]
        entry = class_file[at : at + 1 + size]
        if tag == 1:
            units = memoryview(edit(entry[3:].decode()).encode("utf-16-le")).cast("H")
            data = "".join(map(chr, units)).encode("utf-8", "surrogatepass")
            entry = b"\1" + len(data).to_bytes(2) + data
        parts.append(entry)
        at, index = at + 1 + size, index + 1 + (tag in (5, 6))
    return b"".join([*parts, class_file[at:]])


def odd_names_jar(path, names):
    """fixtures/programs/OddNames.java, with these names."""

    def rename(text):
        return re.sub(r"Q(\d)Q", lambda found: names[int(found[1])], text)

    with zipfile.ZipFile(path, "w") as jar:
        for each in compiled("OddNames").glob("odd/*.class"):
            jar.writestr(f"odd/{rename(each.name)}", with_texts(each.read_bytes(), rename))
    return path
