"""The plots of results, which import Matplotlib only when they are drawn."""
