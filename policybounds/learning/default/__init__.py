"""The default learner, and the terms that it chooses among."""
