"""Loaded classes and their class files."""

from sa.jvm.basics import Basics


class ClassQueries(Basics):
    pass
