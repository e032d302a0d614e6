"""The papers' tables and the benchmarks. They use minibert as any user would."""
