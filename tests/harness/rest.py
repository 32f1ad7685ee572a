"""A VM that has come to rest.

When a program prints READY, its compilers are still at work and its main thread still loads the
classes that it needs to sleep. A core of that moment may hold a half-made class or nmethod.
"""

from contextlib import contextmanager

from tests.harness.hangs import settle
from tests.harness.java import running


@contextmanager
def resting(*arguments, **options):
    """`running`, for a program that is idle once it is ready."""
    with running(*arguments, **options) as java:
        settle(java.pid)
        yield java
