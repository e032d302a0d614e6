"""`Head` is defined in config.py."""

from .config import Head

__all__ = ["Head"]
