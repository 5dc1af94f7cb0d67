"""English auctions with private values, and the choice of a reserve price: Haile & Tamer (2003).

Nobody bids above their value, and nobody lets a rival win at a price that they would beat. With V₁ ≥ V₂ the two highest
values, B₁ ≥ B₂ the two highest bidders' last bids, and Δ the least raise, that gives

    B₁ ≤ V₁,    B₂ ≤ V₂ ≤ B₁ + Δ.

The bids must come from auctions whose own reserve kept no bidder out. Under a reserve r the same bidders come, with the
same values. The lot sells if V₁ ≥ r, and the same two rules put its price between max(r, V₂ − Δ) and V₁. If the winner
does not jump, the price is also at most max(r, V₂ + Δ). With Δ = 0 that is the revenue of a second-price auction.

By default values may be correlated in any way, as they are when lots differ in ways that only bidders see. Nothing then
keeps V₁ from being just B₁, or as large as you like. Haile and Tamer assume more: that the n bidders' values are
independent draws from one law F. Then

    P(V₁ < r) = F(r)ⁿ,    P(V₂ < r) = nF(r)ⁿ⁻¹ − (n − 1)F(r)ⁿ,

and inverting these turns the bids' distributions into a range for F(r). The model states what that range implies for
both probabilities, at each reserve and for each n. It leaves out lower bids and any link across n, so it is weaker than
independence itself: its bounds hold under independence, but "sharp" refers to the statements made.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import numpy as np
import pandas as pd

import policybounds as pb
from policybounds.models import arguments
from policybounds.models.arguments import Column, Columns

# Far above a probability's rounding error, and below what a linear program resolves.
_QUANTILE_TOLERANCE = 1e-10


def english_auction(
    highest_bid: Column,
    second_bid: Column,
    *,
    increment: float,
    reserves: Sequence[float],
    seller_value: float = 0,
    independent_values: bool = False,
    bidders: Column | None = None,
    covariates: Columns = None,
) -> pb.Model:
    """The seller's mean profit under the policy ``reserve``, from one row an auction.

    The latents are the two highest values, ``v1`` and ``v2``. The counterfactual is ``sale_price``.

    Parameters
    ----------
    highest_bid, second_bid : str
        Columns: the winning bid, and the highest bid of any other bidder, or 0 if no other bid.
    increment : float
        The least raise, Δ.
    reserves : list
        The reserve prices to compare.
    seller_value : float
        What an unsold lot is worth to the seller. Profit is the price less this if the lot sells, and 0 if not.
    independent_values : bool
        Assume that values are independent draws from one law, given the number of bidders and the covariates.
    bidders : str, optional
        For that: the column of the number of bidders, 2 or more, counting those who never bid.
    covariates : str or list, optional
        Discrete columns that describe the lot. The reserve may depend on them.

    Examples
    --------
    >>> import pandas as pd, policybounds as pb
    >>> bids = pd.DataFrame({"first": [10, 20], "second": [9, 19]})
    >>> model = english_auction("first", "second", increment=1, reserves=[0, 15])
    >>> found = pb.Problem(model, bids).bounds({"reserve": 15})
    >>> round(found.lower, 6), round(found.upper, 6)
    (9.0, 18.5)
    """
    step, kept = arguments.number(increment, "increment", least=0), arguments.number(seller_value, "seller_value")
    levels = arguments.distinct(reserves, "reserves", least=1)
    for level in levels:
        arguments.number(level, "reserves", least=0)
    if arguments.flag(independent_values, "independent_values") != (bidders is not None):
        raise pb.ModelError("Give bidders=, the column of their number, with independent_values=True and only then.")

    m = pb.Model()
    b1, b2 = arguments.column(m, highest_bid, "highest_bid"), arguments.column(m, second_bid, "second_bid")
    x = arguments.columns(m, covariates, "covariates")
    v1, v2 = m.latent("v1", "v2", bounds=(0, inf))
    # The equality lets values tie, and have point masses at round numbers.
    m.support(b2 <= b1, (v2 == v1) | (v2 < v1), name="order of bids and values")
    m.support(b1 <= v1, b2 <= v2, name="no bid above value")
    m.support(v2 <= b1 + step, name="losers would not raise")
    if bidders is not None:
        n = arguments.column(m, bidders, "bidders")
        m.support(n >= 2, name="two or more bidders")
        for level in levels:
            m.moment(
                _independent_draws(v1 < level, v2 < level, [b1 < level, b2 < level, b1 + step < level], n, x),
                name="independent and identical values",
            )

    reserve = m.policy("reserve", values=levels, by=x)
    price, sells = m.counterfactual("sale_price", bounds=(0, inf)), v1 >= reserve
    m.counterfactual_support(
        pb.where(sells, (price >= reserve) & (price >= v2 - step) & (price <= v1), price == 0),
        name="same bidders and rules under the reserve",
    )
    m.counterfactual_support((price <= reserve) | (price <= v2 + step), name="no jump bids under the reserve")
    m.objective(price - kept * sells, name="E[seller's profit]")
    return m


def _independent_draws(first_below: Any, second_below: Any, bids_below: list[Any], n: Any, x: list[Any]) -> list[Any]:
    """Ranges for the chances that the highest and the second value lie below one level."""
    moments = []
    for rank, below in ((1, first_below), (2, second_below)):
        least, most = (pb.estimated(_chance_below(rank, end), *bids_below, n, *x) for end in ("least", "most"))
        moments += [pb.E(below - least, given=[n, *x]) >= 0, pb.E(below - most, given=[n, *x]) <= 0]
    return moments


def _chance_below(rank: int, end: str) -> Callable[..., np.ndarray]:
    """The estimator of one end of a range. The value of this rank among n has F(V) ~ Beta(n + 1 − rank, rank)."""

    def chance_below(weights: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        from scipy.special import betainc  # slow to import

        frame = pd.DataFrame(np.column_stack([weights, *(weights * below for below in columns[:3])]))
        totals = frame.groupby(list(columns[3:])).transform("sum").to_numpy(dtype=float)
        first, second, raised = np.clip(totals[:, 1:] / totals[:, :1], 0, 1).T
        n = np.maximum(columns[3], 2)  # the support reports rows with fewer
        if end == "least":
            share = _beta_quantile(n - 1, 2, raised, widest=0)
        else:
            share = np.minimum(first ** (1 / n), _beta_quantile(n - 1, 2, second, widest=1))
        return betainc(n + 1 - rank, rank, share)

    return chance_below


def _beta_quantile(a: np.ndarray, b: float, chance: np.ndarray, widest: float) -> np.ndarray:
    """SciPy's quantile, which is far off at some arguments: it is `widest` where the distribution function objects."""
    from scipy.special import betainc, betaincinv  # slow to import

    quantile = betaincinv(a, b, chance)
    is_right = np.abs(betainc(a, b, quantile) - chance) <= _QUANTILE_TOLERANCE
    return np.where(is_right, quantile, widest)
