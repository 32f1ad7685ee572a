"""Classes, methods, their profiles, and Java objects."""
