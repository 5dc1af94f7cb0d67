"""The relaxation for a table: a variable for each distinct threshold's chance, and for each orthant's.

The regions' chances, and so the cells' and the objective, are linear in those. Slabs tie them to θ.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from policybounds.compiler.arrays import matches
from policybounds.laws.probabilities.joint import JointLaw, Orthants
from policybounds.laws.proof.cuts import Slabs, around_marginal
from policybounds.laws.proof.orthants import around_orthants
from policybounds.laws.proof.relaxed import Relaxation, Relaxed, add_selection
from policybounds.laws.proof.space import Box, Space, range_of
from policybounds.laws.smooth.local import MISS
from policybounds.laws.smooth.sets import Goal, StateSet
from policybounds.laws.structure.likelihood import Likelihood, allowed_outcomes
from policybounds.laws.structure.regions import Regions
from policybounds.solvers.builder import Builder
from policybounds.solvers.linear import Outcome

# Between thresholds with ranges narrower than this, the slabs already keep the chances in order.
_WIDE = 0.5
# In a wide range of thresholds, the chance is what matters. Near the median it moves this many times slower.
_THRESHOLD_A_CHANCE = 2.5


class Terms(NamedTuple):
    """The chances of some regions in some strata: each a constant, plus weights on the orthants' variables."""

    stratum: np.ndarray
    region: np.ndarray
    constant: np.ndarray
    place: np.ndarray
    orthant: np.ndarray
    weight: np.ndarray


class Layout(NamedTuple):
    """For one order of the thresholds: the distinct orthants in groups, with their numbers; and each regions' terms."""

    groups: list[tuple[JointLaw, Orthants, np.ndarray]]
    terms: list[Terms]


class Places(NamedTuple):
    """Where an LP has θ, the thresholds' chances and their slabs; and for each group of orthants, the same."""

    theta: np.ndarray
    chances: np.ndarray
    margin_rows: np.ndarray
    orthants: list[tuple[JointLaw, Orthants, np.ndarray, np.ndarray]]


class Lifted(Relaxation):
    def __init__(self, likelihood: Likelihood, inside: StateSet, fitted: np.ndarray, goal: Goal) -> None:
        super().__init__(likelihood, inside, fitted, goal)
        self.space = Space(likelihood.coordinates, self.every_regions, with_thresholds=True)
        self._marginal = likelihood.regions.thresholds.law.marginal
        self._layouts: dict[bytes, Layout] = {}
        self._neighbours = _one_slot_apart(self.space.forms[self.space.thresholds])

    def on(self, box: Box) -> Relaxed:
        space, builder, layout = self.space, Builder(), self._layout(box)
        low, high = box.low[space.thresholds], box.high[space.thresholds]
        theta = space.add_parameters(builder, box)
        chances = builder.variables(len(low), self._marginal.cdf(low), self._marginal.cdf(high))
        orthants = builder.variables(sum(len(numbers) for *_, numbers in layout.groups), upper=1.0)
        cells = self.add_cells(builder)

        on_margins, forms = around_marginal(self._marginal, low, high), space.forms[space.thresholds]
        constants = on_margins.slopes[:, :, 0] * forms[:, :1]
        margin_rows = _add_slabs(
            builder, chances, on_margins._replace(low=on_margins.low + constants, high=on_margins.high + constants)
        )
        on_theta = (on_margins.slopes * forms[:, None, 1:]).reshape(margin_rows.size, len(theta))
        builder.block(margin_rows.ravel(), theta, -on_theta)
        self._add_orders(builder, chances, box)
        on_orthants = []
        for law, group, numbers in layout.groups:
            slabs = around_orthants(law, group, low[group.threshold], high[group.threshold], space.angles(box))
            rows = _add_slabs(builder, orthants[numbers], slabs)
            for column, slopes in zip(group.threshold.T, np.moveaxis(slabs.slopes, 2, 0), strict=True):
                builder.entries(rows.ravel(), chances[column].repeat(slabs.low.shape[1]), -slopes.ravel())
            if (angle := space.coordinates.angle_slot) is not None:
                builder.entries(rows.ravel(), theta[angle], -slabs.on_angle.ravel())
            on_orthants.append((law, group, orthants[numbers], rows))

        self._add_masses(builder, cells, orthants, self.likelihood.regions, layout.terms[0])
        goal, constant = self._goal(builder, theta, cells, orthants, layout.terms[-1])
        blame = partial(self._blame, box, Places(theta, chances, margin_rows, on_orthants))
        return Relaxed(builder, theta, goal, constant, chances, blame)

    def _add_masses(
        self, builder: Builder, cells: np.ndarray, orthants: np.ndarray, regions: Regions, terms: Terms
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        allowed = allowed_outcomes(regions.signatures, cells.shape[1])[terms.region]
        masses, place, outcome = add_selection(builder, cells, terms.stratum, allowed)
        rows = builder.rows(len(terms.region), low=terms.constant - MISS, high=terms.constant + MISS)
        builder.entries(rows[place], masses, 1.0)
        builder.entries(rows[terms.place], orthants[terms.orthant], -terms.weight)
        return masses, place, outcome

    def _goal(
        self, builder: Builder, theta: np.ndarray, cells: np.ndarray, orthants: np.ndarray, terms: Terms
    ) -> tuple[np.ndarray, float]:
        objective = self.objective
        if objective is None:
            return self.on_parameters(builder, theta)
        values = objective.weights[terms.stratum, None] * objective.values(self.goal.sign)[terms.stratum, terms.region]
        is_open = ~np.isin(np.arange(len(objective.weights)), terms.stratum) & (objective.weights > 0)
        constant = float(objective.weights[is_open] @ objective.least(self.goal.sign)[is_open])
        if objective.follows_selection:
            masses, place, outcome = self._add_masses(builder, cells, orthants, objective.regions, terms)
            cost = builder.vector((masses, values[place, outcome]))
        else:
            by_orthant = np.bincount(terms.orthant, terms.weight * values[terms.place, 0], len(orthants))
            cost = builder.vector((orthants, by_orthant))
            constant += terms.constant @ values[:, 0] - MISS * np.abs(values).sum()
        on_theta, sure = self.on_parameters(builder, theta)
        return cost + on_theta, constant + sure

    def _add_orders(self, builder: Builder, chances: np.ndarray, box: Box) -> None:
        """Where the sign of one coefficient orders two thresholds, their chances are in that order too."""
        first, second = self._neighbours
        forms, width = self.space.forms[self.space.thresholds], box.width[self.space.thresholds]
        low, high = range_of(forms[first] - forms[second], box)
        kept = np.flatnonzero(((low >= 0) | (high <= 0)) & (np.maximum(width[first], width[second]) > _WIDE))
        rows = builder.rows(len(kept), low=np.where(low[kept] >= 0, 0, -1), high=np.where(high[kept] <= 0, 0, 1))
        builder.entries(rows, chances[first[kept]], 1.0)
        builder.entries(rows, chances[second[kept]], -1.0)

    def _blame(self, box: Box, places: Places, outcome: Outcome) -> np.ndarray:
        """How far the LP's point is from each graph, times the multipliers on its slabs. An orthant's part goes to its
        arguments, by their squared widths."""
        space, angle, marginal = self.space, self.space.coordinates.angle_slot, self._marginal
        low, high = box.low[space.thresholds], box.high[space.thresholds]
        widths = _THRESHOLD_A_CHANCE * (marginal.cdf(high) - marginal.cdf(low))
        angle_width = 0.0 if angle is None else box.width[angle]
        # Where nothing is to blame, the widest range is cut.
        by_threshold, by_angle = widths * MISS, angle_width * MISS
        if outcome.x is not None and outcome.duals is not None:
            theta, chances, prices = outcome.x[places.theta], outcome.x[places.chances], np.abs(outcome.duals)
            errors = chances - marginal.cdf(space.forms[space.thresholds] @ np.append(1.0, theta))
            by_threshold = by_threshold + np.abs(errors) * prices[places.margin_rows].sum(axis=1)
            thresholds = np.clip(marginal.ppf(chances), low, high)[None]
            for law, group, variables, rows in places.orthants:
                exact = law.chances(thresholds, [group], None if angle is None else theta[angle])[0].value[0]
                costs = np.abs(outcome.x[variables] - exact) * prices[rows].sum(axis=1)
                squares = widths[group.threshold] ** 2
                by_square = costs / np.maximum(squares.sum(axis=1) + angle_width**2, MISS**2)
                by_threshold += np.bincount(group.threshold.ravel(), (by_square[:, None] * squares).ravel(), len(low))
                by_angle += by_square.sum() * angle_width**2
        blame = np.zeros(len(box.low))
        blame[space.thresholds] = by_threshold
        if angle is not None:
            blame[angle] = by_angle
        return blame

    def _layout(self, box: Box) -> Layout:
        orders = [self.space.order(regions, box) for regions in self.every_regions]
        key = b"".join(
            (order.ranks * order.is_settled[:, None]).tobytes() + order.is_settled.tobytes() for order in orders
        )
        if key not in self._layouts:
            known: dict[tuple[object, ...], tuple[int, JointLaw, Orthants]] = {}
            pairs = zip(self.every_regions, orders, strict=True)
            terms = [
                self._terms(regions, order.ranks, np.flatnonzero(order.is_settled), known) for regions, order in pairs
            ]
            by_kind: dict[tuple[JointLaw, int], list[tuple[int, Orthants]]] = {}
            for number, law, orthant in known.values():
                by_kind.setdefault((law, len(orthant.sign)), []).append((number, orthant))
            groups = []
            for (law, _size), members in by_kind.items():
                numbers, orthants = zip(*members, strict=True)
                groups.append((law, Orthants(*map(np.array, zip(*orthants, strict=True))), np.array(numbers)))
            self._layouts[key] = Layout(groups, terms)
        return self._layouts[key]

    def _terms(
        self,
        regions: Regions,
        ranks: np.ndarray,
        strata: np.ndarray,
        known: dict[tuple[object, ...], tuple[int, JointLaw, Orthants]],
    ) -> Terms:
        """Orthants that are not yet `known` are added to those. Regions that share one thus share its variable."""
        thresholds, threshold_of = regions.thresholds, self.space.threshold_of[regions]
        pairs: list[tuple[int, int, float]] = []
        entries: list[tuple[Any, int, float]] = []
        for own, expansion in regions.by_order(ranks, strata, is_below_only=regions.cases.is_separate):
            for stratum in own:
                for group, weights in zip(expansion.groups, expansion.weights, strict=True):
                    for orthant, by_region in zip(
                        map(Orthants._make, zip(*group, strict=True)), weights.T, strict=True
                    ):
                        orthant = orthant._replace(threshold=threshold_of[stratum, orthant.threshold])
                        sides = zip(
                            map(tuple, thresholds.lines[orthant.line].tolist()),
                            orthant.threshold.tolist(),
                            orthant.sign.tolist(),
                            strict=True,
                        )
                        number = known.setdefault(tuple(sorted(sides)), (len(known), thresholds.law, orthant))[0]
                        entries += [
                            (len(pairs) + place, number, by_region[place]) for place in np.flatnonzero(by_region)
                        ]
                pairs += [(stratum, *pair) for pair in zip(expansion.regions, expansion.constant, strict=True)]
        stratum_of, region, constant = np.array(pairs).reshape(-1, 3).T
        place_of, orthant_of, weight = np.array(entries).reshape(-1, 3).T
        return Terms(
            stratum_of.astype(int), region.astype(int), constant, place_of.astype(int), orthant_of.astype(int), weight
        )


def _add_slabs(builder: Builder, values: np.ndarray, slabs: Slabs) -> np.ndarray:
    """Their rows, by function and slab, with only the function's own variable in them."""
    rows = builder.rows(slabs.low.size, slabs.low.ravel(), slabs.high.ravel()).reshape(slabs.low.shape)
    builder.entries(rows.ravel(), values.repeat(slabs.low.shape[1]), 1.0)
    return rows


def _one_slot_apart(forms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of forms that differ by a multiple of one slot."""
    first, second = matches(np.zeros(len(forms), dtype=int), np.zeros(len(forms), dtype=int))
    differs = forms[first] != forms[second]
    is_pair = (first < second) & ~differs[:, 0] & (differs.sum(axis=1) == 1)
    return first[is_pair], second[is_pair]
