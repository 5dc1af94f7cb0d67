"""The cells that are possible but were not seen."""

import pandas as pd
import pytest

import policybounds as pb
from designs.declarations import instrument, pension_plans
from designs.tables import LIPID, frame
from policybounds.compiler.empty import cells, scopes


def unseen(model, table, scope=scopes.FOR_LARGE_SAMPLES):
    found = cells.with_empty_cells(
        cells.seen_only(pb.Problem(model, table, counts="n")._route._engine.compiler, scope), scope
    )
    assert found.cells.observations.sum() == found.sample.n == table["n"].sum()
    rows = pd.DataFrame({name: column.values for name, column in found.sample.columns.items()})
    return rows[~found.features.is_seen]


def test_declared_values_are_possible():
    rows = unseen(instrument([0, 1, 2]), LIPID)
    assert set(rows[["z", "d", "y"]].itertuples(index=False, name=None)) == {
        *((0, 1, y) for y in range(3)),
        *((z, d, 2) for z in (0, 1) for d in (0, 1)),
    }


def test_what_the_support_rules_out_is_not():
    table = frame("e401k p401k saver tercile", {(0, 0, 0, 1): 5, (1, 1, 1, 1): 5, (1, 0, 0, 1): 5})
    rows = unseen(pension_plans(0.2), table)
    assert set(rows[["e401k", "p401k", "saver"]].itertuples(index=False, name=None)) == {
        (0, 0, 1),
        (1, 0, 1),
        (1, 1, 0),
    }


def test_unseen_levels_of_an_instrument_come_only_on_request():
    table = frame("e401k p401k saver tercile", {(0, 0, 0, 1): 5, (1, 1, 1, 1): 5, (0, 0, 0, 2): 5})
    assert unseen(pension_plans(0.2), table).query("tercile == 2 and e401k == 1").empty
    assert len(unseen(pension_plans(0.2), table, scopes.FOR_A_GUARANTEE).query("tercile == 2 and e401k == 1")) == 4


def test_each_of_many_levels_has_its_empty_cells():
    table = pd.DataFrame({"z": range(40), "d": 0, "y": 0, "n": 5})
    for scope in (scopes.FOR_LARGE_SAMPLES, scopes.FOR_A_GUARANTEE):
        assert unseen(instrument([0, 1]), table, scope).groupby("z").size().tolist() == [3] * 40


def bracketed_outcome(**declared):
    m = pb.Model()
    low, high = m.observed("low", "high")
    y = m.latent("y", **declared)
    m.support(low <= y, y <= high)
    m.objective(y)
    return m, y


def test_an_interval_allows_for_a_value_that_no_bracket_reaches():
    # If 3% have y = 9, a fifth of the samples of 50 show none of them.
    mean = 0.97 * 0.5 + 0.03 * 9
    table = pd.DataFrame({"low": [0, 1], "high": [0, 1], "n": [25, 25]})
    listed = pb.Problem(bracketed_outcome(values=[0, 1, 9])[0], table, counts="n")
    ranged = pb.Problem(bracketed_outcome(bounds=(0, 9))[0], table, counts="n")
    assert listed.confidence_interval().upper > mean
    assert listed.confidence_interval(method="finite").upper > mean
    assert ranged.confidence_interval(method="finite").upper > mean


def test_a_fit_may_move_people_to_a_value_that_no_bracket_reaches():
    m, y = bracketed_outcome(values=[0, 1, 2])
    m.moment(pb.E(y) <= 0.9)
    table = pd.DataFrame({"low": [1, 2], "high": [1, 2], "n": [3, 2]})
    found = pb.Problem(m, table, counts="n").bounds(tolerance=1)
    # The constrained likelihood is greatest at shares of 0.28, 0.54 and 0.18.
    assert found.relaxation == pytest.approx(0.28, abs=1e-4)
    assert found.upper == pytest.approx(0.9)
