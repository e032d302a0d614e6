"""Baselines, intervals and the report: what tells whether a score is good, and can be believed."""
