"""Kinds of latent variables, each with a list of points on which the brute force is exact.

All thresholds lie on a lattice. An LP's optimum then sits at the corners of the regions that they cut, so the points
are those corners, moved by a hair into each region that meets there.
"""

from dataclasses import dataclass, field
from itertools import combinations, product
from math import inf

import numpy as np

HAIR = 1e-10


@dataclass(frozen=True)
class Family:
    """
    Attributes
    ----------
    support : statements, of which one is drawn. Each determines y, which takes the values 0, 1 and 2.
    conditions : in them {k} is 0, 1 or 2, and {w} is a binary variable.
    values : the terms by which the latents a and b may enter means.
    typical : the points that a simulated population uses.
    laws : for b, whose points are then one to each interval.
    """

    variables: dict
    support: list
    conditions: list
    values: list
    points: list
    typical: list
    thetas: list = field(default_factory=lambda: [{}])
    laws: tuple = ()


def latents(a, b=None):
    return {"a": ("latent", a), "b": ("latent", b or a)}


def grid(a, b=None):
    return [{"a": first, "b": second} for first, second in product(a, a if b is None else b)]


def beside(centres, steps, low=0, high=2):
    return [point for centre in centres for step in steps if low <= (point := centre + step * HAIR) <= high]


def corners(lines):
    """Around each crossing of some lines (p, q, r): p·a + q·b = r, a point in each sector, within (0, 2)²."""
    pairs = (np.array(pair) for pair in combinations(lines, 2) if pair[0][:2] != pair[1][:2])
    crossings = {tuple(np.linalg.solve(pair[:, :2], pair[:, 2]).round(14)) for pair in pairs}
    sectors = HAIR * np.array([(2, 1), (1, 2), (-1, 1), (-4, 1), (-2, -1), (-1, -2), (1, -1), (4, -1)])
    points = (crossing + step for crossing in sorted(crossings) for step in sectors)
    return [{"a": a, "b": b} for a, b in points if 0 < a < 2 and 0 < b < 2]


OUTCOME = ["y == where(d, a, b)"]
SEPARATE = ["a <= {k}", "b > {k}", "a < 1 + {w}", "b >= {k} - {w}"]
VALUES = ["a", "b", "{w} * a", "maximum(b, 1)", "abs(a - 1)", "minimum(a, 2 - a)"]
THRESHOLDS = ["y == 1.0 * (a <= 1) + (b > 1) * d", "y == where(d, a > 1, b < 1) * 2"]
LINES = [(p, q, k) for p, q in ((1, 0), (0, 1)) for k in (0, 1, 2)] + [(1, -1, 0), (1, -1, 1), (1, 2, 2), (1, 2, 3)]
HALVES = [-1.5, -0.5, 0.5, 1.5, 2.5, 3.5]
EIGHTHS, QUARTERS = np.arange(1, 16, 2) / 8, np.arange(1, 8, 2) / 4

FAMILIES = {
    "finite": Family(
        latents({"values": [0, 1, 2]}),
        [*OUTCOME, "y == maximum(a * d, b)"],
        [*SEPARATE, "a == b", "a * b >= {k}", "a != {k}"],
        [*VALUES, "a * b", "select(a, [1, b, {w}])", "a**2 / (1 + b)"],
        grid([0, 1, 2]),
        grid([0, 1, 2]),
    ),
    "pinned": Family(
        latents({"bounds": (0, 2)}),
        [*OUTCOME, "y == where(d, maximum(a, 1), b)"],
        [*SEPARATE, "a < b", "a >= b", "a == {k}"],
        [*VALUES, "maximum(a, b)"],
        grid(beside([0, 1, 2], [-2, -1, 0, 1, 2])),
        grid([0, 1, 2]),
    ),
    "free": Family(
        latents({"bounds": (0, 2)}),
        THRESHOLDS,
        SEPARATE,
        VALUES,
        grid(beside([0, 1, 2], [-1, 1])),
        grid([0.25, 0.5, 1.25, 1.75]),
    ),
    "tied": Family(
        latents({"bounds": (0, 2)}),
        ["y == 1.0 * (a - b <= d) + (a + 2 * b > 3)", "y == 1.0 * (a + 2 * b <= 2 + z * d) + (b > 1)"],
        [*SEPARATE, "a - b <= {w}", "a + 2 * b > 2 + {w}"],
        ["a", "{w} * b", "abs(a - b)"],
        corners(LINES),
        grid([0.3, 0.7, 1.4, 1.9], [0.2, 0.6, 1.15, 1.7]),
    ),
    "unbounded": Family(
        latents({"bounds": (-inf, inf)}, {"bounds": (0, inf)}),
        THRESHOLDS,
        SEPARATE,
        ["minimum(b, 2)", "maximum(minimum(a, 1), 0)"],
        grid(beside([0, 1, 2], [-1, 1], -inf, inf), beside([0, 1, 2], [-1, 1], 0, inf)),
        grid([-3, 0.5, 1.25, 4], [0.5, 1.5, 7]),
    ),
    "finite parameter": Family(
        {**latents({"values": [0, 1, 2]}), "t": ("parameter", {"values": [0, 1, 2]})},
        [*OUTCOME, "y == 1.0 * (a >= t) + (b * d > t)"],
        [*SEPARATE, "a * t >= b", "a == t"],
        ["a * t", "b", "t**2"],
        grid([0, 1, 2]),
        grid([0, 1, 2]),
        [{"t": t} for t in (0, 1, 2)],
    ),
    "moving threshold": Family(
        {**latents({"values": [0, 1]}, {"bounds": (0, 2)}), "t": ("parameter", {"bounds": (0, 2)})},
        ["y == a + (b <= t - d)", "y == 1.0 * (b <= t) + (b > 2 - t * d)"],
        ["b <= 1", "b <= t", "b + t > 1 + {w}", "b <= t * {w}", "b < t + a - 1", "a == {w}"],
        ["a"],
        grid([0, 1], EIGHTHS),
        grid([0, 1], EIGHTHS),
        [{"t": t} for t in QUARTERS],
    ),
    "moving difference": Family(
        {**latents({"bounds": (0, 2)}), "t": ("parameter", {"bounds": (-1, 1)})},
        ["y == 1.0 * (a - b <= t * d) + (a > 1)", "y == 1.0 * (a - b <= t) * (1 + (b <= 1 + t * d))"],
        ["a <= 1", "b > 1", "a - b <= t", "a - b > t - {w}", "a - b <= {w}"],
        ["v"],
        grid(EIGHTHS + 1 / 32, EIGHTHS) + grid(EIGHTHS - 1 / 32, EIGHTHS),
        grid(EIGHTHS + 1 / 32, EIGHTHS),
        [{"t": t} for t in QUARTERS - 1],
    ),
    "law": Family(
        latents({"values": [0, 1, 2]}, {"bounds": (-inf, inf)}),
        ["y == a * (b <= d)", "y == 1.0 * (b <= z - 1) + (a > d)"],
        [*SEPARATE, "b <= a"],
        ["a"],
        grid([0, 1, 2], HALVES),
        grid([0, 1, 2], HALVES),
        laws=("Normal()", "Logistic()", "Uniform(-1, 3)"),
    ),
    "pinned parameter": Family(
        {**latents({"values": [0, 1, 2]}, {"bounds": (0, 1)}), "g": ("parameter", {"bounds": (0, 1), "by": "z"})},
        ["y == a * d", "y == maximum(a, d)"],
        ["b <= at('g', {w})", "b > g", "b <= 0.5", "a <= {k}"],
        ["a", "g", "a * at('g', {w})"],
        grid([0, 1, 2], EIGHTHS[:4]),
        grid([0, 1, 2], EIGHTHS[:4]),
        [{"g": ("z", [0.25, 0.75, 0.5])}],
        laws=("Uniform(0, 1)",),
    ),
}
