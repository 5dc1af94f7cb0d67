"""The default learner finds products of two covariates, and invents few."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from policybounds.learning.default.default_learner import classify, regress
from policybounds.learning.default.interactions import missing_products
from policybounds.learning.people import People

N = 2000
EVERYONE = People(np.ones(N, dtype=int), np.ones(N))


def continuous(rng):
    x = rng.normal(size=(2 * N, 30))
    return x, x[:, 3] * x[:, 17]


def binary(rng):
    x = rng.normal(size=(2 * N, 10))
    x[:, 0] = x[:, 0] > 0.5
    return x, 2 * x[:, 0] * x[:, 1]


def strong_and_weak(rng):
    x = rng.normal(size=(2 * N, 10))
    return x, 10 * x[:, 0] * x[:, 1] + 0.4 * x[:, 2] * x[:, 3]


def small_slopes_by_level(rng):
    """No one level's slope stands out."""
    level = rng.integers(20, size=2 * N)
    x = rng.normal(size=(2 * N, 3))
    return np.hstack([np.eye(20)[level], x]), 0.3 * (-1) ** level * x[:, 0]


@pytest.mark.parametrize("design", [continuous, binary, strong_and_weak, small_slopes_by_level])
def test_a_regression_comes_close_to_the_true_mean_on_new_people(design):
    rng = np.random.default_rng(0)
    x, truth = design(rng)
    fitted = regress(x[:N], truth[:N] + rng.normal(size=N), EVERYONE, 0)
    # Least squares on the right terms, at most 43 of them, errs by about 43 / N.
    assert np.mean((fitted(x[N:]) - truth[N:]) ** 2) < 2 * 43 / N


@pytest.mark.parametrize("classes", [2, 3])
def test_a_logit_comes_close_to_the_true_chances_on_new_people(classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2 * N, 5))
    truth = softmax(np.outer(x[:, 0] * x[:, 1], np.eye(classes)[-1]), axis=1)
    codes = rng.multinomial(1, truth[:N]).argmax(axis=1)
    # Without the product, the error is the chances' variance, 0.02 or more in the last class.
    assert np.mean((classify(x[:N], codes, EVERYONE, 0)(x[N:]) - truth[N:])[:, -1] ** 2) < 0.002


def test_a_product_does_not_run_away_beyond_the_sample():
    half = np.random.default_rng(0).uniform(-1, 1, (N // 2, 2))
    x = np.vstack([half, -half])
    fitted = regress(x, x[:, 0] * x[:, 1], EVERYONE, 0)
    assert fitted(np.array([[0.5, 0.5], [30, 30]])) == pytest.approx([0.25, 1], abs=0.05)


def test_noise_seldom_passes_even_if_its_spread_follows_the_covariates():
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(100):
        z = rng.normal(size=(N, 8))
        noise = rng.normal(size=N) * expit(3 * np.abs(z[:, 0] * z[:, 1]) - 3)
        alarms += len(missing_products(z, noise[:, None], EVERYONE)) > 0
    assert alarms <= 10


def test_a_count_is_that_many_people():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(100, 6))
    residuals = rng.normal(size=(100, 1))
    counts = rng.integers(1, 12, 100)
    rows = np.repeat(np.arange(100), counts)
    counted = missing_products(z, residuals, People(counts, np.ones(100)))
    expanded = missing_products(z[rows], residuals[rows], People(np.ones(len(rows), dtype=int), np.ones(len(rows))))
    assert len(counted) > 0
    assert counted.tolist() == expanded.tolist()
