"""From the cells of a CSV file or a sheet to its columns."""
