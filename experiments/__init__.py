"""The papers' tables and the benchmarks. Apart from the checks of kernels, they use public names only."""
