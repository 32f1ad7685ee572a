"""The version of sa, which the package and each snapshot carry."""

__version__ = "0.1.0"
