"""What the policy masks in each kind of text, and what it leaves readable."""

import pytest

from sa.secrets import rules
from sa.secrets.values import KnownValues


def check(find, marked):
    """The parts between | and | are to be masked, and no others."""
    parts = marked.split("|")
    text = "".join(parts)
    expected = "".join("*" * len(part) if n % 2 else part for n, part in enumerate(parts))
    assert rules.mask(text, find(text)) == expected


@pytest.mark.parametrize(
    "marked",
    [
        "-Dkey=|a=b\nc|",
        "-Dpin=|1234|",
        "-javaagent:/opt/agent.jar=|license=abc|",
        "-agentlib:jdwp=|transport=dt_socket,address=5005|",
        "-agentpath:/opt/libagent.so=|abc|",
        "-Xrunagent:|abc,key=value|",
        "-XX:OnError=|curl -u name:password|",
        "-XX:StartFlightRecording=|name=abc|",
        "-Xmx1g",
        "-XX:+UseZGC",
        "-Dflag",
        "-javaagent:/opt/agent.jar",
        "-XX:MaxRAMPercentage=75.0",
        "-XX:ReservedCodeCacheSize=16m",
        "-XX:CompileCommand=exclude,Crash::main",
        "-XX:HeapDumpPath=/var/dumps",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
    ],
)
def test_options(marked):
    check(rules.option_value, marked)


@pytest.mark.parametrize("marked", ["Main", "app.jar |--token é x|", "Main |a.jar|"])
def test_commands(marked):
    check(rules.program_arguments, marked)


@pytest.mark.parametrize(
    "marked",
    [
        "Exception <a 'java/io/IOException'{0x7}: |a> b\nc|> (0x07ff) \nthrown [a/b.cpp, line 5]",
        "Exception <a 'java/io/IOException': |pin|> (0x07ff) thrown at [/a/b.cpp, line 5]",
        "Exception <a 'java/io/IOException'{0x07ff}: |cut off> (0x1) in the mid|",
        "Exception <a 'java/io/IOException'{0x07ff}> (0x07ff) \nthrown [a/b.cpp, line 5]",
        "Loading shared library |/a/b.so failed, /a/b.so: no such file|",
        "Loaded shared library /lib/libzip.so",
        "Uncommon trap: reason=null_check action=make_not_entrant",
    ],
)
def test_events(marked):
    check(rules.event_message, marked)


@pytest.mark.parametrize(
    "marked",
    [
        "fatal error: Saw Oops: |a, aborting b|, aborting",
        "fatal error: Saw java.lang.IllegalStateException, aborting",
        "Fatal JVMCI error: java.lang.InternalError: |a\nb|",
        "fatal error: OutOfMemory encountered: Java heap space",
        "guarantee(x != nullptr) failed: no code",
    ],
)
def test_fatal_errors(marked):
    check(rules.message_in_fatal_error, marked)


@pytest.mark.parametrize(
    "marked",
    [
        "pool-|postgres://u:hunter2@db/x|-1",
        "as u with |hunter2|",
        "tenant |Zx81kq02mm| of 3",
        "|wörtlich-geheim|",
        "|4711|",
        "main db 8080 true",
    ],
)
def test_parts_of_values_are_known_anywhere(marked):
    settings = {
        "DB=": "postgres://u:hunter2@db/x",
        "-Did=": "eu.Zx81kq02mm.prod",
        "": "--port 8080 --word wörtlich-geheim main",
        "CARD_PIN=": "4711",
        "-Dsafe=": "true",
    }
    check(KnownValues(settings.items()).find, marked)


@pytest.mark.parametrize(
    ("name", "masked"),
    [
        ("pool-s3cr3t-tok", "pool-**********"),
        ("db-s3cr..n-91-7", "db-****..****-7"),
        ("pool-1-thread-1", "pool-1-thread-1"),
    ],
)
def test_a_value_is_found_in_a_name_that_the_kernel_has_cut_short(name, masked):
    known = KnownValues([("TOKEN=", "s3cr3t-token-91"), ("POOL=", "pool-of-threads")])
    assert rules.mask(name, known.find_cut(name)) == masked
