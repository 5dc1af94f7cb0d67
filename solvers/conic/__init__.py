"""Linear programs with a convex constraint or cost besides, by Clarabel's interior-point method."""
