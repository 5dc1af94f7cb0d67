"""The rules φ_k = 1(τ > k Δc), as the price k of the budget falls from ∞ to 0.

τ = g₁ − g₀ is the effect and Δc = c₁ − c₀ the extra cost. At k = ∞ everyone has their cheaper arm. A person for whom
τ and Δc have the same sign switches arm at k = τ/Δc, and nobody else ever does; this holds for zero and negative
costs, where sorting by τ/Δc does not. People tied at the threshold switch with a common chance.

The path starts one step earlier, from giving everyone the arm that is cheaper on average. That step matters when
noise makes some estimated costs negative, and a budget of 0 would otherwise look impossible.

Estimated spending need not rise along the path. The rule for a budget is at the smallest k that affords it.

Each fold has its own path and spends the budget itself. Under one k for all, a fold's share of the budget would
depend on the later folds' models, and so on its own outcomes, which biases the curve where effects are nearly equal.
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

    def trace(self, masses: np.ndarray) -> "Trace":
        masses = masses / masses.sum()
        arm_values, arm_costs = masses @ self.values, masses @ self.costs
        moved = np.zeros((2, len(self.movers) + 1))
        np.cumsum(self.changes * masses[self.movers], axis=1, out=moved[:, 1:])
        value = arm_values[self.blanket] + moved[0, self.corners]
        schedule = Schedule(self.blanket, self.thresholds, arm_costs[self.blanket] + moved[1, self.corners])
        return Trace(schedule, value, arm_values, arm_costs)


@dataclass(frozen=True, eq=False)
class Schedule:
    """The threshold and the spending at a path's corners: all that is needed to apply its rule at any budget."""

    blanket: int
    thresholds: np.ndarray
    spent: np.ndarray

    def locate(self, budgets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The last corner that each budget affords, the fraction of the next step that it buys, and what it spends.

        No budget may be below the least spending.
        """
        spent = self.spent
        least_ahead = np.minimum.accumulate(spent[::-1])[::-1]
        corner = np.searchsorted(least_ahead, budgets, side="right") - 1
        following = np.minimum(corner + 1, len(spent) - 1)
        step = spent[following] - spent[corner]
        fraction = np.divide(budgets - spent[corner], step, out=np.zeros(len(budgets)), where=step > 0)
        return corner, fraction, np.where(step > 0, budgets, spent[corner])


@dataclass(frozen=True, eq=False)
class Trace:
    """The spending and the value at a path's corners, for one weighting of the people."""

    schedule: Schedule
    value: np.ndarray
    arm_values: np.ndarray
    arm_costs: np.ndarray

    def stops(self, budgets: np.ndarray) -> Stops:
        value, blanket = self.value, self.schedule.blanket
        corner, fraction, spent = self.schedule.locate(budgets)
        following = np.minimum(corner + 1, len(value) - 1)

        extra = self.arm_costs[1 - blanket] - self.arm_costs[blanket]
        dearer = np.clip((budgets - self.arm_costs[blanket]) / extra, 0, 1) if extra > 0 else np.ones(len(budgets))
        share = 1 - dearer if blanket else dearer
        return Stops(
            value=value[corner] + fraction * (value[following] - value[corner]),
            spent=spent,
            threshold=self.schedule.thresholds[corner],
            fraction=fraction,
            untargeted_share=share,
            untargeted_value=self.arm_values[0] + share * (self.arm_values[1] - self.arm_values[0]),
        )


@dataclass(frozen=True, eq=False)
class Spending:
    """All the folds' stops. A budget below `least` gets the cheapest rule."""

    folds: list[Stops]
    shares: np.ndarray
    least: float

    @classmethod
    def of(cls, paths: list[Path], masses: np.ndarray, budgets: np.ndarray) -> "Spending":
        traces, shares = trace_folds(paths, masses)
        allowances, least = divide_budgets([trace.schedule for trace in traces], shares, budgets)
        folds = [trace.stops(allowance) for trace, allowance in zip(traces, allowances, strict=True)]
        return cls(folds, shares, least)

    def mean(self, field: str) -> np.ndarray:
        """A field of `Stops`, over the folds."""
        return self.shares @ np.array([getattr(stops, field) for stops in self.folds])


def trace_folds(paths: list[Path], masses: np.ndarray) -> tuple[list[Trace], np.ndarray]:
    """Each fold's trace, and its share of the people. `masses` runs through the paths' entries in order."""
    parts = np.split(masses, np.cumsum([len(path.values) for path in paths[:-1]], dtype=int))
    shares = np.array([part.sum() for part in parts]) / masses.sum()
    return [path.trace(part) for path, part in zip(paths, parts, strict=True)], shares


def divide_budgets(schedules: list[Schedule], shares: np.ndarray, budgets: np.ndarray) -> tuple[np.ndarray, float]:
    """What each fold may spend, as folds by budgets, and the least that all can spend together."""
    # A fold that cannot spend as little as the budget spends its least, and the others make up for it.
    floors = np.array([schedule.spent.min() for schedule in schedules])
    levels = np.sort(floors)
    totals = np.maximum(levels[:, None], floors) @ shares
    common = np.where(budgets >= levels[-1], budgets, np.interp(budgets, totals, levels))
    return np.maximum(common, floors[:, None]), float(totals[0])
