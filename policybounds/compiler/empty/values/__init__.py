"""The values that a column may take in a row that the sample lacks."""
