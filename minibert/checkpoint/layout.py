"""`holds_model` is defined in outputs.py."""

from .outputs import holds_model

__all__ = ["holds_model"]
