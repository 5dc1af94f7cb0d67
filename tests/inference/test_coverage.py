"""A quick version of benchmarks/coverage.py."""

import numpy as np
import pytest
from inference_designs import DESIGNS, replicate
from scipy import stats

import policybounds as pb


@pytest.mark.parametrize(
    ("name", "replications"),
    [("irrelevant", 30), ("vitamin-a", 20), ("edge", 20), ("perfect", 20), ("clustered", 10), ("weighted", 10)],
)
def test_coverage_and_size(name, replications):
    covers, _, rejects, plain_covers, _ = np.array([replicate(name, 500, seed) for seed in range(replications)]).T
    most = stats.binom.ppf(0.99, replications, 0.05)
    assert (covers == 0).sum() <= most
    assert rejects.sum() <= most
    if name == "irrelevant":
        assert (plain_covers == 0).sum() > most


def test_the_regular_interval_is_about_as_short_as_the_plain_bootstraps():
    _, length, _, _, plain = np.mean([replicate("regular", 500, seed) for seed in range(10)], axis=0)
    assert length <= 1.1 * plain


@pytest.mark.parametrize("name", ["tied", "edge", "continuous", "lee", "first-stage", "many-ties"])
def test_the_designs_have_the_bounds_that_they_claim(name):
    design = DESIGNS[name]
    data = design.draw(np.random.default_rng(0), 10**7 if design.columns else 1_500_000)
    bounds = pb.Problem(design.model(), data, **design.columns).bounds(design.policy, tolerance=2)
    assert (bounds.lower, bounds.upper) == pytest.approx(design.truth, abs=0.005)
