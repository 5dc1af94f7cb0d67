"""Large-sample limits on regret, against multiple comparisons of plain means."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import policybounds as pb
from designs.thin import THIN_DESIGNS


def pick_a_column(count):
    m = pb.Model()
    columns = {place: m.observed(f"y{place}") for place in range(count)}
    m.objective(pb.select(m.policy("pick", values=list(columns)), columns))
    return m


def columns_with_means(means, n=4000):
    """They share most of their noise, which cancels in every comparison."""
    noise = np.random.default_rng(0).normal(size=(n, 1 + len(means)))
    values = 10 * noise[:, :1] + noise[:, 1:]
    return pd.DataFrame(values - values.mean(axis=0) + means).add_prefix("y")


def test_two_policies_get_the_paired_interval():
    data = columns_with_means([0, 0.01])
    found = pb.Problem(pick_a_column(2), data).regret_bound(method="asymptotic")
    assert found.policy == {"pick": 1}
    assert (found.value + 0.01) / stats.sem(data["y1"] - data["y0"]) == pytest.approx(1.96, rel=0.08)


def test_several_get_dunnetts_critical_value():
    """For three comparisons with one control it is 2.35, on both sides at 95%."""
    data = columns_with_means([0, 0, 0, -1])
    found = pb.Problem(pick_a_column(4), data).level_set(0, method="asymptotic")
    assert found.outer["pick"].tolist() == [0, 1, 2]
    margin = found.to_frame()["regret_max"][0]
    assert margin / np.sqrt(2 / len(data)) == pytest.approx(2.35, rel=0.08)


def test_copies_of_a_row_in_its_cluster_add_nothing():
    data = columns_with_means([0, 0.01], n=400)
    plain = pb.Problem(pick_a_column(2), data).regret_bound(method="asymptotic")
    copies = pd.concat([data] * 5).reset_index()
    problem = pb.Problem(pick_a_column(2), copies, cluster="index")
    assert problem.regret_bound(method="asymptotic").value == pytest.approx(plain.value, rel=0.1)
    with pytest.raises(pb.DataError, match='method="asymptotic"'):
        problem.regret_bound()


def test_thin_levels_fall_back_on_the_bands():
    design = THIN_DESIGNS["strong-strata"]
    m = design.model()
    m.objective(pb.where(m.policy("treat", values=[0, 1]), m["y1"], m["y0"]))
    problem = pb.Problem(m, design.draw(np.random.default_rng(0), 1000), counts="n")
    found, bands = problem.regret_bound(method="asymptotic"), problem.confidence_bands()
    own = found.policy["treat"]
    assert found.value == pytest.approx(bands.upper[1 - own] - bands.lower[own])
    assert "rests on their confidence bands" in " ".join(str(found).split())


def test_a_policy_without_a_worst_case_is_ruled_out():
    m = pb.Model()
    y, unknown = m.observed("y"), m.latent("unknown", bounds=(-inf, inf))
    m.objective(pb.where(m.policy("gamble", values=[0, 1]), unknown, y))
    found = pb.Problem(m, pd.DataFrame({"y": np.arange(100) / 7})).level_set(0, method="asymptotic")
    assert found.inner["gamble"].tolist() == found.outer["gamble"].tolist() == [0]
