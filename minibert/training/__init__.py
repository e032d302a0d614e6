"""`loop.py` is the training loop. `trainer.py` runs it in epochs, with early stopping, progress and resuming."""
