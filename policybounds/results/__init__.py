"""Bounds, envelopes and identified sets, as users get them."""
