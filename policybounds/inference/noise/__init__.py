"""The noise of a sample mean: its independent units, its levels, and the margins that follow."""
