"""Who a table's rows stand for.

A row is `counts` people, each with the sampling weight `weights`. The independent *units* are the clusters where
there are any, and otherwise the people. Nothing here expands a count into rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from policybounds.data import Sample


@dataclass(frozen=True, eq=False)
class People:
    counts: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray | None = None
    """Coded 0, 1, ... without gaps."""

    @classmethod
    def of(cls, sample: Sample) -> tuple[np.ndarray, "People"]:
        """The rows that stand for somebody, and their people, with weights that average 1."""
        counts = np.ones(sample.rows, dtype=np.int64) if sample.counts is None else sample.counts
        weights = np.ones(sample.rows) if sample.weights is None else sample.weights / sample.weights.max()
        rows = np.flatnonzero((counts > 0) & (weights > 0))
        scale = np.average(weights[rows], weights=counts[rows])
        return rows, cls(counts, weights / scale, sample.clusters).take(rows)

    def take(self, rows: np.ndarray, counts: np.ndarray | None = None) -> "People":
        """The people of some rows, or `counts` of each row's people."""
        clusters = None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1]
        return People(self.counts[rows] if counts is None else counts, self.weights[rows], clusters)

    @cached_property
    def n(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def masses(self) -> np.ndarray:
        return self.counts * self.weights

    @cached_property
    def unit_counts(self) -> np.ndarray:
        """How many units each line of `unit_totals` stands for."""
        return self.counts if self.clusters is None else np.ones(self.clusters.max(initial=-1) + 1, dtype=np.int64)

    @property
    def units(self) -> int:
        return int(self.unit_counts.sum())

    @cached_property
    def cluster_size(self) -> float:
        """How many people of a typical weight the typical person's unit has."""
        if self.clusters is None:
            return 1.0
        return float(self.mean(np.bincount(self.clusters, self.masses)[self.clusters]) / self.mean(self.weights))

    @property
    def exchangeable(self) -> bool:
        """Whether everyone is independent and weighs the same."""
        return self.clusters is None and bool(np.all(self.weights == self.weights[0]))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.masses @ values / self.masses.sum()

    def unit_totals(self, values: np.ndarray) -> np.ndarray:
        """What one unit adds to the mean of each column of `values`."""
        if self.clusters is None:
            return values * (self.weights / self.masses.sum())[:, None]
        members = (self.clusters, np.arange(len(self.clusters)))
        return sparse.csr_array((self.masses / self.masses.sum(), members)) @ values

    @cached_property
    def unit_shares(self) -> np.ndarray:
        weights = self.weights if self.clusters is None else np.bincount(self.clusters, self.masses)
        return np.asarray(weights / self.masses.sum())

    @property
    def effective_units(self) -> float:
        """Kish's number of equal units that carry as much information."""
        return float(1 / (self.unit_counts @ self.unit_shares**2))

    def facts(self) -> tuple[str, ...]:
        return (f"n = {self.n:,}", *([] if self.clusters is None else [f"{self.units:,} clusters"]))
