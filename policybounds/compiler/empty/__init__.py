"""Cells that the model allows and nobody in the sample is in. Start reading at `cells.py`."""
