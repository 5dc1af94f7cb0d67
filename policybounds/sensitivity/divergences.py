"""Ways to measure how far the population P is from a distribution Q that obeys an assumption.

Each is Σ P·f(Q/P) for a convex f, so a unit of P's mass whose share of Q is priced at w, under a multiplier τ on the
divergence, costs the least of w·r + τ·f(r) over r >= 0.

    share   f(r) = max(1 - r, 0)      the share of people who must change      min(w, τ), for w >= 0
    kl      f(r) = r - 1 - log r      KL(P ‖ Q)                                τ log(1 + w/τ), for w >= -τ
    chi2    f(r) = (1 - r)²/r         χ²(P ‖ Q)                                2√(τ² + τw) - 2τ, for w >= -τ
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import expm1
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Divergence:
    """
    Attributes
    ----------
    tangents : at some ratios r, the a and b for which P·f(Q/P) >= a·P + b·Q.
    unit_cost : of a price w and a multiplier τ.
    spare : what Q's mass costs where P has none, as a multiple of τ.
    as_share : the share that may break a condition, if Q is P restricted to where it holds. That divergence is taken
        from Q to P, since from P to Q it is infinite.
    """

    name: Literal["share", "kl", "chi2"]
    label: str
    most: float
    grid: tuple[float, ...]
    tangents: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    unit_cost: Callable[[np.ndarray, float], np.ndarray]
    spare: float
    as_share: Callable[[float], float]


def _kl_cost(price: np.ndarray, multiplier: float) -> np.ndarray:
    if multiplier == 0:
        return np.zeros_like(price)
    return np.asarray(multiplier * np.log(np.maximum(1 + price / multiplier, 1e-300)))


DIVERGENCES: dict[str, Divergence] = {
    divergence.name: divergence
    for divergence in (
        Divergence(
            "share",
            "share of the population",
            1.0,
            (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5),
            lambda ratio: (np.ones_like(ratio), -np.ones_like(ratio)),
            np.minimum,
            0.0,
            lambda slack: slack,
        ),
        Divergence(
            "kl",
            "KL radius",
            50.0,
            (0, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2),
            lambda ratio: (-np.log(ratio), 1 - 1 / ratio),
            _kl_cost,
            1.0,
            lambda slack: -expm1(-slack),
        ),
        Divergence(
            "chi2",
            "χ² radius",
            1000.0,
            (0, 0.002, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4),
            lambda ratio: (2 / ratio - 2, 1 - 1 / ratio**2),
            lambda price, multiplier: 2 * np.sqrt(np.maximum(multiplier * (multiplier + price), 0)) - 2 * multiplier,
            1.0,
            lambda slack: slack / (1 + slack),
        ),
    )
}
