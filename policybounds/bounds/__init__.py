"""From policies to their bounds: the fit, the routes, and what the ends may be called."""
