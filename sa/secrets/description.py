"""Leaving out of a VM's description what may hold a password."""

import re
from dataclasses import replace

from sa.runtime.events import Event
from sa.triage.info import VmInfo

HIDDEN = "<hidden>"
# Only the values that are known to be harmless stay: any other, such as OnError's, is free text.
_HARMLESS = re.compile(
    r"-XX:\w+=-?[\d.]+[kmgtKMGT]?"
    r"|-XX:(Compil\w+|\w+(File|Path|Mode|Heuristics)|NativeMemoryTracking)=.*"
    r"|-Xlog:.*"
    r"|--(add-\w+|enable-native-access|illegal-access|module-path|patch-module)=.*",
    re.DOTALL,
)
_VALUE = re.compile(r"(-Xrun[^:]*:|[^=]*=).+", re.DOTALL)
_EXCEPTION_MESSAGE = re.compile(r"(Exception <a '[^']*'[^:>]*: ).*", re.DOTALL)


def redacted(info: VmInfo) -> VmInfo:
    """Without the program's arguments, the values of options, and the messages of exceptions."""
    # The VM joins the arguments by spaces, so only the first word is surely none of them.
    main, _, arguments = (info.command or "").partition(" ")
    crash = info.crash
    if crash and crash.events:
        crash = replace(crash, events=[_without_message(event) for event in crash.events])
    return info._replace(
        command=f"{main} {HIDDEN}" if arguments else info.command,
        main=main or None,
        arguments=info.arguments and [redacted_option(each) for each in info.arguments],
        crash=crash,
    )


def redacted_option(option: str) -> str:
    valued = None if _HARMLESS.fullmatch(option) else _VALUE.fullmatch(option)
    return valued[1] + HIDDEN if valued else option


def _without_message(event: Event) -> Event:
    return event._replace(text=_EXCEPTION_MESSAGE.sub(rf"\1{HIDDEN}>", event.text))
