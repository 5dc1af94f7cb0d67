"""A compiled program as an LP: its reductions, its minimum, and the proof from the multipliers."""
