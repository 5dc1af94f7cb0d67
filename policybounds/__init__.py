"""Proven bounds, policy choice and inference for partially identified economic models."""
