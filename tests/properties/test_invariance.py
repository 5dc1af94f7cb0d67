"""What must change nothing: the order of rows, labels, counts against repeated rows, and units."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from properties.checks import TOLERANCE, assert_ends, assert_sharp
from properties.random_models import as_policy, study

import policybounds as pb
from designs.tables import RESPONSE

UNITS = [1e-6, 1e-3, 1e4, 1e9]


@pytest.mark.parametrize("seed", [10])
@pytest.mark.parametrize("family", ["finite", "pinned", "tied", "unbounded", "moving threshold", "pinned parameter"])
def test_order_counts_and_weights_change_nothing(family, seed):
    case = study(family, seed)
    found, counts = case.bounds(), (4 * case.data["n"]).round().astype(int)
    repeated = case.data.loc[case.data.index.repeat(counts)].sample(frac=1, random_state=seed)
    for data, keywords in [
        (repeated.drop(columns="n"), {}),
        (case.data.assign(n=counts)[::-1], {"counts": "n"}),
        (case.data.assign(n=counts * 1e-7), {"weights": "n"}),
        (case.data.assign(n=2, w=counts), {"counts": "n", "weights": "w"}),
    ]:
        other = pb.Problem(case.spec.model(), data, **keywords).bounds(as_policy(case.policy))
        assert_ends(other, (found.lower, found.upper))
        assert other.status == found.status


def trial(grades, arms, regions):
    m = pb.Model()
    y, d, z, x = m.observed("y", "d", "z", "x")
    y0, y1 = m.latent("y0", "y1", values=sorted(grades))
    plan = m.policy("plan", values=sorted(arms), by=x)
    m.support(y == pb.where(d == arms[1], y1, y0), pb.implies(y0 == grades[2], y1 != grades[0]))
    m.moment(pb.independent([y0, y1], of=z, given=x))
    m.objective(pb.select(pb.where(plan == arms[1], y1, y0), dict(zip(grades, [0, 1, 5], strict=True))))
    return m, {"plan": dict(zip(regions, arms, strict=True))}


@pytest.mark.parametrize("seed", range(4))
def test_labels_change_nothing(seed):
    random = np.random.default_rng(seed)
    codes = pd.DataFrame({name: random.integers(k, size=150) for name, k in {"y": 3, "z": 3, "x": 2}.items()})
    codes["d"] = 1 * (random.random(150) < 0.05 + 0.45 * codes["z"])
    model, policy = trial([0, 1, 2], [0, 1], [0, 1])
    found = pb.Problem(model, codes).bounds(policy, tolerance=2)
    for names in (["b", "a", "é"], [7, -3, 0.1]):
        labels = {column: [names[k] for k in random.permutation(3)] for column in codes}
        data = pd.DataFrame({column: [labels[column][k] for k in codes[column]] for column in codes})
        model, policy = trial(labels["y"], labels["d"][:2], labels["x"][:2])
        other = pb.Problem(model, data).bounds(policy, tolerance=2)
        assert_sharp(other, (found.lower, found.upper), found.status)


def earnings(unit, seed):
    """Latents, data, a parameter and a threshold, all in one unit."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.integers(2, size=(80, 2)), columns=["d", "z"])
    data["y"] = unit * (random.uniform(0, 3, 80) if seed % 2 else random.integers(4, size=80))
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", bounds=(0, [3 * unit, inf][seed % 3 == 0]))
    effect = m.parameter("effect", bounds=(-inf, inf))
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.mean_independent([y0, y1], of=z), pb.E(y1 - y0) == effect, pb.E(y1) <= 2 * unit)
    m.moment(pb.E(y0 > 2 * unit) <= 0.4, pb.E(y0) <= 2.2 * unit)
    if seed % 4 == 2:
        m.objective(pb.maximum(y1, unit) - y0, where=y0 <= 2 * unit)
    else:
        m.objective(effect + pb.maximum(y1, unit))
    return pb.Problem(m, data).bounds()


@pytest.mark.parametrize("seed", range(4))
def test_units_of_outcomes_change_nothing(seed):
    found = earnings(1, seed)
    for unit in UNITS:
        other = earnings(unit, seed)
        assert (other.lower / unit, other.upper / unit) == pytest.approx((found.lower, found.upper), abs=TOLERANCE)
        assert other.status == found.status == "sharp"


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("scaled", ["index", "regressor"])
def test_units_of_thresholds_change_nothing(scaled, unit):
    index, regressor = (unit, 1) if scaled == "index" else (1, unit)
    m = pb.Model()
    y, x1, x2, z = m.observed("y", "x1", "x2", "z")
    u = m.latent("u", bounds=(-inf, inf))
    beta = m.parameter("beta", bounds=(-3 * index / regressor, 3 * index / regressor))
    m.support(y == (x1 + beta * x2 >= u))
    m.moment(pb.independent([u], of=z))
    m.objective(beta * regressor >= u)
    data = RESPONSE.assign(x1=RESPONSE["x1"] * index, x2=RESPONSE["x2"] * regressor)
    assert_sharp(pb.Problem(m, data, counts="n").bounds(), (0.015, 0.413))
