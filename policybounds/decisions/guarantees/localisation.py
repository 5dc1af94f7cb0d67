"""Theorem 5.2's step function T_n, its ♭ and ♯ transforms, and δ*.

T_n is T_j on (δ_{j+1}, δ_j], and bounds how far the sample can misjudge a difference between two policies whose regret
is at most δ_j. No regret exceeds φ's range, so that is δ_1, and T_1 serves for all larger δ too.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf, log, sqrt

import numpy as np
import pandas as pd

from policybounds.decisions.guarantees.rademacher import Complexity

# δ_{j+1} / δ_j. The sequence must not depend on the sample.
RATIO = 0.8
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Steps:
    """T_n, with a row of `table` for each step: δ_j, how many policies are in G_n(b·δ_j), and the terms of T_j."""

    table: pd.DataFrame
    a: float

    @classmethod
    def of(cls, complexity: Complexity, regrets: np.ndarray, span: float, level: float, a: float, n: int) -> Steps:
        """`regrets` are at most the sample's, one for each row of `complexity`."""
        rows, past = [], 0
        for j in range(1, _MOST_STEPS + 1):
            delta = (span or 1.0) * RATIO ** (j - 1)
            near = regrets <= (2 - 1 / a) * delta
            rademacher, uniform_bound = complexity.of_differences(near)
            t = sqrt(5 * log((3 / (2 * (1 - level))) ** 0.4 * j))
            total = 2 * rademacher + 3 * t * uniform_bound / sqrt(n) + 2 * complexity.drift
            rows.append((delta, int(near.sum()), rademacher, uniform_bound, t, 2 * complexity.drift, total))
            # A few steps past the crossing are for the picture.
            past += bool(past) or total > (1 - 1 / a) * RATIO * delta
            if past > 5:
                break
        names = ["delta", "policies", "rademacher", "uniform_bound", "t", "level_shares", "T"]
        return cls(pd.DataFrame(rows, columns=names, index=pd.RangeIndex(1, len(rows) + 1, name="j")), a)

    @property
    def delta_star(self) -> float:
        """Just above T_n♯(1 - 1/a)."""
        return self.sharp(1 - 1 / self.a) * (1 + 1e-9)

    def flat(self, sigma: float) -> float:
        """T_n♭(σ): the largest T_n(δ)/δ over δ >= σ. Infinite below the last step, where T_n was not computed."""
        start, stop, height = self._intervals()
        return inf if sigma < start[-1] else float((height / np.maximum(start, sigma))[stop >= sigma].max())

    def sharp(self, eta: float) -> float:
        """T_n♯(η): the least σ with T_n♭(σ) <= η."""
        start, stop, height = self._intervals()
        return float(np.minimum(stop, height / eta)[height > eta * start].max(initial=start[-1]))

    def _intervals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        delta = self.table["delta"].to_numpy()
        return RATIO * delta, np.append(inf, delta[1:]), self.table["T"].to_numpy()
