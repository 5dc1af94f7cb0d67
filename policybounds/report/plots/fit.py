"""The sample beside what a model fitted to it."""

from typing import Any

import numpy as np
import pandas as pd

from policybounds.report.plots.figures import COLORS, axes, literal

# More labels than this would overlap, so only the rows that move most are drawn.
_MOST_ROWS = 24


def plot_shares(table: pd.DataFrame, ax: Any = None) -> Any:
    """One line a cell, from its share of the sample to its fitted share. Where means move instead, those."""
    keys = table.loc[:, :"sample_share"].iloc[:, :-1]
    labels = pd.Series([", ".join(f"{key} = {row[key]}" for key in keys) for row in keys.to_dict("records")], dtype=str)
    quantity, name = "share", "share of the sample"
    means = [column.removeprefix("sample_") for column in table if column.startswith("sample_mean_")]
    if means and np.allclose(table["sample_share"], table["fitted_share"], rtol=1e-7, atol=0):
        quantity, name = means[0], f"mean of {means[0].removeprefix('mean_')}"
    sample, fitted = table[f"sample_{quantity}"].to_numpy(), table[f"fitted_{quantity}"].to_numpy()
    ax, rows = _rows(labels.reindex(range(len(table)), fill_value="all"), np.abs(fitted - sample), ax)
    height = np.arange(len(rows))
    ax.hlines(height, sample[rows], fitted[rows], color="0.7", linewidth=1, zorder=1)
    ax.plot(sample[rows], height, "o", color=COLORS[0], fillstyle="none", markersize=8, label="sample")
    ax.plot(fitted[rows], height, "o", color=COLORS[1], markersize=4, label="fitted")
    ax.set_xlabel(literal(name))
    ax.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def plot_misses(table: pd.DataFrame, ax: Any = None) -> Any:
    """One line a moment, as long as its miss in standard errors."""
    misses = (table["miss"] / table["standard_error"]).to_numpy()
    labels = table["statement"] + np.where(table["level"] == "", "", ": ") + table["level"]
    ax, rows = _rows(labels, np.abs(misses), ax)
    height = np.arange(len(rows))
    ax.axvline(0, color="0.7", linewidth=1)
    ax.hlines(height, 0, misses[rows], color=COLORS[1], linewidth=1)
    ax.plot(misses[rows], height, "o", color=COLORS[1], markersize=4)
    ax.set_xlabel("miss, in standard errors")
    return ax


def _rows(labels: pd.Series, sizes: np.ndarray, ax: Any) -> tuple[Any, np.ndarray]:
    """Axes with a label for each row that is drawn, and those rows."""
    ax = axes(ax)
    rows = np.sort(np.argsort(-np.nan_to_num(sizes), kind="stable")[:_MOST_ROWS])
    ax.set_yticks(np.arange(len(rows)), [literal(label) for label in labels.iloc[rows]], fontsize="small")
    ax.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    if len(rows) < len(labels):
        ax.set_ylabel(f"the {len(rows)} of {len(labels):,} that move most")
    ax.spines[["top", "right"]].set_visible(False)
    return ax, rows
