"""Strings to token ids. Knows nothing of the network or of files."""
