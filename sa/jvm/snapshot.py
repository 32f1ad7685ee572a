"""Small cores."""

from sa.jvm.basics import Basics


class SnapshotQueries(Basics):
    pass
