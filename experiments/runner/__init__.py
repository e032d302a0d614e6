"""Planning and running cells, and their records."""
