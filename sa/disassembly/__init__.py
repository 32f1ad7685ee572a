"""Machine code, annotated with what the VM knows about it."""
