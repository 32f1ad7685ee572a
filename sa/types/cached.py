"""`cached_property` for records, of which a walk makes tens of thousands."""

import functools
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's own takes a lock, which costs as much as reading the record."""

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            setattr(instance, self.attrname, value := self.func(instance))
            return value
