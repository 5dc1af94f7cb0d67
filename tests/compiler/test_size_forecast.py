"""A model that is far too large is refused on a few of its cells."""

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from policybounds.compiler import passes
from policybounds.compiler.evaluation import table


def game(firms, markets):
    names = [f"firm{number}" for number in range(firms)]
    columns = [*names, *(f"size_{name}" for name in names)]
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(markets, 2 * firms)), columns=columns)
    model = pb.models.entry_game({name: [f"size_{name}"] for name in names}, scenarios={"now": {}}, target="firm0")
    return pb.Problem(model, data)


def test_a_game_of_seven_firms_is_refused_before_its_table_is_built(monkeypatch):
    sizes, check_size = [], table.Table.check_size

    def watched(self, rows):
        sizes.append(self.regions.limit.size)
        check_size(self, rows)

    monkeypatch.setattr(table.Table, "check_size", watched)
    with pytest.raises(pb.TooLarge, match="past the limit"):
        game(firms=7, markets=20_000).bounds({"scenario": "now"})
    assert max(sizes) < 10_000_000


def test_a_forecast_leaves_the_answer_as_it_is(monkeypatch):
    m = pb.Model()
    x, y = m.observed("x", "y")
    u = m.latent("u", bounds=(0, 1))
    m.support(y == (u <= 0.25))
    m.moment(pb.E(u, given=x) <= 1)
    m.objective(u)
    data = pd.DataFrame({"x": np.arange(200) // 2, "y": np.arange(200) % 2})
    monkeypatch.setattr(table, "_FORECAST_FROM", 0)
    monkeypatch.setattr(passes, "_FEWEST_TO_FORECAST", 100)
    found = pb.Problem(m, data).bounds()
    assert (found.lower, found.upper) == pytest.approx((0.125, 0.625))


def test_a_rare_large_cell_does_not_stand_for_the_others(monkeypatch):
    """One cell of a thousand has a nonrespondent, who may have any of 8,000 triples of values."""
    m = pb.Model()
    x, responded = m.observed("x", "responded")
    a, b, c = m.latent("a", "b", "c", values=range(20))
    m.moment(pb.E(a, given=x) <= 19)
    m.support([pb.implies(responded, item == 1) for item in (a, b, c)])
    m.objective(a * b * c)
    monkeypatch.setattr(table, "_FORECAST_FROM", -1)
    monkeypatch.setattr(table, "MAX_COLUMNS", 50_000)
    for silent in range(30):
        data = pd.DataFrame({"x": np.arange(1000).astype(str), "responded": np.arange(1000) != silent})
        assert pb.Problem(m, data).bounds().upper == pytest.approx(0.999 + 0.001 * 19**3)
