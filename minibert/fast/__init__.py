"""Speed tricks. A trick changes how a module computes, never what. `acceleration.py` is the way in."""
