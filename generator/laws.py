"""Laws of the shocks, as finite populations.

The plane is cut where either shock, or their difference, is -1, 0 or 1. One point stands for each region, at its mean
and with its probability. Generated expressions are affine on each region, so their means are those under the law.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special, stats

CUTS = (-1, 0, 1)
CORRELATION = 0.5
# Beyond this the logistic law, whose tails are the heaviest, has less mass than a rounding error.
REACH = 38
# Gauss-Legendre with this many nodes is exact to rounding for these densities on a triangle of side 1.
NODES = 12
# Rounding here makes the uniform law's probabilities dyadic, so that its population can be counted.
DECIMALS = 15


@dataclass(frozen=True)
class Law:
    """A joint law of two shocks with equal marginals. Only a law that takes its ends as arguments can change units."""

    family: str
    arguments: str
    density: Callable[[np.ndarray], np.ndarray]
    is_bounded: bool = False


@dataclass(frozen=True)
class Regions:
    """The mean of each shock on each region, one column a shock, and the regions' probabilities."""

    means: np.ndarray
    probabilities: np.ndarray


@cache
def regions(law: Law, n_shocks: int) -> Regions:
    nodes, weights = _quadrature()
    masses = weights * law.density(nodes)
    compared = [nodes[:, 0]]
    if n_shocks == 2:
        compared += [nodes[:, 1], nodes[:, 0] - nodes[:, 1]]
    sides = [np.digitize(values, CUTS) for values in compared]
    region = np.ravel_multi_index(sides, dims=[len(CUTS) + 1] * len(sides))
    probabilities = _totals(region, masses)
    is_possible = probabilities > 0
    sums = np.column_stack([_totals(region, masses * nodes[:, shock]) for shock in range(n_shocks)])
    means = sums[is_possible] / probabilities[is_possible, None]
    return Regions(means=means.round(DECIMALS), probabilities=probabilities[is_possible].round(DECIMALS))


def _totals(region: np.ndarray, values: np.ndarray) -> np.ndarray:
    # np.sum adds in pairs, which keeps the digits that np.bincount loses over a million terms.
    return np.array([values[region == number].sum() for number in range(region.max() + 1)])


def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on the two triangles of each unit square, so that no cut crosses a triangle."""
    roots, weights = special.roots_sh_legendre(NODES)
    along = np.repeat(roots, NODES)
    across = along * np.tile(roots, NODES)
    triangle_weights = along * np.outer(weights, weights).ravel()
    square = np.vstack([np.column_stack([along, across]), np.column_stack([across, along])])
    steps = np.arange(-REACH, REACH)
    corners = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 1, 2)
    return (corners + square).reshape(-1, 2), np.tile(triangle_weights, 2 * len(corners))


LAWS = {
    "uniform": Law(
        family="Uniform",
        arguments="index(-2), index(2)",
        density=lambda u: stats.uniform.pdf(u, loc=-2, scale=4).prod(axis=1),
        is_bounded=True,
    ),
    "normal": Law(family="Normal", arguments="", density=lambda u: stats.norm.pdf(u).prod(axis=1)),
    "correlated normal": Law(
        family="Normal",
        arguments=f"corr={CORRELATION}",
        density=stats.multivariate_normal(cov=[[1, CORRELATION], [CORRELATION, 1]]).pdf,
    ),
    "logistic": Law(family="Logistic", arguments="", density=lambda u: stats.logistic.pdf(u).prod(axis=1)),
}
