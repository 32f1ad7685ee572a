"""The one way in which a result may refer to its VM."""

from typing import Generic, TypeVar

from sa.errors import SaError
from sa.types.record import Image

T = TypeVar("T")


class Tie(Generic[T]):
    """Records that a result keeps for a later question, such as `class_file()`.

    They are no part of its value: a tie does not count in a comparison, and is cut by pickling.
    """

    __slots__ = ("_held",)

    def __init__(self, held: tuple[Image, T] | None = None) -> None:
        self._held = held

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Tie, ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tie)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "<tie to the VM>"

    def follow(self) -> T:
        if self._held is None or self._held[0].is_closed:
            cause = "this reads the VM again, and the result is no longer tied to an open one"
            raise SaError(cause, "Ask for it before the VM is closed or the result is pickled.")
        return self._held[1]
