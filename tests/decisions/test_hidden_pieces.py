"""Pieces of a continuous column that have no row are allowed for, or the call is refused."""

import numpy as np
import pandas as pd
import pytest

import policybounds as pb


@pytest.mark.parametrize("event", [lambda a, b: a**2 > 4, lambda a, b: (a - b > 0.5) & (a - b < 0.501)])
def test_a_finite_interval_refuses_a_piece_that_it_could_miss(event):
    m = pb.Model()
    m.objective(event(*m.observed("a", "b")))
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    with pytest.raises(pb.ModelError, match="no row shows"):
        pb.Problem(m, table).confidence_interval(method="finite")


@pytest.mark.parametrize("event", [lambda y: y > 2, lambda y: (y > 0.5) & (y < 0.501)])
def test_the_default_interval_allows_for_a_piece_without_rows(event):
    m = pb.Model()
    m.objective(event(m.observed("y")))
    interval = pb.Problem(m, pd.DataFrame({"y": np.random.default_rng(0).random(200)})).confidence_interval()
    # Clopper and Pearson's limit for no successes in 200 trials.
    assert interval.lower == 0 and 1 - 0.025 ** (1 / 200) <= interval.upper < 0.03


@pytest.mark.parametrize("through_a_latent", [False, True])
def test_a_piece_that_only_the_support_has_is_refused_too(through_a_latent):
    m = pb.Model()
    (a, b), rare, u = m.observed("a", "b"), m.latent("rare", values=[0, 1]), m.latent("u", bounds=(0.5, 0.501))
    m.support(a >= 0, a <= 1, b >= 0, b <= 1)
    if through_a_latent:
        m.support(pb.implies(rare, (u >= a - b) & (u <= a - b)))
    else:
        m.support(rare == ((a - b > 0.5) & (a - b < 0.501)))
    m.objective(rare)
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    with pytest.raises(pb.ModelError, match="no row shows"):
        pb.Problem(m, table).confidence_interval(method="finite")
