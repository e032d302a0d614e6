"""A fit. `fit.py` has its steps in order, and each other file has one of them."""
