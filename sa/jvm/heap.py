"""The Java heap."""

from sa.jvm.basics import Basics


class HeapQueries(Basics):
    pass
