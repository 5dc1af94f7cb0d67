"""Limits and p-values where levels are many and thin. Start reading at `evidence.py`."""
