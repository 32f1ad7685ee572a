"""What `leaks` finds. Sizes are in bytes."""

from typing import NamedTuple

from sa.schema import if_set, json_form


@json_form(instances="count", parts=if_set("parts"))
class RetainedPart(NamedTuple):
    """The objects of one class that lie directly below something in the dominator tree."""

    class_name: str
    instances: int
    retained: int
    objects: int  # that they retain, themselves included
    address: int  # of the one that retains most
    member: str | None  # the field or element that leads to that one, if any does so directly
    parts: "list[RetainedPart] | None"  # largest first; None if it was not opened


@json_form(instances="count", parts=if_set("parts"))
class Holder(NamedTuple):
    """An object in which memory gathers, or several that are held in the same way."""

    class_name: str
    instances: int
    retained: int  # without `nested`
    objects: int  # that make up `retained`
    held_by: str  # one line from a root
    addresses: list[int]  # the largest first
    entries: int | None  # of collections and arrays, in all
    nested: int  # what it retains beside, which is shown under other holders
    is_shared: bool  # others hold the same objects, so `retained` is only what it leads to
    parts: list[RetainedPart] | None


@json_form(instances="count")
class LoaderGroup(NamedTuple):
    """Class loaders of one class that are kept alive in the same way."""

    class_name: str | None  # None for the boot loader
    instances: int
    classes: int  # that they have defined, hidden ones too
    metaspace: int | None  # in use
    metaspace_committed: int | None
    retained: int  # in the heap, by them or by their classes
    held_by: str
    addresses: list[int]  # the one with the most metaspace first
    example: str  # one of those classes: the one that most loaders have defined
    copies: int  # how many of all live loaders have defined a class of that name
    is_alive: bool  # or else a collection may unload them
    is_suspect: bool  # they look like a leak


class Leaks(NamedTuple):
    """Who retains the live heap."""

    holders: list[Holder]  # largest first
    loaders: list[LoaderGroup]  # those that look like a leak
    live_bytes: int
    live_objects: int
    pause_seconds: float


@json_form(class_name="name")
class RetainedByClass(NamedTuple):
    """The live instances of one class, and what they retain."""

    class_name: str
    instances: int
    bytes: int
    retained: int  # by any one of them, and each object once
