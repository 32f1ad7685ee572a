"""Looking around: addresses, types and live samples."""

from sa.jvm.basics import Basics


class ExploreQueries(Basics):
    pass
