"""Compilations in flight, and replay files."""
