"""What every plot shares."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
"""Okabe and Ito's colour-blind-safe blue, vermilion, green, orange, purple, sky blue and black."""


def axes(ax: "Axes | None" = None) -> "Axes":
    """The axes to draw on.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, optional
        Returned as it is. Without it, a new figure with constrained layout is made.

    Examples
    --------
    >>> ax = axes()
    >>> axes(ax) is ax
    True
    """
    if ax is not None:
        return ax
    # Importing pyplot takes longer than most bounds do.
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def literal(text: object) -> str:
    """A user's text, which matplotlib will then not read as mathematics."""
    return str(text).replace("$", r"\$")


def legend_label(text: object) -> str:
    """As `literal`, for a legend, which leaves out any label that starts with an underscore."""
    label = literal(text)
    if label.startswith("_"):
        return f" {label}"
    return label
