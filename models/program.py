"""Program evaluation with a selection equation: Example 2 of Russell (2020), after Heckman & Vytlacil (2005).

    Y = Y(D),    D = 1{U ≤ g(Z, X)},    U uniform on [0, 1].

A policy moves the instrument to γ(Z, X), which leaves (Y(0), Y(1), U) as they are. The objective is the mean of Y(D*),
with D* = 1{U ≤ g(γ(Z, X), X)}. Given X, the instrument is independent in one of three senses, strongest first:

    joint       (Y(0), Y(1), U) is independent of Z, as in the literature on marginal treatment effects
    separate    U is independent of Z, and E[Y(d) | Z] is constant: the example's prose
    pooled      P(U ≤ g(z, X)) = g(z, X), pooled over Z, and E[Y(d) | Z] is constant: its moments (2.14) to (2.21)
"""

from collections.abc import Sequence
from typing import Any

import policybounds as pb
from policybounds.models import arguments
from policybounds.models.arguments import Column, Columns


def program_evaluation(
    outcome: Column,
    treatment: Column,
    instrument: Column,
    levels: Sequence[Any],
    *,
    values: Any = None,
    bounds: Any = None,
    covariates: Columns = None,
    independence: str = "joint",
    policy_by: str = "both",
    cost: float = 0,
) -> pb.Model:
    """The mean outcome when the policy ``z_star`` moves the instrument, and people then choose their treatment.

    The latents are ``y0``, ``y1`` and ``u``; the parameter is the propensity ``g``; the counterfactual is ``d_star``.

    Parameters
    ----------
    outcome, treatment, instrument : str
        Columns. The treatment is 0 or 1.
    levels : list
        The instrument's levels. At one that the data lack, the propensity may be anything.
    values, bounds
        What the outcome can be: a list of numbers, or an interval. Give one.
    covariates : str or list, optional
        Discrete columns, within whose levels the instrument is independent.
    independence : {"joint", "separate", "pooled"}
    policy_by : {"both", "instrument", "covariates", "nothing"}
        What the new level of the instrument may depend on.
    cost : float
        Of treating one unit, in the outcome's units.

    Examples
    --------
    >>> import pandas as pd, policybounds as pb
    >>> table = pd.DataFrame({"z": [0, 0, 1, 1, 1], "d": [0, 0, 0, 0, 1], "y": [0, 1, 0, 1, 1], "n": [6, 4, 3, 2, 5]})
    >>> model = program_evaluation("y", "d", "z", [0, 1], values=[0, 1], policy_by="nothing")
    >>> choice = pb.Problem(model, table, counts="n").choose()
    >>> choice.policy, round(choice.value, 6)
    ({'z_star': 1}, 0.7)
    """
    arguments.one_of(independence, ("joint", "separate", "pooled"), "independence")
    levels, cost = arguments.distinct(levels, "levels"), arguments.number(cost, "cost")
    m = pb.Model()
    y, d = arguments.column(m, outcome, "outcome"), arguments.column(m, treatment, "treatment")
    z, x = arguments.column(m, instrument, "instrument"), arguments.columns(m, covariates, "covariates")
    y0, y1 = m.latent("y0", "y1", **arguments.outcome_range(values, bounds))
    u = m.latent("u", bounds=(0, 1))
    g = m.parameter("g", bounds=(0, 1), by=[z, *x])
    m.support(y == pb.where(d, y1, y0), name="outcome")
    m.support(d == (u <= g), name="threshold selection")
    m.moment(pb.E(d - g, given=[z, *x]) == 0, name="propensity")

    if independence == "pooled":
        cuts = [g.at(level, *x) for level in levels]
        m.moment([pb.E((u <= cut) - cut, given=x) == 0 for cut in cuts], name="pooled uniform u")
    else:
        m.moment(pb.distributed(u, pb.Uniform(0, 1), of=[z, *x]), name="independent uniform u")
    if independence == "joint":
        m.moment(pb.independent([y0, y1, u], of=z, given=x), name="independent instrument")
    else:
        m.moment(pb.mean_independent([y0, y1], of=z, given=x), name="mean-independent instrument")

    groups = {"both": [z, *x], "instrument": [z], "covariates": x, "nothing": []}
    z_star = m.policy("z_star", values=levels, by=groups[arguments.one_of(policy_by, groups, "policy_by")])
    d_star = m.counterfactual("d_star", values=[0, 1])
    m.counterfactual_support(d_star == (u <= g.at(z_star, *x)), name="same selection under the policy")
    m.objective(pb.where(d_star, y1 - cost, y0), name="E[outcome - cost]" if cost else "E[outcome]")
    return m
