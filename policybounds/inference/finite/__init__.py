"""Bounds over an exact confidence region, which hold at every sample size."""
