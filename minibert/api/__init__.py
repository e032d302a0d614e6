"""`Bert`, the estimators, and the functions that train: what `minibert/__init__.py` names."""
