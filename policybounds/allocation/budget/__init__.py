"""The value of a rule at each budget."""
