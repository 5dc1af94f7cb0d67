"""The models, tables and simulated designs that the tests and the benchmarks share. It is not shipped."""
