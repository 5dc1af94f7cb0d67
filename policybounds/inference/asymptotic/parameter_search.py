"""The least verdict over the parts of Θ.

The population's bound is attained in one order of the thresholds, and that order's own limit covers it. So the least
limit over the orders needs no correction for their number, and certificates are never pooled across them. The same
holds for the largest p-value (Berger's intersection-union test).

A part is dropped whole only on a strict verdict about its relaxation. The true order has a fixed number of ancestors,
and a strict verdict's error probability vanishes with n, so pruning costs no coverage in the limit. Where parameters
are halved no part is ever exact, and every verdict is strict.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from math import inf
from time import monotonic

import numpy as np

from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.program import Program, Query
from policybounds.inference.asymptotic.verdicts import Verdict
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree


class PinnedSlotHalved(Exception):
    """A pinned parameter enters nonlinearly, so it is better substituted than searched over."""


@dataclass
class ParameterSearch:
    """
    Parameters
    ----------
    judge : takes a program's minimiser, and the best verdict so far.
    best : verdicts above this are of no interest.
    enough : the search ends at the first exact program whose verdict is below this.
    is_yes_or_no : only that matters, so a rough verdict below `enough` will do.
    is_pinned : tells whether any of some slots is pinned by moments without latents.
    """

    tree: Tree
    queries: Sequence[Query]
    judge: Callable[[Minimiser, float], Verdict]
    runtime: Runtime
    is_pinned: Callable[[np.ndarray], bool]
    best: float = inf
    enough: float = -inf
    is_yes_or_no: bool = False

    def __post_init__(self) -> None:
        self.is_complete, self.is_halving, self.failed = True, False, 0.0
        self._least, self._order = inf, count()
        self._open: list[tuple[float, int, int, Node, Program, Verdict]] = []

    def run(self, hints: Sequence[Domain] = ()) -> float:
        """`hints` are parts of Θ that are worth judging first."""
        started = monotonic()
        self._push(self.tree.root)
        for domain in hints if self._open[0][4].is_relaxation else ():
            if self._least >= self.enough:
                self._try(domain, strict=False)
        while self._open and self._least >= self.enough:
            *_, node, program, verdict = heapq.heappop(self._open)
            if self.is_complete and node is not self.tree.root and self.runtime.is_spent(started):
                self.is_complete = False
            if not self.is_complete:
                self._close(verdict, verdict.proven(strict=True, resample=False))
                continue
            try:
                if program.is_relaxation:
                    self._cut(node, program, verdict)
                else:
                    self._settle(verdict, strict=False)
            except KeyboardInterrupt:
                self.runtime.interrupt()
                self.is_complete = False
                self._close(verdict, verdict.proven(strict=True, resample=False))
        return self._least

    @property
    def has_parts_left(self) -> bool:
        return bool(self._open)

    def _push(self, node: Node) -> None:
        minimiser = self.tree.minimiser(node, self.queries)
        program = minimiser.program
        if len(program.open_slots) and self.is_pinned(program.open_slots):
            raise PinnedSlotHalved
        verdict = self.judge(minimiser, self.best)
        # Rounding lets equal verdicts tie, which sends the search deeper.
        key = float(f"{max(verdict.rough(False), verdict.rough(True)):.6g}")
        heapq.heappush(self._open, (key, -node.depth, next(self._order), node, program, verdict))

    def _close(self, verdict: Verdict, value: float) -> None:
        self._least, self.failed = min(self._least, value), max(self.failed, verdict.failed)

    def _is_dropped(self, verdict: Verdict, threshold: float, resample: bool) -> bool:
        if verdict.rough(True) < threshold or (value := verdict.proven(strict=True, resample=resample)) < threshold:
            return False
        self._close(verdict, value)
        return True

    def _settle(self, verdict: Verdict, strict: bool) -> None:
        if not any(self._is_dropped(verdict, self.best, resample) for resample in (False, True)):
            rough = verdict.rough(strict)
            value = rough if self.is_yes_or_no and rough < self.enough else verdict.proven(strict, resample=True)
            self._close(verdict, value)
            self.best = min(self.best, value)

    def _cut(self, node: Node, program: Program, verdict: Verdict) -> None:
        owners = self.tree.compiler.parameters.owner
        is_halved = program.branching_hyperplane is None and any(owners[slot].bounds for slot in program.open_slots)
        threshold = self.best - (verdict.tolerance if is_halved else 0)
        if any(self._is_dropped(verdict, threshold, resample) for resample in (False, True)):
            return
        if is_halved:
            self.is_halving = True
            self._try(point_of(self.tree, node.domain.interior(self.tree.unsettled(node.domain))), strict=True)
        children = self.tree.children(node, program.branching_hyperplane, program.open_slots)
        if not children and program.branching_hyperplane is None:
            self._close(verdict, verdict.proven(strict=True, resample=True))
        for child in children:
            self._push(child)

    def _try(self, domain: Domain, strict: bool) -> None:
        """One more exact program can only lower the result, but it lets parts be dropped sooner."""
        minimiser = self.tree.minimiser_on(domain, self.queries)
        if not minimiser.program.is_relaxation:
            self._settle(self.judge(minimiser, self.best), strict)


def point_of(tree: Tree, theta: np.ndarray) -> Domain:
    """Θ with enough slots fixed at `theta` to make its program exact."""
    slots = tree.unsettled(tree.root.domain)
    point = tree.snap(slots, theta)[slots]
    return tree.root.domain.with_ends(slots, point, point)
