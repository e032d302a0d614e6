"""Devices, and every speed trick. A trick changes how a module computes, never what. `room.py` is the way in."""
