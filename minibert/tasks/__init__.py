"""One file for each kind of target, and what they share. `task.py` says what a task must tell."""
