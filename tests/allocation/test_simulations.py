"""Quick versions of the benchmarks. Published figures are Feng, Hong and Nekipelov's (2026)."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import allocation_coverage as coverage
from benchmarks import allocation_paper as paper

# Table 1's population curve, which the paper does not print, from a separate simulation.
POPULATION_ROC = np.array([0.5303, 0.5853, 0.6359, 0.6826, 0.7258, 0.7658, 0.8028, 0.8370, 0.8685])


def test_population_values():
    assert paper.population_roc(2**14) == pytest.approx(POPULATION_ROC, abs=5e-4)
    assert paper.network_potential(2**17) == pytest.approx(0.3108, abs=3e-4)


@pytest.mark.parametrize("ci", ["reverse_percentile", "analytic"])
def test_table_1(ci):
    covered, length, their_coverage, their_length = paper.table_1_cell(1000, ci, 80, 1000, POPULATION_ROC)
    assert length == pytest.approx(their_length, rel=0.03)
    assert covered.mean() == pytest.approx(their_coverage.mean(), abs=0.05)


def test_table_1_model_based():
    # 1,600 draws in all place a length to about 3%.
    _, length, _, their_length = paper.table_1_cell(1000, "model_based", 4, 399, POPULATION_ROC)
    assert length == pytest.approx(their_length, rel=0.09)


@pytest.mark.parametrize("case", ["experienced", "inexperienced", "model-like"])
def test_table_2(case):
    runs = 10
    for ours, theirs in zip(
        paper.table_2_cell(case, 1000, 0.95, runs, 59), paper.TABLE_2[case, 1000][0.95], strict=True
    ):
        assert binom.ppf(0.005, runs, theirs) <= round(ours * runs) <= binom.ppf(0.995, runs, theirs)


def test_section_6_2():
    lower, upper = paper.network_interval(0)
    assert upper - lower == pytest.approx(0.0423, rel=0.1)
    assert lower < 0.3108 < upper


@pytest.mark.parametrize(("design", "runs"), [("tied-linear", 25), ("forest", 3), ("roc-1000", 100)])
def test_coverage_is_not_significantly_below_95_percent(design, runs):
    covered, _, refused = coverage.simulate(design, runs)
    assert not refused
    assert (covered * runs >= binom.ppf(0.005, runs, 0.95)).all()
