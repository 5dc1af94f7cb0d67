"""Policy choice, and what can be guaranteed about it."""
