"""The Java heap: its regions, the objects in them, what keeps those alive, and HPROF."""
