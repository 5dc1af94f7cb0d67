"""The rules φ_k = 1(τ > k Δc), as the price k of the budget falls from ∞ to 0.

τ = g₁ − g₀ is the effect and Δc = c₁ − c₀ the extra cost. At k = ∞ everyone has their cheaper arm. A person for whom
τ and Δc have the same sign switches arm at k = τ/Δc, and nobody else ever does; this holds for zero and negative
costs, where sorting by τ/Δc does not. People tied at the threshold switch with a common chance.

The path starts one step earlier, from giving everyone the arm that is cheaper on average. That step matters when
noise makes some estimated costs negative, and a budget of 0 would otherwise look impossible.

Estimated spending need not rise along the path. The rule for a budget is at the smallest k that affords it.
"""

from dataclasses import dataclass

import numpy as np

from policybounds.allocation.lottery import rounded


@dataclass(frozen=True, eq=False)
class Ranks:
    """Each person's arm at k = ∞, and the k at which it switches: 0 for never."""

    start: np.ndarray
    price: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, costs: np.ndarray) -> "Ranks":
        """From predictions, with a column each for control and treatment."""
        effect, extra = means[:, 1] - means[:, 0], costs[:, 1] - costs[:, 0]
        with np.errstate(over="ignore"):
            price = np.divide(effect, extra, out=np.zeros(len(effect)), where=extra != 0)
        return cls((extra < 0) | ((extra == 0) & (effect > 0)), rounded(price.clip(0, 1e300)))

    def chances(self, blanket: int, threshold: float, fraction: float) -> np.ndarray:
        """The chance of treatment. An infinite threshold stands for the path's first step."""
        if np.isinf(threshold):
            return blanket + fraction * (self.start.astype(float) - blanket)
        switched = (self.price > threshold) + fraction * (self.price == threshold)
        return np.where(self.start, 1 - switched, switched)


@dataclass(frozen=True, eq=False)
class Stops:
    """Where on the path each budget runs out."""

    value: np.ndarray
    spent: np.ndarray
    threshold: np.ndarray
    fraction: np.ndarray
    """The chance of a switch for people at the threshold."""
    untargeted_share: np.ndarray
    """The share treated when the budget is spent on people picked at random."""
    untargeted_value: np.ndarray
    feasible: np.ndarray
    """Where False, the other fields describe the path's cheapest rule."""


@dataclass(frozen=True, eq=False)
class Path:
    ranks: Ranks
    blanket: int
    """The arm that is cheaper on average."""
    values: np.ndarray
    costs: np.ndarray
    movers: np.ndarray
    """The entries that change arm, in order."""
    changes: np.ndarray
    """Two rows: what each move adds to the value, and to the cost."""
    corners: np.ndarray
    """The number of moves made at each corner of the path."""
    thresholds: np.ndarray
    """k along the step that leaves each corner."""

    @classmethod
    def of(cls, ranks: Ranks, values: np.ndarray, costs: np.ndarray, masses: np.ndarray) -> "Path":
        """`values` and `costs` evaluate the rules: scores, or a model's own predictions."""
        blanket = int(np.argmin(masses @ costs))
        first = np.flatnonzero(ranks.start != blanket)
        later = np.flatnonzero(ranks.price > 0)
        later = later[np.argsort(-ranks.price[later], kind="stable")]
        movers = np.concatenate([first, later])
        signs = np.concatenate([np.full(len(first), 1 - 2 * blanket), 1 - 2 * ranks.start[later]])
        changes = signs * np.array([np.diff(values[movers])[:, 0], np.diff(costs[movers])[:, 0]])
        prices = np.concatenate([np.full(len(first), np.inf), ranks.price[later], [0]])
        corners = np.flatnonzero(np.append(True, prices[1:] != prices[:-1]))
        return cls(ranks, blanket, values, costs, movers, changes, corners, prices[corners])

    def stops(self, budgets: np.ndarray, masses: np.ndarray) -> Stops:
        masses = masses / masses.sum()
        arm_values, arm_costs = masses @ self.values, masses @ self.costs
        moved = np.zeros((2, len(self.movers) + 1))
        np.cumsum(self.changes * masses[self.movers], axis=1, out=moved[:, 1:])
        value = arm_values[self.blanket] + moved[0, self.corners]
        spent = arm_costs[self.blanket] + moved[1, self.corners]

        least_ahead = np.minimum.accumulate(spent[::-1])[::-1]
        feasible = budgets >= least_ahead[0] - 1e-10 * np.abs(spent).max()
        budgets = np.maximum(budgets, least_ahead[0])
        corner = np.searchsorted(least_ahead, budgets, side="right") - 1
        following = np.minimum(corner + 1, len(spent) - 1)
        step = spent[following] - spent[corner]
        fraction = np.divide(budgets - spent[corner], step, out=np.zeros(len(budgets)), where=step > 0)

        extra = arm_costs[1 - self.blanket] - arm_costs[self.blanket]
        dearer = np.clip((budgets - arm_costs[self.blanket]) / extra, 0, 1) if extra > 0 else np.ones(len(budgets))
        share = 1 - dearer if self.blanket else dearer
        return Stops(
            value=value[corner] + fraction * (value[following] - value[corner]),
            spent=np.where(step > 0, budgets, spent[corner]),
            threshold=self.thresholds[corner],
            fraction=fraction,
            untargeted_share=share,
            untargeted_value=arm_values[0] + share * (arm_values[1] - arm_values[0]),
            feasible=feasible,
        )
