"""Rules over many arms, and their value."""
