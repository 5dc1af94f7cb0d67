"""Objectives beyond one mean, built around a case's own, with what each is checked against."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from generator import units
from generator.case import Case, Quantity
from generator.grid import with_counterfactuals
from generator.reference import Reference, truth
from generator.selection import stated_law

SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)
# A cumulated share that is this near q equals it.
TIE = 1e-12


class Drawn(NamedTuple):
    """An objective in the package's language, in the unit of the case's own unless it names another."""

    text: str
    reference: Reference
    unit: str | None = None


def draw_formula(case: Case, main: Reference) -> Drawn:
    """It has its own random numbers, so that the case stays as it is."""
    random = np.random.default_rng(case.seed)
    return FORMULAS[random.integers(len(FORMULAS))](case, main, random)


def ratio_of_means(case: Case, main: Reference, random: np.random.Generator) -> Drawn:
    """A conditional mean written out, so that the case's LP is its reference."""
    event = case.objective_where or "d == d"
    sign = random.choice([1, -1])
    return Drawn(f"pb.E({sign} * where({event}, {case.objective.text}, 0)) / pb.E({sign} * ({event}))", main)


def sum_of_means(case: Case, main: Reference, random: np.random.Generator) -> Drawn:
    events = [event for event in ("d == 1", "d == 0", "y1 > y0", "y1 <= y0") if case.people.evaluate(event).any()]
    event = str(random.choice(events))
    one = units.constant(1, units.UNIT_OF_DIFFERENCES[case.objective.unit])
    share = truth(case, Quantity("y0 > level(0)"), where=event, policy=case.policies[0])[0]
    own = f"pb.E({case.objective.text}, where={case.objective_where})"
    expected = Reference(truth=(main.truth[0] - share, main.truth[1] - share))
    return Drawn(f"{own} - {one} * pb.E(y0 > level(0), where={event})", expected)


def quantile(case: Case, main: Reference, random: np.random.Generator) -> Drawn:
    # The people's shocks have a law's means on each piece, but not its quantiles.
    if stated_law(case) and any(case.matters_by_value(shock) for shock in case.shocks):
        return quantile_effect(case, main, random)
    q = float(random.choice(SHARES))
    text = f"pb.quantile({case.objective.text}, {q}, where={case.objective_where})"
    return Drawn(text, Reference(truth=_true_quantiles(case, case.objective.text, q)))


def quantile_effect(case: Case, main: Reference, random: np.random.Generator) -> Drawn:
    q = float(random.choice(SHARES))
    text = " - ".join(f"pb.quantile({outcome}, {q}, where={case.objective_where})" for outcome in ("y1", "y0"))
    effect = _true_quantiles(case, "y1", q)[0] - _true_quantiles(case, "y0", q)[0]
    return Drawn(text, Reference(truth=(effect, effect)), unit=units.GAP)


def _true_quantiles(case: Case, text: str, q: float) -> tuple[float, float]:
    """If everyone takes the worst, or the best, of the outcomes that the first policy allows."""
    people = case.people.with_settings(case.policies[0])
    numbered = replace(people, columns=people.columns | {"person": np.arange(len(people))})
    outcomes = with_counterfactuals(case, numbered)
    starts = np.unique(outcomes.columns["person"], return_index=True)[1]
    weights = people.shares * people.evaluate(case.objective_where or "1")
    ends = []
    for extreme in (np.minimum, np.maximum):
        values = extreme.reduceat(outcomes.evaluate(text).astype(float), starts)
        ends.append(float(np.quantile(values, q - TIE, weights=weights, method="inverted_cdf")))
    return ends[0], ends[1]


FORMULAS = (ratio_of_means, sum_of_means, quantile, quantile_effect)
