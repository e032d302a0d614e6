"""One file for each kind of target. `task.py` says what a task must tell, and `kinds.py` names them all."""
