"""Who is treated.

A rule returns the condition for treatment as a function of the instrument's text. If the latents leave the treatment
open, the rule fills in the column d itself.
"""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from generator.case import Case, Variable, require
from generator.expressions import entry
from generator.laws import CORRELATION, CUTS, LAWS
from generator.population import TYPES
from generator.restrictions import Distribution, MeanBound
from generator.units import INDEX, INDEX_GAP, constant

AtInstrument = Callable[[str], str]

# Where shocks are unbounded, every region that the thresholds cut has points within this distance of zero.
SHOCK_REACH = 4
SLOW_FEATURE_CHANCE = 0.25


def draw_treatment(case: Case) -> None:
    _declare_shocks(case)
    case.declare(Variable("d", role="observed"))
    case.treated_at = case.use_one(RULES)
    if case.treated_at:
        case.columns["d"] = case.people.evaluate(case.treated_at("z")).astype(int)
        case.support.append(f"d == ({case.treated_at('z')})")
    # An outcome that nobody shows would leave it open whether the support pins it.
    require(len(case.levels("d")) == 2)


def stated_law(case: Case) -> Distribution | None:
    return next((restriction for restriction in case.restrictions if isinstance(restriction, Distribution)), None)


def make_rarer_under_a_joint_law(case: Case) -> None:
    """With a law on two shocks, some features take the package seconds. They still come up, but less often."""
    if len(case.shocks) == 2 and stated_law(case):
        require(case.chance(SLOW_FEATURE_CHANCE))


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
    arguments = case.use_one(LAW_ARGUMENTS)
    case.restrictions.append(Distribution(shocks=case.shocks, stated=stated, law=case.law, arguments=arguments, of=of))
    case.features.update(f"{name} law" for name, law in LAWS.items() if law is case.law)


def known_law(case: Case) -> str:
    return case.law.arguments


def unknown_correlation(case: Case) -> str:
    require(case.law is LAWS["correlated normal"] and len(case.shocks) == 2)
    _declare_nonlinear(case, Variable("rho", role="parameter", bounds=(0, 0.75)), truth=CORRELATION)
    return "corr=rho"


def unknown_end_of_a_uniform_law(case: Case) -> str:
    require(case.law is LAWS["uniform"] and case.variables["u0"].bounds[1] == "far")
    _declare_nonlinear(case, Variable("end", role="parameter", unit=INDEX, bounds=(1.5, 3)), truth=2)
    return "index(-2), end"


def unexplained_treatment(case: Case) -> None:
    require(not case.shocks)
    case.columns["d"] = case.random.integers(2, size=len(case.weights))


def entry_game(case: Case) -> None:
    """Each of two firms is less keen to enter if the other does. Of two equilibria, either is played."""
    require(len(case.shocks) == 2)
    profits = _by_level(case, unit=INDEX, values=[0, 1])
    case.equilibrium_at = lambda z, own, rival: [
        f"{own} == (u0 <= select({z}, {profits}) - index_gap(1) * {rival})",
        f"{rival} == (u1 <= index(1) - index_gap(1) * {own})",
    ]
    plays = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    is_equilibrium = []
    for own, rival in plays:
        first, second = case.equilibrium_at("z", str(own), str(rival))
        is_equilibrium.append(case.people.evaluate(f"({first}) & ({second})"))
    priorities = is_equilibrium * case.random.uniform(1, 2, size=np.shape(is_equilibrium))
    case.columns["d"], case.columns["rival"] = plays[priorities.argmax(axis=0)].T
    case.declare(Variable("rival", role="observed"))
    case.support += case.equilibrium_at("z", "d", "rival")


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
    make_rarer_under_a_joint_law(case)
    values = [-1, 0]
    case.theta["b"] = case.pick(values)
    case.declare(Variable("b", role="parameter", unit=unit, values=values, candidates=[{"b": b} for b in values]))
    return _shifted_by_instrument(case)


def threshold_moved_by_a_parameter(case: Case, unit: str) -> AtInstrument:
    make_rarer_under_a_joint_law(case)
    case.theta["b"] = case.pick([-1, 0])
    bounds, reach = case.pick([((-1, 1), range(-1, 1)), ((-1, 1), range(-1, 1)), (("-far", "far"), range(-3, 2))])
    # One value between each two at which thresholds change their order.
    candidates = [{"b": whole + 0.5} for whole in reach]
    _declare_searched(case, Variable("b", role="parameter", unit=unit, bounds=bounds, candidates=candidates))
    return _shifted_by_instrument(case)


def nonlinear_threshold(case: Case, unit: str) -> AtInstrument:
    _declare_nonlinear(case, Variable("c", role="parameter", bounds=(-1, 1)), truth=0)
    curve = case.pick(["apply(np.exp, c) - 1", "c * c + c - 1"])
    control = case.levels("z")[0]
    return lambda z: f"{unit}({curve}) + index_gap(1) * ({z} != {control!r})"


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


def _declare_nonlinear(case: Case, parameter: Variable, truth: float) -> None:
    case.theta[parameter.name] = truth
    parameter.candidates = [{parameter.name: truth}]
    case.declare(parameter)
    case.mark_inexact("the LP tries only the true value of a nonlinear parameter")


def _declare_searched(case: Case, parameter: Variable) -> None:
    """Declare a continuous parameter that moves thresholds."""
    parameter.moves = case.shocks
    case.declare(parameter)
    truth = {key: case.theta[key] for key in case.entries(parameter)}
    if stated_law(case):
        # The law's regions hold only at whole thresholds.
        parameter.candidates = [truth]
    else:
        parameter.candidates.append(truth)
    bounds = [*parameter.bounds, *case.variables["u0"].bounds]
    if stated_law(case) or (len(case.shocks) > 1 and "far" in bounds):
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
    entry_game: 3,
}
LAW_ARGUMENTS = {known_law: 2, unknown_correlation: 2, unknown_end_of_a_uniform_law: 1}
THRESHOLDS = {
    constant_threshold: 4,
    threshold_with_listed_values: 2,
    threshold_moved_by_a_parameter: 2,
    nonlinear_threshold: 0.4,
    threshold_by_level: 1,
    propensity_score: 4,
}
