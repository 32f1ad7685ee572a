"""The running VM: threads, frames, locks, event rings and counters."""
