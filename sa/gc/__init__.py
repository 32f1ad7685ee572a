"""The collectors, each in a module behind one interface, and reading the objects that they move."""
