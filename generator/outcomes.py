"""The potential outcomes, and what the data show of them."""

import numpy as np

from generator.case import Case, Variable, require
from generator.population import OUTCOMES, has_point_masses
from generator.units import LEVEL

REALISED = "where(d, y1, y0)"
# Outcomes are compared with each other at a distance of 1 at most, so nothing changes this far beyond the data.
MARGIN = 2


def declare_outcomes(case: Case) -> None:
    case.features.add(f"{case.outcome_kind} outcomes")
    top = case.top
    bounds = case.pick([(0, top), (0, top), (-1, top + 1), (0, "far"), ("-far", top), ("-far", "far")])
    for name in OUTCOMES:
        if case.outcome_kind == "finite":
            case.declare(Variable(name, role="latent", unit=LEVEL, values=list(range(top + 1))))
        else:
            knots = [str(knot) for knot in range(-MARGIN, top + MARGIN + 1)]
            is_pinned = has_point_masses(case, name)
            case.declare(Variable(name, role="latent", unit=LEVEL, bounds=bounds, knots=knots, is_pinned=is_pinned))


def observe_outcomes(case: Case) -> None:
    case.use_one(OBSERVATIONS)


def point_outcome(case: Case) -> None:
    require(case.outcome_kind in ("finite", "few", "many"))
    _observe(case, "y", case.people.evaluate(REALISED))
    spellings = [
        [f"y == {REALISED}"],
        ["y == select(d, {0: y0, 1: y1})"],
        ["implies(d == 0, y == y0)", "implies(d == 1, y == y1)"],
    ]
    case.support += case.pick(spellings)
    if case.outcome_kind == "many":
        for name in OUTCOMES:
            case.variables[name].knots += ["y - 1", "y", "y + 1"]


def interval_outcome(case: Case) -> None:
    require(case.outcome_kind in ("finite", "few", "diffuse"))
    realised = case.people.evaluate(REALISED)
    below, above = case.random.integers(2, size=(2, len(realised)))
    # Where outcomes have point masses, the limits must coincide for someone in each arm.
    first_in_arm = np.unique(case.columns["d"], return_index=True)[1]
    below[first_in_arm] = 0
    above[first_in_arm] = 0
    _observe(case, "y_low", np.maximum(np.floor(realised) - below, 0))
    _observe(case, "y_high", np.minimum(np.ceil(realised) + above, case.top))
    spellings = [
        [f"y_low <= {REALISED}", f"{REALISED} <= y_high"],
        [f"implies(d == {arm}, (y_low <= y{arm}) & (y{arm} <= y_high))" for arm in (0, 1)],
    ]
    case.support += case.pick(spellings)


def outcome_of_the_treated_only(case: Case) -> None:
    require(case.outcome_kind in ("finite", "mixed"))
    _observe(case, "y", case.people.evaluate("d * y1"))
    case.variables["y"].only_where = "d == 1"
    case.support.append("implies(d == 1, y == y1)")


def _observe(case: Case, name: str, values: np.ndarray) -> None:
    case.columns[name] = values
    case.declare(Variable(name, role="observed", unit=LEVEL))


OBSERVATIONS = {point_outcome: 5, interval_outcome: 1, outcome_of_the_treated_only: 0.5}
