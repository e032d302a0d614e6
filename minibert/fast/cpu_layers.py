"""`has_onednn` lives in `runtime.py`."""

from ..runtime import has_onednn

__all__ = ["has_onednn"]
