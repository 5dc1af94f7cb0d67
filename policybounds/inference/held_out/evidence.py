"""What held-out rows prove about one program's minimum in the population.

Among many thin levels, the sample's own multipliers pick those that err most, and resampling cannot undo that. But any
multipliers give a valid bound. So they are chosen on one block of the sample, and the next block's scores are averaged:
the limit is then that of one mean.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from math import inf

import numpy as np

from policybounds.compiler.arrays import product
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Program
from policybounds.inference.asymptotic.targets import Target
from policybounds.inference.held_out.blocks import BLOCKS, Blocks
from policybounds.inference.held_out.fold import Fold, Scores
from policybounds.inference.noise.sampling import Sampling
from policybounds.inference.noise.tails import OneNormal, Spread, normal_critical, normal_tail
from policybounds.programs.grouping.strata import Strata
from policybounds.programs.minimiser import Minimiser

# In a block with a third of this many observations, an event's share is known well enough to be treated as linear.
_THICK = 100
# Under a true model, each level adds a term like ab + bc + ca in the blocks' errors. Five such have this skewness.
_SKEWNESS_OF_A_CIRCLE = 0.52
# A poor forecast can give a limit worse than that without any moment. This share of α, for 2% in length, allows both.
_FOR_NO_MULTIPLIERS = 0.1


class Folds:
    """One program's blocks, which all its targets share."""

    def __init__(self, minimiser: Minimiser, blocks: Blocks, is_dropped: np.ndarray, sampling: Sampling) -> None:
        self._sampling = sampling
        self.program, strata = minimiser.program, Strata(minimiser.program)
        filled = [block for block in range(BLOCKS) if blocks.counts[block].any()]
        self.folds = [Fold(minimiser, strata, blocks, block, is_dropped) for block in filled]

    @staticmethod
    def dropped_moments(compiler: Compiler, program: Program, blocks: Blocks) -> np.ndarray | None:
        """Those that are thin, and that chance in the levels' shares could make fail. They get no multiplier.

        None if a thin moment multiplies θ by something random, so that no multipliers can be fixed beforehand.
        """
        moments, cells = program.moments, program.cells
        (event, cell), (row, own_event) = moments.event_cells, moments.row_events
        is_thin = np.bincount(row, (np.bincount(event, cells.observations[cell]) < _THICK)[own_event], len(moments)) > 0
        if is_thin[blocks.levels.random_coefficients(program)[0]].any():
            return None
        is_exact = np.array([blocks.levels.holds_for_any_shares(statement) for statement in compiler.moments])
        return np.asarray(is_thin & ~is_exact[moments.statement])

    def limit(self, target: Target, scores: list[Scores]) -> tuple[float, Spread]:
        """As `estimate`, for a mean among the people in the objective's observed event.

        Strata may go whole into the blocks. So each counts as far as it has those people, and the differences between
        the blocks' own means are noise too.
        """
        cells = self.program.cells
        event = self.program.payoffs[0].event_cells if target.is_payoff else None
        is_counted = np.ones(cells.features.rows, dtype=bool) if event is None else event[cells.of_row]
        masses = np.array([fold.share * (fold.counts * fold.weights) @ is_counted for fold in self.folds])
        shares = np.array([fold.share for fold in self.folds])
        parts = shares if event is None else masses / masses.sum()
        value = float(product(parts, np.array([own.value for own in scores])).sum())
        if not np.isfinite(value):
            return -inf, Spread(0.0)
        pooled = []
        for own, part, share in zip(scores, parts, shares, strict=True):
            scaled = own.times(part / share)
            between = is_counted * product(float(part > 0), own.value - value) / masses.sum()
            pooled.append(scaled._replace(of_rows=scaled.of_rows + between))
        return self.estimate(pooled, is_counted)

    def estimate(self, scores: list[Scores], is_counted: np.ndarray | bool = True) -> tuple[float, Spread]:
        """The mean over the blocks, and its noise. It may be a mean among some rows only."""
        pairs = list(zip(self.folds, scores, strict=True))
        value = sum(fold.share * own.value for fold, own in pairs)
        if not np.isfinite(value):
            return -inf, Spread(0.0)
        clusters, usual = self.program.cells.features.sample.clusters, 1 / self.program.cells.features.effective_size
        terms = [fold.share * fold.weights * own.of_rows for fold, own in pairs]
        copies = [fold.counts for fold in self.folds]
        if clusters is not None:
            is_seen = clusters >= 0
            totals = np.bincount(clusters[is_seen], np.sum(np.multiply(terms, copies), axis=0)[is_seen])
            terms, copies = [totals], [np.ones(len(totals))]
        # Each block's own mean was taken out.
        units = float(np.sum(copies))
        freedom = units - len(pairs)
        if freedom < 1:
            return value, Spread(inf)
        factor: np.ndarray | float = np.sqrt(units / freedom)
        if clusters is not None:
            shares = self._cluster_shares(is_counted)
            if np.count_nonzero(shares) == 1:
                return value, Spread(inf)
            # A cluster pulls the mean toward itself by its share, which hides as much of its error.
            factor, freedom = np.maximum(factor, 1 / (1 - shares)), min(freedom, max(1 / (shares @ shares) - 1, 1))
        terms = [own * factor for own in terms]
        seen = np.concatenate([own[count > 0] for own, count in zip(terms, copies, strict=True)])
        terms += [usual * own.of_points for own in scores]
        copies += [fold.prior for fold in self.folds]
        spread = Spread.of(np.concatenate(terms), np.concatenate(copies), freedom)
        totals = np.sum([fold.counts * own.of_rows for fold, own in pairs], axis=0)
        influence = totals / np.maximum(self.program.cells.features.observations, 1)
        missed = [product(self._missed_shares(fold, usual), own.of_unseen) for fold, own in pairs]
        missed.append(self._sampling.missed_clusters(influence))
        spread = spread.with_missed(missed=np.concatenate(missed), seen=seen)
        return value, replace(spread, bias=self._sampling.bias(influence))

    def _cluster_shares(self, is_counted: np.ndarray | bool) -> np.ndarray:
        """Each one's part of the weight of some rows."""
        features = self.program.cells.features
        assert features.sample.clusters is not None and features.masses is not None
        masses = np.bincount(
            features.sample.clusters[features.is_seen], (features.masses * is_counted)[features.is_seen]
        )
        return np.asarray(masses / masses.sum())

    def _missed_shares(self, fold: Fold, usual: float) -> np.ndarray:
        """What a unit in each empty cell could weigh, beyond the made-up observation that it may have."""
        squares = self._sampling.missed_share[fold.unseen] ** 2 - fold.is_foreseen * usual**2
        return np.sqrt(np.maximum(squares, 0))

    @cached_property
    def score(self) -> float:
        """The standard normal's value at which the program is just not rejected; 0 if nothing speaks against it."""
        value, spread = self.estimate([fold.misfit for fold in self.folds])
        # A skewness moves a quantile as a third of it in `Spread.skew` does (Cornish and Fisher).
        spread = replace(spread, skew=spread.skew + _SKEWNESS_OF_A_CIRCLE * spread.error / 3)
        return spread.score(value) if value > 0 and 0 < spread.error < inf else 0.0


class HeldOut:
    """As `DualCertificates`."""

    failed, scheffe = 0.0, OneNormal()

    def __init__(self, folds: Folds, target: Target) -> None:
        self.target, self._folds, program = target, folds, folds.program
        self.floor = target.floor(program)
        self._value, self._spread, self.chance, self.scale = -inf, Spread(0.0), 0.0, 1.0
        self._plain_value, self._plain_spread = -inf, Spread(0.0)
        if target.sign and not (target.cost(program, program.cells.shares).lines[:, :, 0] == -inf).any():
            scores = [fold.limit(target) for fold in folds.folds]
            self._value, self._spread = folds.limit(target, scores)
            self.chance = sum(fold.share * own.chance for fold, own in zip(folds.folds, scores, strict=True))
            self.scale = self._spread.error
            plain = [fold.plain_limit(target) for fold in folds.folds]
            self._plain_value, self._plain_spread = folds.limit(target, plain)

    @property
    def has_optimum(self) -> bool:
        return self._value > -inf

    @property
    def error(self) -> float:
        return self._spread.error

    @property
    def score(self) -> float:
        return self._folds.score

    def law(self, strict: bool) -> OneNormal:
        return self.scheffe

    def lower(self, critical: float, rays: bool) -> float:
        """With `rays`, the program may be rejected instead, and each of the two takes half of the error."""
        if rays:
            critical = normal_critical(normal_tail(critical) / 2)
            if self.score > critical:
                return inf
        if critical == inf:
            return -inf
        if not self._plain_spread.error:
            return self._value - self._spread.margin(critical)
        tail = normal_tail(critical)
        chosen = self._value - self._spread.margin(normal_critical((1 - _FOR_NO_MULTIPLIERS) * tail))
        return max(chosen, self._plain_value - self._plain_spread.margin(normal_critical(_FOR_NO_MULTIPLIERS * tail)))

    rough = lower
