"""The search over Θ: branch and bound for the proof, and a local search for states."""
