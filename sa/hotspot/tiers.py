"""The levels of compilation."""

PROFILING_TIER = 3
C2_TIER = 4  # a JVMCI compiler's too
UNCOUNTED_TIERS = (1, C2_TIER)
