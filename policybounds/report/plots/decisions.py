"""Level sets on the envelopes, and the step function of Russell's Figure 4."""

from typing import Any

import numpy as np
import pandas as pd

from policybounds.report.plots.envelopes import plot_envelopes, policy_axis
from policybounds.report.plots.figures import COLORS, axes


def plot_level_set(
    policies: pd.DataFrame,
    lower: np.ndarray,
    upper: np.ndarray,
    table: pd.DataFrame,
    delta: float,
    objective: str,
    ax: Any = None,
) -> Any:
    """`table` has the columns inner and outer, and may have lower_min and lower_max."""
    ax = plot_envelopes(policies, lower, upper, objective, {}, ax)
    position, inner, outer = policy_axis(ax, policies, lower)[0], table["inner"].to_numpy(), table["outer"].to_numpy()
    if "lower_min" in table:
        ends = [
            np.clip(table[name], *ax.get_ylim()) if np.isinf(table[name]).any() else table[name]
            for name in ("lower_min", "lower_max")
        ]
        ax.vlines(position, *ends, color=COLORS[0], linewidth=1, label="band for $I_{lb}$")
    size = 9 if len(policies) <= 40 else 4
    for rows, label, face in ((inner, "surely", COLORS[2]), (outer & ~inner, "maybe", "none")):
        style = {"markersize": size, "markerfacecolor": face, "markeredgecolor": COLORS[2], "zorder": 1.95}
        ax.plot(position[rows], lower[rows], "s", label=f"{label} within δ = {delta:.3g}", **style)
    ax.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def plot_steps(start: np.ndarray, stop: np.ndarray, height: np.ndarray, a: float, star: float, ax: Any = None) -> Any:
    """T_n is `height` on each (start, stop], and the first step goes on for ever."""
    ax = axes(ax)
    right = min(max(stop[0], 1.3 * star), 3 * star)
    ax.hlines(height, start, np.append(max(right, stop[0]), stop[1:]), color=COLORS[0], linewidth=2, label="$T_n(δ)$")
    ax.plot(stop[1:], height[1:], "o", color=COLORS[0], markersize=4)
    ax.plot([0, right], [0, right], color="0.6", linewidth=1, label="δ")
    ax.plot([0, right], [0, right * (1 - 1 / a)], color=COLORS[1], linewidth=1, label=f"(1 − 1/a)δ, a = {a:g}")
    ax.axvline(star, color=COLORS[2], linestyle="--", linewidth=1, label=f"δ* = {star:.3g}")
    ax.set(xlim=(0, right), ylim=(0, 1.6 * height.max() or right), xlabel="δ")
    ax.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
