"""Compilations and their replay files."""

from sa.jvm.basics import Basics


class ReplayQueries(Basics):
    pass
