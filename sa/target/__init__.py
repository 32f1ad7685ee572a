"""Bytes, mappings, registers and symbols of a process or a core. Knows no VM."""
