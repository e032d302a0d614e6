"""minibert beside its peers, on the same texts and batch sizes, in one run."""
