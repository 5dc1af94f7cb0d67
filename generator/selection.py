"""Who is treated. A rule returns the condition for treatment as a function of the instrument's text."""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from generator.case import Case, Variable, require
from generator.expressions import entry
from generator.laws import CUTS, LAWS
from generator.population import TYPES
from generator.restrictions import Distribution, MeanBound
from generator.units import INDEX, INDEX_GAP, constant

AtInstrument = Callable[[str], str]

# Where shocks are unbounded, every region that the thresholds cut has points within this distance of zero.
SHOCK_REACH = 4


def draw_treatment(case: Case) -> None:
    _declare_shocks(case)
    case.treated_at = case.use_one(RULES)
    case.declare(Variable("d", role="observed"))
    if case.treated_at is None:
        case.columns["d"] = case.random.integers(2, size=len(case.weights))
    else:
        case.columns["d"] = case.people.evaluate(case.treated_at("z")).astype(int)
        case.support.append(f"d == ({case.treated_at('z')})")
    # An outcome that nobody shows would leave it open whether the support pins it.
    require(len(case.levels("d")) == 2)


def stated_law(case: Case) -> Distribution | None:
    return next((restriction for restriction in case.restrictions if isinstance(restriction, Distribution)), None)


def _declare_shocks(case: Case) -> None:
    bounds = case.pick([(-2, 2), (-2, 2), (-2, "far"), ("-far", "far")])
    if case.law and not case.law.is_bounded:
        bounds = (-np.inf, np.inf)
    for shock in case.shocks:
        knots = [str(knot) for knot in range(-SHOCK_REACH, SHOCK_REACH + 1)]
        case.declare(Variable(shock, role="latent", unit=INDEX, bounds=bounds, knots=knots))
    # A uniform population also serves models that do not state its law.
    if case.law is None or (case.law.is_bounded and case.chance(0.2)):
        return
    stated = case.shocks
    if len(stated) == 2 and case.chance(0.2):
        stated = (case.pick(stated),)
        case.features.add("law of one shock of two")
        case.mark_inexact("the LP imposes a law on both shocks")
    of = case.pick([(), ("z",), ("z",), ("z", "x")])
    case.restrictions.append(Distribution(shocks=case.shocks, stated=stated, law=case.law, of=of))
    case.features.update(f"{name} law" for name, law in LAWS.items() if law is case.law)


def unexplained_treatment(case: Case) -> None:
    require(not case.shocks)


def compliance_types(case: Case) -> AtInstrument:
    require(not case.shocks)
    values = [kind for kind in TYPES if kind != "defier" or kind in case.columns["kind"]]
    case.declare(Variable("kind", role="latent", values=values))
    control = case.levels("z")[0]
    if "defier" in values:
        return lambda z: f"(kind == 'always') | where({z} == {control!r}, kind == 'defier', kind == 'complier')"
    return lambda z: f"(kind == 'always') | (({z} != {control!r}) & (kind == 'complier'))"


def selection_on_gains(case: Case) -> AtInstrument:
    require(not case.shocks)
    relation = case.pick([">", ">="])
    costs = _by_level(case, unit="gap", values=[-1, 0, 0, 1])
    return lambda z: f"y1 - y0 {relation} select({z}, {costs})"


def one_shock(case: Case) -> AtInstrument:
    require(len(case.shocks) == 1)
    threshold = case.use_one(THRESHOLDS, INDEX)
    relation = case.pick(["<=", "<"])
    return lambda z: f"u0 {relation} {threshold(z)}"


def compared_shocks(case: Case) -> AtInstrument:
    require(len(case.shocks) == 2)
    threshold = case.use_one(THRESHOLDS, INDEX_GAP)
    return lambda z: f"{threshold(z)} + u1 >= u0"


def extreme_shock(case: Case) -> AtInstrument:
    require(len(case.shocks) == 2)
    threshold = case.use_one(THRESHOLDS, INDEX)
    extreme = case.pick(["maximum", "minimum"])
    return lambda z: f"{extreme}(u0, u1) <= {threshold(z)}"


def close_shocks(case: Case) -> AtInstrument:
    require(len(case.shocks) == 2)
    distances = _by_level(case, unit=INDEX_GAP, values=[0, 1, 1])
    return lambda z: f"abs(u0 - u1) <= select({z}, {distances})"


def constant_threshold(case: Case, unit: str) -> AtInstrument:
    thresholds = _by_level(case, unit=unit, values=list(CUTS))
    return lambda z: f"select({z}, {thresholds})"


def threshold_with_listed_values(case: Case, unit: str) -> AtInstrument:
    values = [-1, 0]
    case.theta["b"] = case.pick(values)
    case.declare(Variable("b", role="parameter", unit=unit, values=values, candidates=[{"b": b} for b in values]))
    return _shifted_by_instrument(case)


def threshold_moved_by_a_parameter(case: Case, unit: str) -> AtInstrument:
    case.theta["b"] = case.pick([-1, 0])
    bounds = case.pick([(-1, 1), (-1, 1), ("-far", "far")])
    # One value between each two at which thresholds change their order.
    candidates = [{"b": -0.5}, {"b": 0.5}]
    _declare_searched(case, Variable("b", role="parameter", unit=unit, bounds=bounds, candidates=candidates))
    return _shifted_by_instrument(case)


def threshold_by_level(case: Case, unit: str) -> AtInstrument:
    entries = [entry("g", level) for level in case.levels("z")]
    case.theta.update({key: case.pick(CUTS) for key in entries})
    # Each order of two thresholds among themselves and with the cut at 0.
    orders = [order for pair in [(-0.75, -0.25), (-0.25, 0.25), (0.25, 0.75)] for order in permutations(pair)]
    candidates = [dict(zip(entries, order, strict=False)) for order in orders]
    _declare_searched(case, Variable("g", role="parameter", unit=unit, bounds=(-1, 1), by="z", candidates=candidates))
    if len(entries) > 2 or len(case.shocks) > 1:
        _mark_unlisted_orders(case)
    return lambda z: f"g.at({z})"


def propensity_score(case: Case, unit: str) -> AtInstrument:
    require(case.law and case.law.is_bounded and len(case.shocks) == 1)
    truth = {entry("g", level): case.pick(CUTS) for level in case.levels("z")}
    case.theta.update(truth)
    case.declare(Variable("g", role="parameter", unit=unit, bounds=(-2, 2), by="z", candidates=[truth]))
    case.restrictions.append(MeanBound("index(-2) + index_gap(4) * d - g", relation="==", bound="0", given=("z",)))
    return lambda z: f"g.at({z})"


def _declare_searched(case: Case, parameter: Variable) -> None:
    """Declare a continuous parameter that moves thresholds."""
    case.declare(parameter)
    truth = {key: case.theta[key] for key in case.entries(parameter)}
    if stated_law(case):
        # The law's regions hold only at whole thresholds.
        parameter.candidates = [truth]
    else:
        parameter.candidates.append(truth)
    bounds = [*parameter.bounds, *case.variables["u0"].bounds]
    if "far" in parameter.bounds or (len(case.shocks) > 1 and "far" in bounds) or stated_law(case):
        _mark_unlisted_orders(case)


def _mark_unlisted_orders(case: Case) -> None:
    law = stated_law(case)
    # Under a law at each level of the instrument, the shares treated determine the thresholds.
    if law is None or not law.of:
        case.mark_inexact("the LP tries only some values of a threshold")


def _shifted_by_instrument(case: Case) -> AtInstrument:
    control = case.levels("z")[0]
    return lambda z: f"b + index_gap(1) * ({z} != {control!r})"


def _by_level(case: Case, unit: str, values: list[int]) -> str:
    """The text of a dict with one of these values for each level of the instrument."""
    options = [f"{level!r}: {constant(case.pick(values), unit)}" for level in case.levels("z")]
    return "{" + ", ".join(options) + "}"


RULES = {
    unexplained_treatment: 5,
    compliance_types: 3,
    selection_on_gains: 2,
    one_shock: 10,
    compared_shocks: 6,
    extreme_shock: 3,
    close_shocks: 1,
}
THRESHOLDS = {
    constant_threshold: 4,
    threshold_with_listed_values: 2,
    threshold_moved_by_a_parameter: 2,
    threshold_by_level: 1,
    propensity_score: 4,
}
