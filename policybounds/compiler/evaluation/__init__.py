"""Expressions, evaluated on the table of atoms."""
