"""The facade that `attach()` and `open_core()` return, put together from one module per topic.

Each query imports its implementation when it is called, so a short run loads only what it uses.
"""

from sa.jvm.basics import Basics
from sa.jvm.classes import ClassQueries
from sa.jvm.code import CodeQueries
from sa.jvm.diff import DiffQueries
from sa.jvm.explore import ExploreQueries
from sa.jvm.footprint import FootprintQueries
from sa.jvm.heap import HeapQueries
from sa.jvm.leaks import LeakQueries
from sa.jvm.profiles import ProfileQueries
from sa.jvm.replay import ReplayQueries
from sa.jvm.report import ReportQueries
from sa.jvm.sampling import SamplingQueries
from sa.jvm.snapshot import SnapshotQueries
from sa.jvm.threads import ThreadQueries


class Jvm(
    ClassQueries,
    CodeQueries,
    DiffQueries,
    ExploreQueries,
    FootprintQueries,
    HeapQueries,
    LeakQueries,
    ProfileQueries,
    ReplayQueries,
    ReportQueries,
    SamplingQueries,
    SnapshotQueries,
    ThreadQueries,
    Basics,
):
    """A HotSpot JVM, live or in a core. Close it, or use it in a `with` block."""
