"""Profiles, deoptimizations and findings."""

from sa.jvm.basics import Basics


class ProfileQueries(Basics):
    pass
