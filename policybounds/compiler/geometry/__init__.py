"""Polyhedra: regions of the continuous latents, and parts of Θ."""
