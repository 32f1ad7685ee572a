"""Compiled code."""

from sa.jvm.basics import Basics


class CodeQueries(Basics):
    pass
