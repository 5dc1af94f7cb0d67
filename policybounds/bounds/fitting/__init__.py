"""Whether the sample fits the model, and if not, the distributions near it that do."""
