"""The small process that holds a target for `sa`, and lets go when `sa` cannot.

It runs in a session of its own, so that what stops `sa` does not stop it. To start quickly, it
imports nothing of `sa` outside this package, and little of Python's library.
"""

TRACER_NAME = "sa-tracer"  # of the tracing thread, by which a second `sa` tells it from a debugger
