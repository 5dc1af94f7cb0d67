"""Outcomes that never repeat, against the LP that has masses for every row; and latents without bounds."""

from itertools import product
from math import inf

import numpy as np
import pandas as pd
import pytest
from properties import brute_force
from properties.brute_force import Table
from properties.checks import assert_sharp, assert_within
from properties.families import HAIR, beside
from properties.random_models import true_means
from properties.specs import Independent, Mean, Moment, Spec

VALUES = ["a", "b", "a - b", "maximum(a, 1)", "1.0 * (b > 1)", "a * v", "abs(a - b)", "1.0 * (a > b)", "b * x"]
WITH_W = ["a * w", "where(w > 1, a, b)", "minimum(a, w)", "1.0 * (b <= w)"]


def potential_outcomes(seed, outcomes, rows=36):
    """y is a or b. The second continuous column, w, is a price or a threshold."""
    random = np.random.default_rng(seed)
    units = pd.DataFrame(random.integers(2, size=(rows, 4)), columns=["d", "z", "x", "v"])
    units[["a", "b", "w"]], units["n"] = random.uniform(0, 2, (rows, 3)), random.uniform(0.1, 3, rows)
    support = ["y == where(d, a, b)"]
    if random.random() < 0.3:
        units[["b", "a"]] = np.sort(units[["a", "b"]], axis=1)
        support.append("a >= b")
    units["y"] = np.where(units["d"], units["a"], units["b"])

    def value():
        return str(random.choice(VALUES + WITH_W * (outcomes - 1)))

    moments = []
    for text in (value(), value(), "v"):
        means = [(Mean(text),), (Mean(text, ("z",)), Mean(f"-({text})")), (Mean(text, (), "v == 1"),)]
        means = means[random.integers(3)]
        moments.append(Moment(means, "<=", sum(true_means(mean, Table(units), {}) for mean in means).max() + 0.01))
    where = [None, None, "v == 1", "y > 1", "b <= 1"][random.integers(5)]
    objective = Mean(f"{value()} - 0.5 * ({value()})" + " + a * w" * (outcomes - 1), (), where)
    tried = beside([0, 1, 2], [-1, 0, 1])
    tried += [f"{column} + {step * HAIR}" for column in "yw"[:outcomes] for step in (-1, 0, 1)]
    pairs = [*product(["y"], tried), *product(tried, ["y"])]
    spec = Spec(
        ("y", "w", "d", "z", "x"),
        {**dict.fromkeys("ab", ("latent", {"bounds": (0, 2)})), "v": ("latent", {"values": [0, 1]})},
        tuple(support),
        objective,
        tuple(moments),
        points=[{"a": a, "b": b, "v": v} for (a, b), v in product(pairs, (0, 1))],
    )
    return spec, units


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("outcomes", [1, 2])
def test_merged_rows_match_the_lp_of_all_rows(outcomes, seed):
    spec, units = potential_outcomes(seed, outcomes)
    data, truth = units[[*spec.observed, "n"]], true_means(spec.objective, Table(units), {})[0]
    found = spec.problem(data).bounds()
    assert_sharp(found, brute_force.bounds(spec, data))
    assert_within((truth, truth), (found.lower, found.upper))


@pytest.mark.parametrize("seed", range(2))
def test_independence_on_bins_holds_the_truth(seed):
    spec, units = potential_outcomes(seed, outcomes=1)
    random = np.random.default_rng(seed)
    units = pd.concat([units.assign(z=z, d=1 * (random.random(len(units)) < 0.2 + 0.6 * z)) for z in (0, 1)])
    units["y"] = np.where(units["d"], units["a"], units["b"])
    spec = spec.but(moments=(Independent(("a", "b"), ("z",)),))
    data, truth = units[[*spec.observed, "n"]], true_means(spec.objective, Table(units), {})[0]
    found, weaker = spec.problem(data).bounds(), spec.but(moments=()).problem(data).bounds()
    assert_within((truth, truth), (found.lower, found.upper))
    assert_within((found.lower, found.upper), (weaker.lower, weaker.upper))
    assert (found.status, found.relaxation) == ("outer", 0)


@pytest.mark.parametrize("seed", range(16))
def test_infinite_bounds_are_the_limit_of_wide_ones(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"y": [0, 1, 2, 1], "d": [0, 0, 1, 1], "z": [0, 1, 0, 1], "n": random.integers(1, 9, 4)})
    ends = [[(0, inf), (-inf, 2), (-inf, inf)][k] for k in random.integers(3, size=2)]
    texts = ["a", "-a", "b", "-b", "abs(a - 1)", "abs(b)", "a - b", "maximum(b, 0)", "a * z", "1.0 * (a > 1)", "b * d"]
    moments = [Moment((Mean(str(text), ("z",)),), "<=", 2.5) for text in random.choice(texts, 4)]

    def within(far):
        tried = [
            [x for x in (-far, far) if low < x < high] + beside([0, 1, 2], [-1, 0, 1], low, high) for low, high in ends
        ]
        return Spec(
            ("y", "d", "z"),
            {name: ("latent", {"bounds": pair}) for name, pair in zip("ab", ends, strict=True)},
            ("y == where(d, a, b)",),
            Mean(texts[seed % len(texts)]),
            tuple(moments),
            points=[{"a": a, "b": b} for a, b in product(*tried)],
        )

    found = within(inf).problem(data).bounds()
    near, far = (brute_force.bounds(within(far), data) for far in (1e3, 1e5))
    assert_within(far, (found.lower, found.upper))
    # A finite end is approached at the rate 1 / far, so it moves a hundredth as much again.
    for end, at_near, at_far in zip((found.lower, found.upper), near, far, strict=True):
        assert abs(at_far) > 1e3 if np.isinf(end) else abs(end - at_far) <= 0.02 * abs(at_far - at_near) + 1e-6
    assert found.status == "sharp"
