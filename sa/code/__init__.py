"""The code cache: compiled methods, their scopes, and their machine code."""
