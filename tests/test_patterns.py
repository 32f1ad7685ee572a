import random

import pytest

from sa.patterns import MethodPattern, parameter_types, source_type

CHAR_AT = ("java.lang.String", "charAt", "(I)C")


@pytest.mark.parametrize(
    "typed",
    [
        "String.charAt",
        "java.lang.String::charAt",
        "java/lang/String.charAt(I)C",
        "java/lang/String::charAt",
        "java.lang.String#charAt(int)",
        "String.charAt(int index)",
        "public char java.lang.String.charAt(int)",
        "java.lang.*",
        "*.charAt",
        "String",
        "charAt",
        "String.char*",
        "  'String.charAt'\r\n",
        "\ufeff“String.charAt”",
        "\tat java.lang.String.charAt(String.java:658)",
        "\tat java.base/java.lang.String.charAt(String.java:1515)",
        "\tat java.lang.String.charAt(java.base@17.0.2/String.java:1515)",
        "at java.base@21.0.1/java.lang.String.charAt(String.java:1) ~[na:na]",
        "at app//java.lang.String.charAt(Unknown Source)",
        "at loader/java.base@9/java.lang.String.charAt(Native Method)",
        "    112   7       3       java.lang.String::charAt (25 bytes)   made not entrant",
        "java.lang.String::charAt @ 2 (25 bytes)",
        "java.lang.String.charAt(I)C+4",
    ],
)
def test_forms_that_people_type_and_paste(typed):
    assert MethodPattern(typed).matches(*CHAR_AT)


@pytest.mark.parametrize(
    "typed",
    ["ring.charAt", "String.char", "String.charAt(J)C", "String.charAt()", "java.util.*", "CharAt"],
)
def test_what_is_not_meant_does_not_match(typed):
    assert not MethodPattern(typed).matches(*CHAR_AT)


@pytest.mark.parametrize(
    ("typed", "method"),
    [
        ("Map.Entry.getKey", ("java.util.Map$Entry", "getKey", "()Ljava/lang/Object;")),
        ("Entry.getKey", ("java.util.Map$Entry", "getKey", "()Ljava/lang/Object;")),
        ("String.<init>(char[])", ("java.lang.String", "<init>", "([C)V")),
        ("A.f(List<Map<K, V>>, String...)", ("A", "f", "(Ljava/util/List;[Ljava/lang/String;)V")),
        ("A$$Lambda.run", ("a.A$$Lambda/0x00007f01", "run", "()V")),
        ("at a.A$$Lambda/0x00007f01.run(Unknown Source)", ("a.A$$Lambda/0x00007f01", "run", "()V")),
        ("A.gru\u0308n", ("A", "grün", "()V")),
        ("Spec.adds two numbers", ("a.Spec", "adds two numbers", "()V")),
        ("at a.Spec.adds two numbers(Spec.kt:7)", ("a.Spec", "adds two numbers", "()V")),
    ],
)
def test_nested_hidden_and_foreign_names(typed, method):
    assert MethodPattern(typed).matches(*method)


def test_a_class_wildcard_leaves_nested_classes_alone():
    assert not MethodPattern("String.*").matches("java.lang.String$Inner", "run", "()V")


def test_any_text_is_a_pattern_and_stars_do_not_backtrack():
    rng = random.Random(1)
    for _ in range(2000):
        typed = "".join(rng.choices("a*.:#/()[];<>$ +L\\", k=rng.randrange(40)))
        assert MethodPattern(typed).matches("a" * 200, "b", "()V") in (True, False)
    assert not MethodPattern("*a" * 30 + "*b").matches("a" * 200, "c", "()V")


def test_descriptors():
    types = parameter_types("(I[[JLa/B;)V")
    assert [source_type(each) for each in types] == ["int", "long[][]", "a.B"]
