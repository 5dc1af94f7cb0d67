"""Model and columns to cells, cells to atoms, atoms to a program. Start reading at `compiler.py`."""
