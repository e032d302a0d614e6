"""`without_values` is defined in tensors.py."""

from .tensors import without_values

__all__ = ["without_values"]
