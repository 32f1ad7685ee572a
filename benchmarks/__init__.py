"""Whole-process timings of `sa` beside its peers: `python -m benchmarks [AREA...]`."""
