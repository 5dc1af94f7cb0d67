"""The best policy by a rule."""
