"""Confidence regions, intervals and tests."""
