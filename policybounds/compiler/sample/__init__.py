"""The sample as the model sees it: features, cells and the levels of parameters and policies."""
