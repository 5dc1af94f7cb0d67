"""Bad input gets an error that names the cause and the remedy, and never a number."""

from math import inf

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.declarations import binary_response, instrument, program_evaluation
from designs.tables import LIPID, PROGRAM, RESPONSE


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LIPID.rename(columns={"z": "zz"}), 'Did you mean "zz"'),
        (LIPID.assign(y=[0, 1, np.nan, 1, 0, 1]), "1 row"),
        (LIPID.iloc[:0], "no rows|empty"),
        (LIPID.assign(n=[1, 1, -1, 1, 1, 1]), "negative"),
        (LIPID.assign(y=[0, 1, 2, 1, 0, 2]), r"2 rows \(first: 2, 5\) have no latent value.*\n.*y is 2.*Widen values="),
        (LIPID.assign(d=[0, 0, 0, 0, 1, 2]), "d = 2.*Recode it to 0 and 1"),
        (LIPID.assign(y=list("ababab")), "number"),
    ],
)
def test_bad_data(table, message):
    with pytest.raises(pb.DataError, match=message):
        pb.Problem(instrument([0, 1]), table, counts="n").bounds()


def test_a_conditioning_cell_without_rows():
    m = instrument([0, 1])
    m.moment(pb.E(m["y1"], given=m["z"], where=m["d"] == 1) <= 1, name="among the treated")
    with pytest.raises(
        pb.DataError, match=r'"among the treated" conditions on `d == 1`, but no row has that where z = 0'
    ):
        pb.Problem(m, LIPID, counts="n").bounds()


def test_a_continuous_instrument_points_to_bins():
    table = pd.DataFrame({"y": [0, 1] * 50, "d": [0, 0, 1, 1] * 25, "z": np.linspace(0, 1, 100)})
    with pytest.raises(pb.DataError, match=r"pb.bins\(z"):
        pb.Problem(instrument([0, 1]), table)


def test_a_misspelt_label():
    m = pb.Model()
    m.objective(m.observed("region") == "sooth")
    with pytest.raises(pb.DataError, match='Did you mean "south"'):
        pb.Problem(m, pd.DataFrame({"region": ["north", "south"]}))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda m, u, g: 1 if u > 0 else 0, "pb.where"),
        (lambda m, u, g: 0 <= u <= 1, r"\(a <= u\) & \(u <= b\)"),
        (lambda m, u, g: 0 <= pb.E(u) <= 1, "each moment separately"),
        (lambda m, u, g: abs(pb.E(u)), "linearly only"),
        (lambda m, u, g: m.support(u <= g), "back-tracking"),
        (lambda m, u, g: m.moment(pb.E(u * g) == 0), "back-tracking"),
        (lambda m, u, g: m.moment(u <= 1), "belongs in m.support"),
        (lambda m, u, g: m.support(pb.E(u) <= 1), "belongs in m.moment"),
        (lambda m, u, g: m.latent("u", values=[0]), "already declared"),
        (lambda m, u, g: m.latent("v"), "either values"),
        (lambda m, u, g: m.latent("v", bounds=(1, 0)), "low <= high"),
        (lambda m, u, g: u + "a", "is a label"),
        (lambda m, u, g: pb.E(u, given=u), "takes observed variables"),
        (lambda m, u, g: pb.distributed(u, pb.Normal()), r"bounds=\(-inf, inf\)"),
        (lambda m, u, g: pb.Model().support(u <= 1), "another model"),
    ],
)
def test_bad_declarations(declare, message):
    m = pb.Model()
    with pytest.raises(pb.ModelError, match=message):
        declare(m, m.latent("u", bounds=(0, 1)), m.policy("g", values=[0, 1]))


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (None, {}, "A policy is a dict"),
        ({"zstar": 1}, {}, 'Did you mean "z_star"'),
        ({"z_star": 7}, {}, r"takes values \[0, 1, 2\]"),
        ({"z_star": {0: 1}}, {}, "at level 1"),
        ({"z_star": 1}, {"penalty": -1}, "penalty="),
        ({"z_star": 1}, {"multipliers": "binary"}, "needs penalty="),
        ({"z_star": 1}, {"tolerance": 0.5}, "1 or more"),
        ({"z_star": 1}, {"time_limit": "1m"}, "seconds"),
        ({"z_star": 1}, {"n_jobs": 0}, "n_jobs="),
    ],
)
def test_bad_calls(policy, options, message):
    with pytest.raises(pb.ModelError, match=message):
        pb.Problem(program_evaluation([0, 1, 2], "mean"), PROGRAM, counts="n").bounds(policy, **options)


def test_an_unknown_solver_or_statement():
    problem = pb.Problem(instrument([0, 1]), LIPID, counts="n")
    with pytest.raises(pb.SolverError, match='no solver "nothing"'):
        problem.bounds(solver="nothing")
    with pytest.raises(pb.ModelError, match='Did you mean "random assignment"'):
        problem.without("random asignment")


def test_a_program_past_the_limit_is_refused_before_it_is_allocated():
    import tracemalloc

    m = pb.Model()
    latents = m.latent(*(f"y{k}" for k in range(40)), values=[0, 1, 2])
    m.moment(pb.independent(latents, of=m.observed("z")), name="everything")
    m.objective(latents[0])
    tracemalloc.start()
    with pytest.raises(pb.TooLarge, match='"everything"'):
        pb.Problem(m, LIPID, counts="n").bounds()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_an_incoherent_policy_shows_its_state():
    m = pb.Model()
    u1, u2 = m.latent("u1", "u2", bounds=(-inf, inf))
    s1, s2 = m.counterfactual("s1", "s2", values=[0, 1])
    delta = m.parameter("delta", bounds=(0, 1))
    m.counterfactual_support(s1 == (delta * s2 >= u1), s2 == (-delta * s1 >= u2), name="matching pennies")
    m.objective(s1)
    with pytest.raises(pb.ModelError, match=r'"matching pennies" in this state.*\n.*delta = .*u1 = .*u2 = '):
        pb.Problem(m, LIPID).bounds()


def test_contradictory_moments_are_rejected():
    m = binary_response(1, 0)
    m.moment(pb.E(m["u"] <= 0) <= 0.2, pb.E(m["u"] <= 0) >= 0.8, name="both ways")
    with pytest.raises(pb.ModelRejected, match="both ways"):
        pb.Problem(m, RESPONSE, counts="n").bounds()
