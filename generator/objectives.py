"""What is bounded, and under which policies."""

from generator.case import Case, Quantity, Variable, require
from generator.expressions import Value
from generator.quantities import draw_quantity, draw_where
from generator.units import LEVEL

# The first is checked against the LP, and all against the truth.
N_POLICIES = 3


def draw_objective(case: Case) -> None:
    case.objective = case.use_one(OBJECTIVES)
    if "value of a parameter" not in case.features:
        case.objective_where = draw_where(case)


def quantity_of_the_latents(case: Case) -> Quantity:
    return draw_quantity(case)


def value_of_a_parameter(case: Case) -> Quantity:
    require(case.of_role("parameter"))
    parameter = case.pick(case.of_role("parameter"))
    return Quantity(parameter.name, parameter.unit)


def assigned_treatment(case: Case) -> Quantity:
    _declare_policy(case, Variable("plan", role="policy", values=["none", "all", "as now"], by=case.pick([None, "x"])))
    return _welfare(case, treated="(plan == 'all') | ((plan == 'as now') & (d == 1))")


def continuous_policy(case: Case) -> Quantity:
    _declare_policy(case, Variable("dose", role="policy", bounds=(0, 1)), options=[0, 0.25, 0.5, 1])
    return Quantity("y0 + dose * (y1 - y0)", LEVEL)


def assigned_instrument(case: Case) -> Quantity:
    treated = _treated_under_policy(case)
    case.counterfactual_support.append(f"d_star == ({treated})")
    return _welfare(case, treated="d_star")


def several_allowed_treatments(case: Case) -> Quantity:
    """Those whom the policy would move may or may not respond."""
    treated = _treated_under_policy(case)
    case.counterfactual_support.append(f"(d_star == ({treated})) | (d_star == d)")
    return _welfare(case, treated="d_star")


def counterfactual_game(case: Case) -> Quantity:
    require(case.equilibrium_at)
    _declare_policy(case, Variable("z_star", role="policy", values=case.levels("z"), by=case.pick([None, "x"])))
    for name in ("d_star", "rival_star"):
        case.declare(Variable(name, role="counterfactual", values=[0, 1]))
    case.counterfactual_support += case.equilibrium_at("z_star", "d_star", "rival_star")
    return case.pick([_welfare(case, treated="d_star"), Quantity("d_star + rival_star")])


def interval_of_allowed_outcomes(case: Case) -> Quantity:
    _declare_policy(case, Variable("treat", role="policy", values=[0, 1], by=case.pick([None, "x"])))
    ends = ["minimum(y0, y1)", "where(treat, maximum(y0, y1), y0)"]
    bounds = case.variables["y0"].bounds or (0, case.top)
    case.declare(Variable("y_star", role="counterfactual", unit=LEVEL, bounds=bounds, knots=ends))
    case.counterfactual_support += [f"y_star >= {ends[0]}", f"y_star <= {ends[1]}"]
    return Quantity("y_star", LEVEL)


def _treated_under_policy(case: Case) -> str:
    require(case.treated_at)
    _declare_policy(case, Variable("z_star", role="policy", values=case.levels("z"), by=case.pick([None, "x", "z"])))
    case.declare(Variable("d_star", role="counterfactual", values=[0, 1]))
    return case.treated_at("z_star")


def _declare_policy(case: Case, policy: Variable, options: list[Value] | None = None) -> None:
    case.declare(policy)
    case.policies = []
    for _ in range(N_POLICIES):
        settings = {key: case.pick(options or policy.values) for key in case.entries(policy)}
        if settings not in case.policies:
            case.policies.append(settings)


def _welfare(case: Case, treated: str) -> Quantity:
    outcome = f"where({treated}, y1, y0)"
    options = [
        Quantity(outcome, LEVEL),
        Quantity(f"{outcome} - gap(0.25) * ({treated})", LEVEL),
        Quantity(f"{outcome} >= level(1)"),
        Quantity(treated),
    ]
    return case.pick(options)


OBJECTIVES = {
    quantity_of_the_latents: 12,
    value_of_a_parameter: 5,
    assigned_treatment: 1.5,
    continuous_policy: 0.5,
    assigned_instrument: 2,
    several_allowed_treatments: 2,
    counterfactual_game: 20,
    interval_of_allowed_outcomes: 1,
}
