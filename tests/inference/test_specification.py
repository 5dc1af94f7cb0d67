"""The specification test, the default rejection, and conflicting statements."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import policybounds as pb
from designs.declarations import airline_entry, binary_response, instrument
from designs.tables import AIRLINES, LIPID, frame


def violating(excess, size):
    """P(y = 0, d = 0 | z = 0) + P(y = 1, d = 0 | z = 1) = 1 + excess, against the instrumental inequality."""
    shares = [0.5 + excess / 2, 0.1 - excess / 2, 0.2, 0.2, 0.1 - excess / 2, 0.5 + excess / 2, 0.2, 0.2]
    cells = [(z, d, y) for z in (0, 1) for d in (0, 1) for y in (0, 1)]
    return frame("z d y", {cell: round(size * share) for cell, share in zip(cells, shares, strict=True)})


def test_a_sample_that_fits_has_p_value_one():
    result = pb.Problem(instrument([0, 1]), LIPID, counts="n").test()
    assert (result.p_value, result.rejected, result.conflict) == (1, False, ())


@pytest.mark.parametrize("excess", [0.002, 0.0044, 0.008])
def test_one_violated_inequality_has_its_normal_p_value(excess):
    result = pb.Problem(instrument([0, 1]), violating(excess, 100_000), counts="n").test()
    assert stats.norm.isf(result.p_value) == pytest.approx(excess / np.sqrt(0.5 / 100_000), abs=0.1)


def test_several_binding_inequalities_raise_the_p_value():
    m = pb.Model()
    y, z = m.observed("y", "z")
    m.moment(pb.E(y, given=z) <= 0.5)
    table = frame("z y", {(z, y): 50_000 + 300 * (z == 0) * (2 * y - 1) for z in range(4) for y in (0, 1)})
    single = stats.norm.sf(0.003 / np.sqrt(0.25 / 100_000))
    # Between the law of the largest of four, and that of the length of their positive parts.
    squares = (np.maximum(np.random.default_rng(0).normal(size=(100_000, 4)), 0) ** 2).sum(axis=1)
    p_value = pb.Problem(m, table, counts="n").test(draws=4000).p_value
    assert 1 - (1 - single) ** 4 <= p_value <= 1.1 * np.mean(squares > stats.norm.isf(single) ** 2)


def test_only_a_misfit_far_beyond_noise_is_rejected_by_default():
    assert pb.Problem(instrument([0, 1]), violating(0.06, 1000), counts="n").bounds().status == "relaxed"
    problem = pb.Problem(instrument([0, 1]), violating(0.06, 10_000), counts="n")
    for call in (problem.bounds, problem.envelopes, problem.confidence_interval):
        with pytest.raises(pb.ModelRejected, match='"random assignment"'):
            call()
    assert problem.bounds(tolerance=2).status == "relaxed"
    assert problem.test().p_value < 0.001
    assert problem.without("random assignment").bounds().status == "sharp"


def test_the_conflict_leaves_out_innocent_statements():
    m = pb.Model()
    y, d = m.observed("y", "d")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    m.support(y == pb.where(d, y1, y0), name="outcome")
    m.moment(pb.E(y0) <= 0.9, name="innocent")
    m.support(y1 >= y0, name="no harm")
    m.moment(pb.independent([y0, y1], of=d), name="random assignment")
    m.objective(y1 - y0)
    table = frame("d y", {(0, 0): 300, (0, 1): 700, (1, 0): 600, (1, 1): 400})
    result = pb.Problem(m, table, counts="n").test()
    assert result.conflict == ("outcome", "no harm", "random assignment")
    assert "rejected at 5%" in repr(result)


def test_the_conflict_is_a_smallest_one():
    m = pb.Model()
    y, u = m.observed("y"), m.latent("u", values=[0, 1])
    m.moment(pb.E(y) <= 0.3, name="alone")
    m.support(y == u, name="link")
    m.moment(pb.E(u) <= 0.3, name="linked")
    assert pb.Problem(m, frame("y", {(0,): 500, (1,): 500}), counts="n").test().conflict == ("alone",)


def test_contradictory_statements_have_p_value_zero():
    m = pb.Model()
    u = m.latent("u", values=[0, 1])
    m.moment(pb.E(u) <= 0.3, name="low")
    m.moment(pb.E(u) >= 0.4, name="high")
    result = pb.Problem(m, pd.DataFrame({"row": range(50)})).test()
    assert result.p_value < 1e-12
    assert result.conflict == ("low", "high")


def test_every_order_of_thresholds_must_be_rejected():
    """y falls with x1, whose coefficient is 1, whatever beta is."""
    table = frame("z x1 x2 y", {(0, 0, 0, 0): 200, (0, 0, 0, 1): 800, (1, 1, 0, 0): 800, (1, 1, 0, 1): 200})
    table = pd.concat([table, frame("z x1 x2 y", {(2, 0, 1, 0): 500, (2, 0, 1, 1): 500})])
    with pytest.raises(pb.ModelRejected):
        pb.Problem(binary_response(1, 0), table, counts="n").bounds()


def test_clusters_weaken_the_evidence():
    table = violating(0.06, 10_000).assign(village=[0, 1, 2, 3, 4, 5, 6, 7])
    assert pb.Problem(instrument([0, 1]), table, counts="n", cluster="village").test().p_value > 0.05


def test_a_table_of_shares_is_neither_rejected_nor_cleared():
    problem = pb.Problem(instrument([0, 1]), violating(0.06, 10_000), weights="n")
    assert problem.bounds().status == "relaxed"
    with pytest.raises(pb.DataError, match="counts="):
        problem.test()


def test_the_airline_table_is_not_rejected_by_default():
    problem = pb.Problem(airline_entry(), AIRLINES, counts="n")
    assert problem.bounds({"action": "nothing"}).status == "relaxed"
    assert 0.05 < problem.test().p_value < 1
