"""Bands around the envelopes, intervals for parameters, and bounds as an assumption is loosened."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from policybounds.report.plots.envelopes import plot_envelopes, policy_axis
from policybounds.report.plots.figures import COLORS, axes, axes_with_rows, axis_label, legend_label

_BAND, _MOST_BARS = "#C7E0F0", 40
# The characters of labels that fit on one line of a legend.
_LEGEND_WIDTH = 70


def plot_bands(
    policies: pd.DataFrame, envelopes: np.ndarray, bands: np.ndarray, objective: str, label: str, ax: Any = None
) -> Any:
    """`envelopes` and `bands` have a row for each policy, and a column for each end."""
    ax = plot_envelopes(policies, envelopes[:, 0], envelopes[:, 1], objective, {}, ax)
    position, is_numeric = policy_axis(ax, policies, envelopes[:, 0])
    shown, order = _clipped(bands, envelopes), np.argsort(position, kind="stable")
    if is_numeric or len(policies) > _MOST_BARS:
        ax.fill_between(position[order], *shown[order].T, color=_BAND, linewidth=0, zorder=0.5, label=label)
    else:
        ax.vlines(position, *shown.T, color=_BAND, linewidth=min(12, 240 / len(policies)), zorder=0.5, label=label)
    for side, arrow in enumerate("v^"):
        endless = np.isinf(bands[:, side]) & np.isfinite(envelopes[:, side])
        ax.plot(position[endless], shown[endless, side], arrow, color=COLORS[5])
    return _finish(ax)


def plot_limits(table: pd.DataFrame, label: str, ax: Any = None, quantity: str = "value of the parameter") -> Any:
    """One line a row: its confidence interval, if that has a label, and within it the sample's bounds."""
    ax, room = axes_with_rows(ax, list(table.index), quantity)
    thickness = min(10, 0.8 * room)
    ends = table.to_numpy(dtype=float)
    shown, height = _clipped(ends), np.arange(len(table))
    if label:
        ax.hlines(height, shown[:, 0], shown[:, 1], color=_BAND, linewidth=thickness, label=label)
    ax.hlines(height, shown[:, 2], shown[:, 3], color=COLORS[0], linewidth=0.3 * thickness, label="bounds")
    for side, arrow in enumerate("<>"):
        endless = np.isinf(ends[:, side])
        ax.plot(shown[:, 2 + side], height, "|", color=COLORS[0], markersize=thickness)
        ax.plot(shown[endless, side], height[endless], arrow, color=COLORS[0])
    return _finish(ax)


def plot_curves(curves: Mapping[str, pd.DataFrame], argument: str, quantity: str, ax: Any = None) -> Any:
    """A ribbon for each label. Its frame is indexed by the argument, with lower, upper, ci_lower and ci_upper."""
    ax = axes(ax)
    everything = np.concatenate([table.to_numpy(dtype=float) for table in curves.values()])
    for (label, table), color in zip(curves.items(), cycle(COLORS)):
        at = table.index.to_numpy(dtype=float)
        bounds = table[["lower", "upper"]].to_numpy(dtype=float)
        bands = table[["ci_lower", "ci_upper"]].to_numpy(dtype=float)
        ribbon = _clipped(bounds, everything)
        ax.fill_between(at, *ribbon.T, color=color, alpha=0.2, linewidth=0, label=legend_label(label))
        for ends, linestyle in ((bounds, "-"), (bands, ":")):
            shown = _clipped(ends, everything)
            for side, arrow in enumerate("v^"):
                endless = np.isinf(ends[:, side])
                ax.plot(at, np.where(endless, np.nan, ends[:, side]), color=color, linestyle=linestyle)
                ax.plot(at[endless], shown[endless, side], arrow, color=color)
    if any(table["ci_lower"].notna().any() for table in curves.values()):
        ax.plot([], [], color="0.3", linestyle=":", label="confidence band")
    ax.set_xlabel(axis_label(argument))
    ax.set_ylabel(axis_label(quantity))
    return _finish(ax, columns=_legend_columns(curves))


def plot_sensitivity(
    slack: np.ndarray, bounds: Mapping[str, np.ndarray], breakdown: float, names: tuple[str, str], ax: Any = None
) -> Any:
    """`bounds` has, for each policy's label, a row for each slack. `names` label the two axes."""
    ax, everything = axes(ax), np.concatenate(list(bounds.values()))
    for (label, ends), color in zip(bounds.items(), COLORS, strict=False):
        shown = _clipped(ends, everything)
        ax.fill_between(slack, *shown.T, color=color, alpha=0.12, linewidth=0)
        for side, arrow in enumerate("v^"):
            endless = np.isinf(ends[:, side])
            style = {"label": legend_label(label)} if side == 0 else {"linestyle": "--" if len(bounds) > 1 else "-"}
            ax.plot(slack, np.where(endless, np.nan, ends[:, side]), marker=".", color=color, **style)
            ax.plot(slack[endless], shown[endless, side], arrow, color=color)
    if len(bounds) == 1 and everything.min() <= 0 <= everything.max():
        ax.axhline(0, color="0.5", linewidth=0.8)
    if 0 < breakdown <= slack.max():
        ax.axvline(breakdown, color="0.3", linestyle=":", label=f"breakdown at {breakdown:.3g}")
    ax.set_xlabel(axis_label(names[0]))
    ax.set_ylabel(axis_label(names[1]))
    return _finish(ax, columns=_legend_columns(bounds))


def plot_distribution(
    at: np.ndarray, bounds: np.ndarray, bands: np.ndarray | None, quantity: str, label: str, ax: Any = None
) -> Any:
    """A lower end holds up to the next threshold, and an upper end back to the one before."""
    ax = axes(ax)
    if bands is not None:
        lower, upper = np.repeat(bands[:-1, 0], 2), np.repeat(bands[1:, 1], 2)
        ax.fill_between(np.repeat(at, 2)[1:-1], lower, upper, color=_BAND, linewidth=0, label=label)
    ax.step(at, bounds[:, 0], where="post", marker=".", color=COLORS[0], label="lower bound")
    ax.step(at, bounds[:, 1], where="pre", marker=".", color=COLORS[1], label="upper bound")
    ax.set_xlabel("t")
    ax.set_ylabel(axis_label(quantity))
    return _finish(ax)


def _clipped(ends: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """With infinite ends just beyond the finite ones."""
    finite = np.concatenate([part[np.isfinite(part)] for part in (ends, *others)])
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = 0.15 * ((high - low) or abs(high) or 1)
    return np.clip(ends, low - margin, high + margin)


def _legend_columns(labels: Iterable[str]) -> int:
    longest = max(len(label) + 1 for label in labels)
    return min(3, max(1, _LEGEND_WIDTH // longest))


def _finish(ax: Any, columns: int = 3) -> Any:
    ax.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
