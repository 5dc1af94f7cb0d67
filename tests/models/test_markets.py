"""Demand and auctions, against closed forms and simulated truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import policybounds as pb
from designs.tables import frame
from policybounds.models import english_auction, multinomial_demand

ONE_GOOD = frame("price buys", {(1, 1): 80, (1, 0): 20, (3, 1): 30, (3, 0): 70})


@pytest.mark.parametrize(
    ("target", "price", "expected"),
    [
        ("share", 0, (0.8, 1)),
        ("share", 3, (0.3, 0.3)),
        ("share", 4, (0, 0.3)),
        ("revenue", 2, (0.6, 1.6)),
        # Half of the consumers gain the area under demand between 1 and 3.
        ("surplus", 1, (0.3, 0.8)),
    ],
)
def test_demand_for_one_good_slopes_down(target, price, expected):
    model = multinomial_demand("buys", {1: "price"}, instruments="price", new_prices={1: range(5)}, target=target)
    found = pb.Problem(model, ONE_GOOD, counts="n").bounds({"price_star": price})
    assert (found.lower, found.upper) == pytest.approx(expected)


def test_without_instruments_only_revealed_preference_remains():
    model = multinomial_demand("buys", {1: "price"}, instruments=None, new_prices={1: [2]})
    found = pb.Problem(model, ONE_GOOD, counts="n").bounds({"price_star": 2})
    assert (found.lower, found.upper) == pytest.approx((0.15, 0.9))


def test_two_goods_against_a_simulation():
    rng = np.random.default_rng(0)
    values = 1.5 + rng.normal(size=(3000, 2)) + rng.normal(size=(3000, 1))

    def market(tea, coffee):
        utility = np.column_stack([np.zeros(3000), values - [tea, coffee]])
        bought = np.array(["none", "tea", "coffee"])[utility.argmax(axis=1)]
        return pd.DataFrame({"bought": bought, "surplus": utility.max(axis=1), "p_tea": tea, "p_coffee": coffee})

    menus = [(1, 1), (1, 2), (2, 1), (2, 2)]
    data, after = pd.concat([market(*menu) for menu in menus]), pd.concat([market(a + 0.5, b) for a, b in menus])
    options = {"outside": "none", "instruments": ["p_tea", "p_coffee"], "price_changes": {"tea": [0, 0.5]}}
    prices = {"tea": "p_tea", "coffee": "p_coffee"}

    problem = pb.Problem(multinomial_demand("bought", prices, goods="tea", **options), data)
    same, dearer = problem.bounds({"p_tea_change": 0}), problem.bounds({"p_tea_change": 0.5})
    share = (data.bought == "tea").mean()
    assert (same.lower, same.upper, dearer.upper) == pytest.approx((share, share, share))
    assert 0 < dearer.lower < (after.bought == "tea").mean() < dearer.upper

    loss = pb.Problem(multinomial_demand("bought", prices, target="surplus", **options), data)
    found = loss.bounds({"p_tea_change": 0.5})
    assert found.lower == pytest.approx(-0.5 * share)
    assert found.lower < after.surplus.mean() - data.surplus.mean() < found.upper < 0


def auctions(values, increment, rng):
    """Bidders who are not leading raise by the increment, in random order, while it pays."""
    rows = []
    for lot in values:
        bids = np.zeros(len(lot))
        while len(able := np.flatnonzero((lot >= bids.max() + increment) & ((bids < bids.max()) | (bids == 0)))):
            bids[rng.choice(able)] = bids.max() + increment
        rows.append((*np.sort(bids)[:-3:-1], len(lot)))
    return pd.DataFrame(rows, columns=["first", "second", "bidders"])


@pytest.mark.parametrize("reserve", [0, 4, 5.5])
def test_correlated_values_have_a_closed_form(reserve):
    rng = np.random.default_rng(0)
    data = auctions(rng.uniform(0, 5, size=(200, 3)) + rng.uniform(0, 5, size=(200, 1)), 1, rng)
    model = english_auction("first", "second", increment=1, reserves=[0, 4, 5.5], seller_value=2)
    problem = pb.Problem(model, data)
    sold_low, sold_high = np.maximum(reserve, data.second - 1) - 2, np.maximum(reserve, data["first"] + 2) - 2
    lower = np.where(data["first"] >= reserve, sold_low, np.minimum(sold_low, 0)).mean()
    found = problem.bounds({"reserve": reserve})
    assert (found.lower, found.upper) == pytest.approx((lower, sold_high.mean()))
    assert problem.without("no jump bids under the reserve").bounds({"reserve": reserve}).upper == np.inf


def test_button_auctions_reveal_profit_under_independence():
    # The second of three uniform values, at its quantiles. The winner stops there too, and so reveals no more.
    price = beta(2, 2).ppf((np.arange(1000) + 0.5) / 1000)
    data = pd.DataFrame({"price": price, "bidders": 3})
    options = {"increment": 0, "reserves": [0.25, 0.5, 0.75], "independent_values": True, "bidders": "bidders"}
    problem = pb.Problem(english_auction("price", "price", **options), data)
    found, r = problem.envelopes(), np.array([0.25, 0.5, 0.75])
    assert found.lower == pytest.approx(found.upper, abs=1e-6)
    assert found.lower == pytest.approx(0.5 + r**3 - 1.5 * r**4, abs=1 / 1000)
    assert problem.choose().policy == {"reserve": 0.5}


def test_independence_narrows_the_bounds_around_the_truth():
    rng = np.random.default_rng(1)
    values = [rng.uniform(0, 10, size=n) for n in rng.choice([2, 4], size=1000)]
    options = {"increment": 0.5, "reserves": [5], "independent_values": True, "bidders": "bidders"}
    problem = pb.Problem(english_auction("first", "second", **options), auctions(values, 0.5, rng))
    narrow, wide = (
        each.bounds({"reserve": 5}) for each in (problem, problem.without("independent and identical values"))
    )
    truth = np.mean([max(5, np.sort(lot)[-2]) * (lot.max() >= 5) for lot in values])
    assert wide.lower + 0.5 < narrow.lower < truth < narrow.upper < wide.upper - 0.5


def test_a_wrong_beta_quantile_only_widens_the_bounds(monkeypatch):
    data = pd.DataFrame({"price": beta(2, 2).ppf((np.arange(1000) + 0.5) / 1000), "bidders": 3})
    model = english_auction("price", "price", increment=0, reserves=[0.5], independent_values=True, bidders="bidders")
    monkeypatch.setattr("scipy.special.betaincinv", lambda a, b, chance: 0.9 * chance)
    found = pb.Problem(model, data).bounds({"reserve": 0.5})
    assert found.status == "sharp"
    assert found.lower < 0.5 + 0.5**3 - 1.5 * 0.5**4 < found.upper


@pytest.mark.parametrize("base", [5, 519, 12_000])
def test_prices_in_dollars_give_what_they_give_in_cents(base):
    """Differences such as 5.19 - 5.29 and 5.09 - 5.19 are one threshold, with no region between them."""
    cents = 100 * base + np.array([[19, 29], [9, 29], [-1, 19]])
    values = 100 * base + np.random.default_rng(0).normal(20, 20, (300, 2))
    choices = [np.column_stack([np.zeros(300), values - prices]).argmax(axis=1) for prices in cents]

    def bounds(unit):
        rows = [(k, *(cents[k] / unit), choice) for k in range(3) for choice in choices[k]]
        new_price = (100 * base + 9) / unit
        model = pb.models.multinomial_demand(
            "choice", {1: "p1", 2: "p2"}, instruments="market", new_prices={1: [new_price]}, goods=1
        )
        found = pb.Problem(model, pd.DataFrame(rows, columns=["market", "p1", "p2", "choice"])).bounds(
            {"p1_star": new_price}
        )
        return found.lower, found.upper

    assert bounds(unit=100) == pytest.approx(bounds(unit=1))
