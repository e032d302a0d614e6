"""The training loop is `loop.py`. The other files sit around it, and make it a run: epochs, scores, saves, progress."""
