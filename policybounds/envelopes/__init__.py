"""Programs to proven bounds: one LP for each part of Θ, and a search over the parts. Start at `engine.py`."""
