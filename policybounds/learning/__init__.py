"""Folds, learners, propensities and held-out scores."""
