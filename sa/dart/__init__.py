"""The Dart VM in JIT mode. It shares targets and types with HotSpot, and knows nothing of it."""

from sa.dart.vm import DartVm

__all__ = ["DartVm"]
