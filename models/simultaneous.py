"""Simultaneous discrete choice: Example 1 of Russell (2020), with a linear index.

    Y_k = 1{π_k(Z_k, Y_{−k}) ≥ U_k},    π_k = a_k + b_k Z_k + c_k Σ_{j≠k} Y_j.

A policy sets some players' covariates, after which any solution of these equations may occur. U_k is continuous, and:

    covariate    has median zero given Z_k: the paper's footnote 14
    rivals       has median zero given Z_k and the others' choices Y_{−k}: (2.6) and (2.7)
    smooth       as "rivals", and P(U_k ≤ π | Z_k, Y_{−k}) lies between ½ and ½ + L₀π at each value π of the index:
                 (3.15) and (3.16)

The last two condition on outcomes that depend on U_k, so they rarely hold in a game in which players interact. The
paper keeps π_k and U_k in [−1, 1]. Here U_k is any number, which changes nothing while π_k stays in that range.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from math import inf
from typing import Any

import policybounds as pb
from policybounds.models import arguments, indices


def simultaneous_choice(
    players: Mapping[str, str],
    levels: Sequence[float],
    *,
    interaction: str,
    moments: str = "covariate",
    slope: float | None = None,
    coefficients: Mapping[str, Any] | None = None,
    bound: float | None = None,
    controlled: str | Sequence[str] | None = None,
    target: str | None = None,
) -> pb.Model:
    """A player's chance of choosing 1 when a policy sets covariates.

    For the player whose column is ``y``, the latent is ``u_y``, the counterfactual is ``y_star``, and the parameters
    are ``y:constant``, ``y:<covariate>`` and ``y:rivals``. The policies are ``<covariate>_star``.

    Parameters
    ----------
    players : dict
        For each player's column of choices (0 or 1), the column of its covariate Z_k.
    levels : list
        The values of a covariate.
    interaction : {"substitutes", "complements"}
        Whether every c_k is at most zero or at least zero. With mixed signs the equations may have no solution.
    moments : {"covariate", "rivals", "smooth"}
    slope : float, optional
        L₀, for "smooth".
    coefficients : dict, optional
        For a parameter's name: its known value, its range (low, high), or the name of another that it equals.
    bound : float, optional
        A limit on the size of the other coefficients. Needed for "smooth", where their scale matters.
    controlled : str or list of str, optional
        The covariates that the policy sets: by default, the target's.
    target : str, optional
        The player whose choice is the objective: by default, the first.

    Examples
    --------
    >>> model = simultaneous_choice({"y1": "z1", "y2": "z2"}, [0, 1], interaction="substitutes")
    >>> model.assumptions
    ('equilibrium with substitutes', 'median zero given own covariate', 'any equilibrium under the policy')
    """
    arguments.one_of(moments, ("covariate", "rivals", "smooth"), "moments")
    signs = {"substitutes": (-inf, 0.0), "complements": (0.0, inf)}
    sign = signs[arguments.one_of(interaction, signs, "interaction")]
    own = arguments.mapping(players, "players", '{"y1": "z1", "y2": "z2"}')
    for player in arguments.names(own, "players", least=2):
        if not isinstance(own[player], str) or own[player] in (*own, "constant", "rivals"):
            raise pb.ModelError(f'players= takes the name of one covariate for "{player}", but got {own[player]!r}.')
    values = [arguments.number(level, "levels") for level in arguments.distinct(levels, "levels", least=1)]
    if (moments == "smooth") != (slope is not None):
        raise pb.ModelError('Give slope=, the paper\'s L₀, with moments="smooth" and only then.')
    watched = next(iter(own)) if target is None else arguments.one_of(target, own, "target")

    m = pb.Model()
    y, z = {k: m.observed(k) for k in own}, {k: m.observed(own[k]) for k in own}
    u = {k: m.latent(f"u_{k}", bounds=(-inf, inf)) for k in own}
    ranges = {
        f"{k}:{term}": sign if term == "rivals" else (-inf, inf) for k in own for term in ("constant", own[k], "rivals")
    }
    b = indices.declare_coefficients(m, ranges, coefficients, bound, needs_box=moments == "smooth")

    def index(k: str, covariate: Any, rivals: Any) -> Any:
        return b[f"{k}:constant"] + b[f"{k}:{own[k]}"] * covariate + b[f"{k}:rivals"] * rivals

    def equilibrium(choices: Mapping[str, Any], covariates: Mapping[str, Any]) -> list[Any]:
        return [choices[k] == (index(k, covariates[k], sum(choices[j] for j in own if j != k)) >= u[k]) for k in own]

    m.support(equilibrium(y, z), name=f"equilibrium with {interaction}")
    for k in own:
        cell = [z[k]] if moments == "covariate" else [z[k], *(y[j] for j in own if j != k)]
        if moments == "smooth":
            steepest = arguments.number(slope, "slope", least=0)
            for cut in (index(k, level, rivals) for level, rivals in product(values, range(len(own)))):
                m.moment(
                    pb.E((u[k] <= cut) - 0.5 - pb.maximum(steepest * cut, 0), given=cell) <= 0,
                    pb.E(0.5 - (u[k] <= cut) - pb.maximum(-steepest * cut, 0), given=cell) <= 0,
                    name="smooth around a zero median given own covariate and rivals' choices",
                )
        else:
            given = "own covariate" if moments == "covariate" else "own covariate and rivals' choices"
            m.moment(pb.E(u[k] <= 0, given=cell) == 0.5, name=f"median zero given {given}")

    chosen = [own[watched]] if controlled is None else arguments.names(controlled, "controlled")
    z_star = {
        arguments.one_of(name, own.values(), "controlled"): m.policy(f"{name}_star", values=arguments.listed(levels))
        for name in chosen
    }
    y_star = {k: m.counterfactual(f"{k}_star", values=[0, 1]) for k in own}
    after = {k: z_star.get(own[k], z[k]) for k in own}
    m.counterfactual_support(equilibrium(y_star, after), name="any equilibrium under the policy")
    m.objective(y_star[watched], name=f"P({watched} = 1)")
    return m
