"""Discrete choice with quasilinear utility and any law of valuations: Tebaldi, Torgovitsky & Yang (2023).

A consumer values good j at V_j, in money, and buys the good with the largest V_j − P_j, or nothing if all are negative.
The valuations are continuous, so ties have no mass; they may depend on each other in any way, and are independent of
the instruments given the covariates. A policy changes prices and leaves valuations as they are. Quasilinearity rules
out income effects.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

import policybounds as pb
from policybounds.models import arguments
from policybounds.models.arguments import Column, Columns


def multinomial_demand(
    choice: Column,
    prices: Mapping[Any, str],
    *,
    instruments: Columns,
    outside: Any = 0,
    covariates: Columns = None,
    new_prices: Mapping[Any, Sequence[float]] | None = None,
    price_changes: Mapping[Any, Sequence[float]] | None = None,
    policy_by: Columns = None,
    target: str = "share",
    goods: Any = None,
) -> pb.Model:
    """Demand, revenue or the change in consumer surplus under new prices.

    The latents are ``v_<good>``, and the counterfactual is ``choice_star``.

    Parameters
    ----------
    choice : str
        The column that says which good was bought.
    prices : dict
        For each good, as it appears in that column, the column of its price. Prices take finitely many values.
    instruments : str or list
        The columns that valuations are independent of: the prices' own, if those are as good as random.
    outside
        What `choice` holds for those who buy nothing.
    covariates : str or list, optional
        Discrete columns, within whose levels the instruments are independent.
    new_prices, price_changes : dict, optional
        For some goods, the values of the policy ``<price column>_star``, which replaces the price, or of the policy
        ``<price column>_change``, which is added to it.
    policy_by : str or list, optional
        Discrete columns on which the policy may depend.
    target : {"share", "revenue", "surplus"}
        The share who buy one of `goods`; what a consumer spends on them; or the change in consumer surplus.
    goods : optional
        One good or several: by default, all.

    Examples
    --------
    >>> import pandas as pd, policybounds as pb
    >>> table = pd.DataFrame({"price": [1, 1, 3, 3], "buys": [0, 1, 0, 1], "n": [20, 80, 70, 30]})
    >>> model = multinomial_demand("buys", {1: "price"}, instruments="price", new_prices={1: [2]})
    >>> found = pb.Problem(model, table, counts="n").bounds({"price_star": 2})
    >>> round(found.lower, 6), round(found.upper, 6)
    (0.3, 0.8)
    """
    arguments.one_of(target, ("share", "revenue", "surplus"), "target")
    named = arguments.mapping(prices, "prices", '{1: "price_1", 2: "price_2"}')
    arguments.names(list(named.values()), "prices", least=1)
    if any(isinstance(good, str) != isinstance(outside, str) or good == outside for good in named):
        raise pb.ModelError(
            f"outside= is what {choice!r} holds for those who buy nothing. It must differ from the goods {list(named)} "
            f"and be a label if they are, but is {outside!r}."
        )
    if target == "surplus" and goods is not None:
        raise pb.ModelError('Consumer surplus is over all goods. Leave out goods= with target="surplus".')
    counted = [arguments.one_of(good, named, "goods") for good in arguments.distinct(goods, "goods", 0) or named]

    m = pb.Model()
    bought = arguments.column(m, choice, "choice")
    price = {good: m.observed(name) for good, name in named.items()}
    v = {good: m.latent(f"v_{good}", bounds=(-inf, inf)) for good in named}

    def utilities(at: Mapping[Any, Any]) -> dict[Any, Any]:
        return {outside: 0, **{good: v[good] - at[good] for good in named}}

    def is_best(chosen: Any, at: Mapping[Any, Any]) -> Any:
        utility = utilities(at)
        return [pb.select(chosen, utility) >= other for other in utility.values()]

    m.support(is_best(bought, price), name="quasilinear choice")
    if z := arguments.columns(m, instruments, "instruments"):
        x = arguments.columns(m, covariates, "covariates")
        m.moment(pb.independent(list(v.values()), of=z, given=x), name="exogenous instruments")

    after, by = dict(price), arguments.columns(m, policy_by, "policy_by")
    replaced = arguments.mapping(new_prices, "new_prices", "{1: [10, 20]}")
    for good, values in replaced.items():
        name = named[arguments.one_of(good, named, "a key of new_prices")]
        after[good] = m.policy(f"{name}_star", values=arguments.listed(values), by=by)
    for good, values in arguments.mapping(price_changes, "price_changes", "{1: [-5, 0, 5]}").items():
        name = named[arguments.one_of(good, named, "a key of price_changes")]
        if good in replaced:
            raise pb.ModelError(f"The good {good!r} is in both new_prices= and price_changes=. Keep one.")
        after[good] = price[good] + m.policy(f"{name}_change", values=arguments.listed(values), by=by)
    chosen = m.counterfactual("choice_star", values=[outside, *named])
    m.counterfactual_support(is_best(chosen, after), name="same valuations under the policy")

    listing = ", ".join(map(str, counted))
    if target == "surplus":
        gain = pb.select(chosen, utilities(after)) - pb.select(bought, utilities(price))
        m.objective(gain, name="E[change in consumer surplus]")
    elif target == "revenue":
        m.objective(sum((chosen == good) * after[good] for good in counted), name=f"E[spending on {listing}]")
    else:
        m.objective(sum(chosen == good for good in counted), name=f"P(buys {listing})")
    return m
