"""Threads, crashes, properties and performance counters."""

from sa.jvm.basics import Basics


class ThreadQueries(Basics):
    pass
