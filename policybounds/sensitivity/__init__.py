"""Bounds as one assumption is loosened."""
