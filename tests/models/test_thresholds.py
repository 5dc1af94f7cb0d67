"""Binary response and games, against brute-force values and populations with a known truth."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.special import expit, ndtr
from scipy.stats import multivariate_normal

import policybounds as pb
from designs.declarations import airline_entry
from designs.tables import AIRLINES, MARKETS, RESPONSE
from policybounds.models import binary_response, entry_game, simultaneous_choice

FIRMS = {"y1": "z1", "y2": "z2"}


def check(found, lower, upper, status="sharp"):
    assert (found.lower, found.upper) == pytest.approx((lower, upper), abs=2e-6)
    assert found.status == status


@pytest.mark.parametrize(("x", "expected"), [((1, 0), (0.618, 0.813)), ((0, 1), (0.015, 0.413)), ((2, 1), (0.618, 1))])
def test_endogenous_regressors(x, expected):
    settings = {"x1": [0, 1, 2], "x2": [0, 1]}
    model = binary_response("y", ["x1", "x2"], instruments="z", settings=settings, coefficients={"b_x1": 1}, bound=3)
    check(pb.Problem(model, RESPONSE, counts="n").bounds({"x1_star": x[0], "x2_star": x[1]}), *expected)


def responses(chances):
    rows = [(x, y, chance if y else 1 - chance) for x, chance in enumerate(chances) for y in (0, 1)]
    return pd.DataFrame(rows, columns=["x", "y", "share"])


def test_a_saturated_probit_is_nearly_a_point():
    model = binary_response("y", "x", instruments="x", settings={"x": [2]}, shocks="normal", bound=3)
    found = pb.Problem(model, responses(ndtr([-0.4, 0.3])), weights="share").bounds({"x_star": 2}, time_limit=np.inf)
    assert found.lower <= ndtr(1.0) <= found.upper < found.lower + 0.005


def test_a_logit_with_known_coefficients():
    known = {"b_constant": -0.4, "b_x": 0.7}
    model = binary_response("y", "x", instruments="x", settings={"x": [2]}, shocks="logistic", coefficients=known)
    check(pb.Problem(model, responses(expit([-0.4, 0.3])), weights="share").bounds({"x_star": 2}), expit(1), expit(1))


def test_a_median_says_only_on_which_side_of_a_half():
    model = binary_response("y", "x", instruments="x", settings={"x": [2]}, shocks="median")
    # The index is negative at 0 and positive at 1. So at 2, at least half of the first cell responds.
    check(pb.Problem(model, responses([0.3, 0.8]), weights="share").bounds({"x_star": 2}), (0.5 + 0.8) / 2, 1)


@pytest.mark.parametrize(
    ("subsidy", "expected"), [(0, (0.427625, 0.76375)), (0.5, (0.427625, 0.96875)), (1, (0.66625, 0.96875))]
)
def test_a_subsidy_to_entry(subsidy, expected):
    coefficients = {"y1:z1": 1, "y2:z2": 1, "y2:rivals": "y1:rivals"}
    model = entry_game(FIRMS, coefficients=coefficients, bound=2, subsidies={"y1": [0, 0.5, 1]}, target="y1")
    check(pb.Problem(model, MARKETS, counts="n").bounds({"y1_subsidy": subsidy}), *expected)


def test_airline_entry_without_the_rival():
    firms = {f"y_{k}": [f"presence_{k}_high", "market_size_high"] for k in ("lcc", "oa")}
    known = {f"{firm}:{columns[0]}": 1 for firm, columns in firms.items()}
    model = entry_game(firms, coefficients=known, scenarios={"exit": {"y_oa": 0}}, target="y_lcc")
    found = pb.Problem(model, AIRLINES, counts="n").bounds({"scenario": "exit"}, tolerance=2)
    declared = pb.Problem(airline_entry(), AIRLINES, counts="n").bounds({"action": "remove rival"}, tolerance=2)
    check(found, declared.lower, declared.upper, "relaxed")
    assert found.relaxation == pytest.approx(declared.relaxation, abs=1e-6)


def test_the_masses_of_normal_shocks():
    neither, second, first, both, either = 0.191661, 0.042424, 0.629120, 0.094555, 0.042240
    law = multivariate_normal(cov=[[1, 0.5], [0.5, 1]])
    shares = [
        law.cdf([np.inf, np.inf], lower_limit=[0.75, -0.25]),
        law.cdf([np.inf, -0.25], lower_limit=[0.25, -np.inf]) - 0.02,
        law.cdf([0.25, -1.25]),
    ]
    data = pd.DataFrame({"y1": [0, 0, 1, 1], "y2": [0, 1, 1, 0], "z1": 1, "z2": -1, "p": [*shares, 1 - sum(shares)]})
    known = {"y1:constant": 0, "y1:z1": 0.75, "y1:rivals": -0.5, "y2:constant": 0, "y2:z2": 0.25, "y2:rivals": -1}
    model = entry_game(FIRMS, shocks="normal", correlation=0.5, coefficients=known)
    for (a, b), least in {(0, 0): neither, (0, 1): second, (1, 0): first, (1, 1): both}.items():
        model.objective((model["y1_star"] == a) & (model["y2_star"] == b))
        check(pb.Problem(model, data, weights="p").bounds(), least, least + either * (a != b))


def test_three_firms_against_a_simulation():
    rng, outcomes = np.random.default_rng(0), np.array(list(product((0, 1), repeat=3)))
    shocks = rng.normal(size=(2000, 3)) + rng.normal(size=(2000, 1))

    def equilibria(z):
        enters = (z - 0.7 * (outcomes.sum(axis=1, keepdims=True) - outcomes)) >= shocks[:, None]
        return (enters == outcomes).all(axis=2)

    def played(z):
        chosen = outcomes[(equilibria(z) * rng.uniform(1, 2, size=(2000, 8))).argmax(axis=1)]
        return pd.DataFrame(chosen, columns=["a", "b", "c"]).assign(z=z)

    # Both levels of z have the same draws, so the sample satisfies independence exactly.
    data = pd.concat([played(0), played(1)])
    known = {f"{firm}:{term}": value for firm in "abc" for term, value in (("z", 1), ("rivals", -0.7))}
    model = entry_game(dict.fromkeys("abc", "z"), coefficients=known, scenarios={"half": {"z": 0.5}})
    found = pb.Problem(model, data).bounds({"scenario": "half"})
    entrants = [(equilibria(z) * outcomes.sum(axis=1)).max(axis=1).mean() for z in (0, 0.5, 1)]
    assert found.status == "sharp"
    assert entrants[0] - 1e-9 <= found.lower < entrants[1] < found.upper <= entrants[2] + 1e-9


def test_a_game_assumes_no_range_unless_told():
    model = entry_game(FIRMS)
    assert model.variables["y1:z1"].bounds == (-np.inf, np.inf)
    assert entry_game(FIRMS, shocks="normal", bound=3).variables["correlation"].bounds == (-1, 1)


def test_russells_first_example():
    shared = {"y2:constant": "y1:constant", "y2:z2": "y1:z1", "y2:rivals": "y1:rivals"}
    options = {"moments": "smooth", "slope": 2, "coefficients": shared, "bound": 1 / 3}
    model = simultaneous_choice(FIRMS, [0, 1], interaction="substitutes", **options)
    check(pb.Problem(model, MARKETS, counts="n").bounds({"z1_star": 0}), 0.113442, 0.698032)


@pytest.mark.parametrize("moments", ["covariate", "rivals"])
def test_median_moments_against_a_plain_lp(moments):
    a, b, c = 0.1, 0.25, -0.2
    # One point in each interval between the thresholds -0.1, 0, 0.1, 0.15 and 0.35.
    points = list(product([-0.5, -0.05, 0.05, 0.12, 0.2, 0.5], repeat=2))

    def solves(y, z, u):
        return all(y[k] == (a + b * z[k] + c * y[1 - k] >= u[k]) for k in (0, 1))

    cells = [(row[:2], row[2:4], row[4] / MARKETS.n.sum()) for row in MARKETS.to_numpy().tolist()]
    atoms = [(z, y, u) for z, y, _ in cells for u in points if solves(y, z, u)]
    rows = [[(z, y) == atom[:2] for atom in atoms] for z, y, _ in cells]
    for k, own, rival in product((0, 1), (0, 1), [[0, 1]] if moments == "covariate" else [[0], [1]]):
        rows.append([np.sign(u[k]) * (z[k] == own and y[1 - k] in rival) for z, y, u in atoms])
    totals = [share for *_, share in cells] + [0] * (len(rows) - len(cells))
    after = [[y[0] for y in product((0, 1), repeat=2) if solves(y, (0, z[1]), u)] for z, _, u in atoms]
    lower = linprog([min(each) for each in after], A_eq=rows, b_eq=totals).fun
    upper = -linprog([-max(each) for each in after], A_eq=rows, b_eq=totals).fun

    known = {f"y{k}:{term}": value for k in "12" for term, value in (("constant", a), (f"z{k}", b), ("rivals", c))}
    model = simultaneous_choice(FIRMS, [0, 1], interaction="substitutes", moments=moments, coefficients=known)
    check(pb.Problem(model, MARKETS, counts="n").bounds({"z1_star": 0}), lower, upper)


def test_three_complements_against_a_simulation():
    shocks = np.random.default_rng(3).normal(size=(500, 3))
    shocks = np.vstack([shocks, -shocks])  # so that the medians are exactly zero

    def least_equilibrium(z):
        y = np.zeros_like(shocks, dtype=int)
        for _ in range(4):
            y = (-0.8 + z + 0.3 * (y.sum(axis=1, keepdims=True) - y) >= shocks).astype(int)
        return pd.DataFrame(y, columns=["a", "b", "c"]).assign(z=z)

    shared = {f"{k}:{term}": f"a:{term}" for k in "bc" for term in ("constant", "z", "rivals")}
    shared |= {"a:z": 1, "a:constant": -0.8}
    model = simultaneous_choice(dict.fromkeys("abc", "z"), [0, 1], interaction="complements", coefficients=shared)
    data = pd.concat([least_equilibrium(0), least_equilibrium(1)])
    found = pb.Problem(model, data).bounds({"z_star": 1})
    assert found.status == "sharp"
    assert 0 < found.lower <= least_equilibrium(1).a.mean() <= found.upper
