"""Types of the latents, where they are too many to get a moment each, or depend on the order of thresholds."""
