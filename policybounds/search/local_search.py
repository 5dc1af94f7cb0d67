"""The search for good states at single values of θ, which runs beside branch and bound."""

from collections.abc import Callable, Sequence

import numpy as np

from policybounds.compiler.program import Query
from policybounds.programs.costs import Solution
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime
from policybounds.search.descent import Descent
from policybounds.search.tree import Node, Tree


class LocalSearch:
    """Tries hints, the middles of open parts and seeded random steps; and, if `descends`, a local descent."""

    def __init__(self, tree: Tree, queries: Sequence[Query], hints: Sequence[np.ndarray], descends: bool) -> None:
        self.tree, self.queries, self.hints, self._descends = tree, queries, list(hints), descends
        self._descent: Descent | None = None
        self._random: np.random.Generator | None = None
        self._step_size, self._tries, self._next_descent = 0.1, 0, 0

    def __getstate__(self) -> dict[str, object]:
        # A descent holds the functions of the call that began it. The next call begins its own.
        return {**self.__dict__, "_descent": None}

    @property
    def is_descending(self) -> bool:
        return self._descent is not None and not self._descent.is_done

    def look(
        self, solve: Callable[[Minimiser], Solution], node: Node, best: Solution, is_halving: bool, runtime: Runtime
    ) -> Solution:
        """One round of tries. Returns the best solution so far."""
        tree, whole = self.tree, self.tree.root.domain
        slots = tree.unsettled(whole, self.queries)
        if not len(slots):
            return best
        random = self._random = self._random or np.random.default_rng(runtime.seed)

        def at(theta: np.ndarray) -> Minimiser:
            fixed = tree.snap(slots, theta)[slots]
            return tree.minimiser_on(whole.with_ends(slots, fixed, fixed), self.queries)

        def shaken(theta: np.ndarray, size: float) -> np.ndarray:
            span = np.where(np.isfinite(whole.upper - whole.lower), whole.upper - whole.lower, 1 + np.abs(theta))
            return np.clip(theta + size * span * random.standard_normal(len(theta)), whole.lower, whole.upper)

        if self._descent is not None and self.is_descending:
            self._descent.step(tree.allowance)
            return min(best, self._descent.best, key=lambda solution: solution.value)
        # Thresholds tend to tie in the very middle, where slopes in θ say nothing.
        middle = (
            self.hints.pop()
            if self.hints
            else shaken(node.domain.interior(slots), 0.01 * 0.5 ** (node.depth / len(slots)))
        )
        if (first := at(middle)).program.is_relaxation:
            return best
        found = solve(first)
        self._tries += 1
        smooth = slots[[tree.compiler.parameters.owner[slot].values is None for slot in slots]]
        if (
            self._descends
            and is_halving
            and len(smooth)
            and found.state is not None
            and self._tries > self._next_descent
        ):
            self._descent = Descent(at, solve, smooth, (whole.lower, whole.upper), found)
            self._next_descent = 4 * self._tries + 20
        best = min(best, found, key=lambda solution: solution.value)
        if best.state is not None and is_halving:
            found = solve(at(shaken(best.state.theta, self._step_size)))
            # Rechenberg's rule: the step settles where about one try in five succeeds.
            self._step_size *= 1.5 if found.value < best.value else 1.5**-0.25
            self._step_size = self._step_size if 1e-10 < self._step_size < 1 else 0.1
        return min(best, found, key=lambda solution: solution.value)
