"""Expressions of the latents, which assumptions restrict and objectives bound. Thresholds are whole numbers."""

from generator.case import Case, Quantity, require
from generator.laws import CUTS
from generator.population import OUTCOMES
from generator.selection import make_rarer_under_a_joint_law
from generator.units import GAP, INDEX, INDEX_GAP, LEVEL

INEQUALITIES = ("<", "<=", ">", ">=")


def draw_quantity(case: Case) -> Quantity:
    if case.chance(0.45):
        return Quantity(draw_condition(case))
    return case.use_one(AMOUNTS)


def draw_condition(case: Case) -> str:
    condition = case.use_one(CONDITIONS)
    if case.chance(0.15):
        return f"({condition}) {case.pick(['&', '|', '& ~'])} ({case.use_one(CONDITIONS)})"
    return condition


def draw_observed_event(case: Case) -> str:
    column = case.pick([name for name in ("d", "z", "x") if len(case.levels(name)) > 1])
    return f"{column} == {case.pick(case.levels(column))!r}"


def draw_where(case: Case) -> str | None:
    """An event to condition on, or none. Someone in the population is in it."""
    kind = case.pick_by_odds({"": 6, "observed": 2, "latent": 2})
    if not kind:
        return None
    event = draw_observed_event(case) if kind == "observed" else draw_condition(case)
    if not case.people.evaluate(event).any():
        return None
    case.features.add(f"{kind} where")
    return event


def _outcome_relation(case: Case) -> str:
    if case.outcome_kind == "diffuse":
        return case.pick(INEQUALITIES)
    return case.pick([*INEQUALITIES, "==", "!="])


def _outcome_threshold(case: Case) -> str:
    return f"level({case.pick(range(case.top + 1))})"


def outcome_against_a_threshold(case: Case) -> str:
    return f"{case.pick(OUTCOMES)} {_outcome_relation(case)} {_outcome_threshold(case)}"


def outcomes_against_each_other(case: Case) -> str:
    left, right = case.pick([("y1", "y0"), ("y1", "y0"), ("y1 - y0", "gap(1)"), ("abs(y1 - y0)", "gap(1)")])
    return f"{left} {_outcome_relation(case)} {right}"


def extreme_outcome_against_a_threshold(case: Case) -> str:
    return f"{extreme_outcome(case).text} {_outcome_relation(case)} {_outcome_threshold(case)}"


def shock_against_a_threshold(case: Case) -> str:
    require(case.shocks)
    return f"{case.pick(case.shocks)} {case.pick(INEQUALITIES)} index({case.pick(CUTS)})"


def shocks_against_each_other(case: Case) -> str:
    require(len(case.shocks) == 2)
    return f"u0 {case.pick(INEQUALITIES)} u1 + index_gap({case.pick(CUTS)})"


def treated_at_a_level(case: Case) -> str:
    require(case.treated_at)
    return case.treated_at(repr(case.pick(case.levels("z"))))


def outcome(case: Case) -> Quantity:
    return Quantity(case.pick(OUTCOMES), LEVEL)


def effect(case: Case) -> Quantity:
    return Quantity("y1 - y0", GAP)


def size_of_effect(case: Case) -> Quantity:
    return Quantity(case.pick(["abs(y1 - y0)", "maximum(y1 - y0, 0)"]), GAP)


def extreme_outcome(case: Case) -> Quantity:
    return Quantity(f"{case.pick(['maximum', 'minimum'])}(y0, y1)", LEVEL)


def censored_outcome(case: Case) -> Quantity:
    return Quantity(f"{case.pick(['maximum', 'minimum'])}({case.pick(OUTCOMES)}, {_outcome_threshold(case)})", LEVEL)


def effect_on_an_event(case: Case) -> Quantity:
    return Quantity(f"(y1 - y0) * ({draw_condition(case)})", GAP)


def value_of_a_shock(case: Case) -> Quantity:
    require(case.shocks)
    make_rarer_under_a_joint_law(case)
    options = [Quantity("u0", INDEX), Quantity("d * (u0 - index(0))", INDEX_GAP)]
    if len(case.shocks) == 2:
        options += [Quantity("maximum(u0, u1)", INDEX), Quantity("abs(u0 - u1)", INDEX_GAP)]
    return case.pick(options)


CONDITIONS = {
    outcome_against_a_threshold: 3,
    outcomes_against_each_other: 4,
    extreme_outcome_against_a_threshold: 1,
    shock_against_a_threshold: 4,
    shocks_against_each_other: 4,
    treated_at_a_level: 3,
}
AMOUNTS = {
    outcome: 4,
    effect: 4,
    size_of_effect: 2,
    extreme_outcome: 1,
    censored_outcome: 1,
    effect_on_an_event: 1,
    value_of_a_shock: 2,
}
