"""The paper's guarantees against brute force and arithmetic, and what users see of all of them."""

from itertools import product
from math import ceil, log, sqrt

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import policybounds as pb
from designs.declarations import instrument, program_evaluation
from designs.tables import LIPID, VITAMIN_A, frame
from policybounds.decisions.guarantees import rademacher
from policybounds.decisions.guarantees.localisation import Steps
from policybounds.decisions.guarantees.rademacher import Complexity, signs
from policybounds.inference.finite.support import Support

NEAR_TIE = frame("z d y", dict(zip(np.ndindex(2, 2, 2), [4300, 3700, 1000, 1000, 1000, 1000, 4240, 3760], strict=True)))


def treatment(table=NEAR_TIE, **sampling):
    return pb.Problem(instrument([0, 1], choose_treatment=True), table, **(sampling or {"counts": "n"}))


def drawn(problem, seed):
    """The distinct rows, with the sums of their signs over n."""
    support = Support.of(problem._route._engine.compiler)
    columns = {name: column.values for name, column in support.compiler.sample.columns.items()}
    return pd.DataFrame(columns).assign(sign=signs(support, seed), n=support.counts)


@pytest.mark.parametrize("seed", range(4))
def test_complexity_of_the_instrument_model_meets_brute_force(seed):
    problem, rng = treatment(), np.random.default_rng(0)
    rows, types = drawn(problem, seed), np.array(list(product((0, 1), repeat=2)))
    # λ by level and type: all corners of a grid, then random points.
    multipliers = np.vstack([list(product((-1, 0, 1), repeat=8)), rng.uniform(-1, 1, (20_000, 8))]).reshape(-1, 2, 4)
    best, largest = 0.0, 0.0
    for treat in (0, 1):
        functions = []
        for row in rows.itertuples():
            priced = types[:, treat] + 2 * (multipliers[:, row.z] - multipliers.mean(axis=1))
            functions.append(priced[:, types[:, row.d] == row.y].min(axis=1) - 0.5)
        best, largest = max(best, np.abs(rows.sign @ functions).max()), max(largest, np.abs(functions).max())
    terms = problem.regret_bound(method="rademacher", penalty=2, seed=seed).terms
    assert best <= terms["rademacher"] <= 1.1 * best
    assert largest <= terms["uniform_bound"] <= 1.1 * largest


@pytest.mark.parametrize(("is_continuous", "orders"), [(False, 64), (True, 64), (False, 1)])
def test_complexity_with_thresholds_is_at_least_brute_force(is_continuous, orders, monkeypatch):
    monkeypatch.setattr("policybounds.decisions.guarantees.function_class._MOST_PROGRAMS", orders)
    rng = np.random.default_rng(1)
    y = rng.random(300) if is_continuous else rng.integers(0, 2, 300)
    m = pb.Model()
    y1, u = m.latent("y1", "u", bounds=(0, 1))
    g, d, cut = m.parameter("g", bounds=(0, 1)), m.observed("d"), m.policy("cut", values=[0.3, 0.8])
    m.support(d == (u <= g), pb.implies(d, m.observed("y") == y1), m.observed("y") == m.latent("v", bounds=(0, 1)))
    m.moment(pb.E(d - g) == 0, pb.E(u <= 0.5) <= 0.5, pb.E(y1) >= 0.4)
    m.objective(y1 * (u <= cut))
    problem = pb.Problem(m, pd.DataFrame({"d": rng.integers(0, 2, 300), "y": y}))
    rows, grid, best, largest = drawn(problem, 0), np.array([0.01, 0.2, 0.4, 0.6, 0.9, 0.99]), 0.0, 0.0
    is_treated = rows.d.to_numpy()[:, None, None] == 1
    outcome = np.where(is_treated, rows.y.to_numpy()[:, None, None], np.array([0.0, 1.0]))
    for theta, gamma, a, b, c in product((0.05, 0.35, 0.55, 0.85), (0.3, 0.8), (-1, 0, 1), (0, 0.5, 1), (0, 0.5, 1)):
        at = grid[:, None]
        value = outcome * (at <= gamma) + a * (is_treated - theta) + b * ((at <= 0.5) - 0.5) + c * (0.4 - outcome)
        h = np.where((at <= theta) == is_treated, value, np.inf).min(axis=(1, 2)) - 0.5
        best, largest = max(best, abs(rows.sign @ h)), max(largest, np.abs(h).max())
    terms = problem.regret_bound(method="rademacher", penalty=1).terms
    assert best <= terms["rademacher"]
    assert largest <= terms["uniform_bound"]
    assert orders == 1 or terms["rademacher"] <= 5 * best


def observed_payoffs(n=10_000):
    """No latents and no moments: policy 0 pays y, and policy 1 pays nothing."""
    m = pb.Model()
    m.objective(m.observed("y") * (1 - m.policy("stop", values=[0, 1])))
    return pb.Problem(m, frame("y", {(0,): n // 10, (1,): 9 * n // 10}), counts="n")


def test_theorem_5_1_by_hand():
    problem = observed_payoffs()
    zero, one = drawn(problem, 0).sign
    complexity = max(abs(one - zero), abs(one + zero)) / 2
    bound = problem.regret_bound(method="rademacher", epsilon=0.01)
    assert bound.value == pytest.approx(4 * complexity + sqrt(72 * log(20) * 0.25 / 10_000) + 0.05)
    assert bound.policy == {"stop": 0}


def test_theorem_5_2_by_hand():
    """Policy 1 has regret 0.9, so it is in G_n(1.5·δ_j) for δ_j = 1, 0.8 and 0.64. After that the class is {0}."""
    problem = observed_payoffs(400)
    one = abs(drawn(problem, 0).sign[1])
    t = [sqrt(5 * log(30**0.4 * j)) for j in (1, 2, 3)]
    heights = [2 * one + 3 * value / 20 for value in t]
    found = problem.level_set(method="rademacher")
    assert found.steps.table["T"].tolist()[:4] == pytest.approx([*heights, 0])
    assert 0.4 < heights[0] < 1
    assert found.steps.delta_star == pytest.approx(2 * heights[0])
    assert found.delta == pytest.approx(4 * heights[0])

    found = observed_payoffs(40_000).level_set(0.5, method="rademacher")
    assert (found.inner["stop"].tolist(), found.outer["stop"].tolist()) == ([0], [0])


def test_the_transforms_by_hand():
    """T = 0.3 throughout, but for the growth of t_j: the line δ/2 is crossed on the third step, (0.512, 0.64]."""
    ends = np.array([0.15]), np.array([0.0])
    complexity = Complexity(*ends, np.zeros((1, 1)), np.zeros((1, 1)), 0.0, 0.0, 0.05)
    steps = Steps.of(complexity, np.zeros(1), span=1.0, level=0.95, a=2, n=100)
    assert steps.delta_star == pytest.approx(0.6)
    assert (steps.flat(0.75), steps.sharp(1.0), steps.sharp(0.1)) == pytest.approx((0.4, 0.3, 3.0))


def test_below_the_least_delta_only_the_outer_set_is_claimed():
    found = treatment().level_set(0.001, method="rademacher")
    assert (len(found.inner), len(found.outer)) == (0, 2)
    assert "inner is empty" in repr(found)


def test_sample_size_by_hand():
    problem = observed_payoffs()
    found = problem.sample_size(0.1, level=0.9, penalty=1, epsilon=0.02)
    assert (found.n, found.is_estimate) == (ceil(8 * 0.25 * (2 * log(2) + log(10)) / 0.08**2), False)
    estimate = treatment(VITAMIN_A).sample_size(0.1)
    assert estimate.is_estimate
    assert "estimate" in repr(estimate)
    # Six cells are seen, and eight are possible.
    assert estimate.cells == 8


def test_the_region_is_five_times_tighter():
    problem = treatment()
    region, paper = problem.regret_bound(), problem.regret_bound(method="rademacher")
    assert 0 < region.value <= paper.value / 5
    assert region.value == pytest.approx(problem.level_set().delta)
    assert "equals the sharp one" in " ".join(repr(paper).split())
    assert "is not shown to equal" in " ".join(repr(problem.regret_bound(method="rademacher", penalty=0.1)).split())


def test_a_near_tie_is_left_open_and_a_clear_case_is_not():
    tie, clear = treatment().level_set(0), treatment(VITAMIN_A).level_set(0)
    assert (tie.inner["treat"].tolist(), tie.outer["treat"].tolist()) == ([], [0, 1])
    assert (clear.inner["treat"].tolist(), clear.outer["treat"].tolist()) == ([0], [0])


@pytest.mark.parametrize("treat", [0, 1])
def test_the_band_is_the_range_of_the_envelope_over_clopper_pearson_intervals(treat):
    """Nine statements share the error: four cells at each level of z, and the share of z."""
    counts = NEAR_TIE.n.to_numpy().reshape(2, 2, 2)
    trials, tail = counts.sum(axis=(1, 2), keepdims=True), 0.2 / 9 / 2
    low, high = beta.ppf(tail, counts, trials - counts + 1), beta.isf(tail, counts + 1, trials - counts)
    # Here the envelope is the larger over z of P(d = treat, y = 1 | z), and each cell can reach its own ends.
    found = treatment().level_set(level=0.8).to_frame().loc[treat]
    assert found["lower_min"] == pytest.approx(low[:, treat, 1].max(), abs=1e-6)
    assert found["lower_max"] == pytest.approx(high[:, treat, 1].max(), abs=1e-6)


def test_a_policy_in_an_interval_is_compared_with_all_of_it():
    """The worst case is 0 below s = 0.51, and P(y)·(0.9 - s) from there: no point of the grid reaches its top."""
    m = pb.Model()
    u, s = m.latent("u", bounds=(0, 1)), m.policy("s", bounds=(0, 1))
    m.support(m.observed("y") == (u <= 0.51))
    m.objective((u <= s) * (0.9 - s))
    found = pb.Problem(m, frame("y", {(0,): 400_000, (1,): 600_000}), counts="n").level_set(0.04).to_frame()
    regret = 0.6 * 0.39 - np.where(found["s"] >= 0.51, 0.6 * (0.9 - found["s"]), 0)
    assert (regret[:19] <= found["regret_max"][:19]).all()
    assert found.loc[found["inner"], "s"].tolist() == [pytest.approx(0.55)]


@pytest.mark.parametrize("method", ["region", "rademacher"])
def test_interval_data_have_two_continuous_columns(method):
    m = pb.Model()
    low, high = m.observed("low", "high")
    v, first, last = m.latent("v", "first", "last", bounds=(0, 1))
    m.support(low <= v, v <= high, low == first, high == last)
    m.objective(pb.where(m.policy("act", values=[0, 1]), v, 0.4))
    start = 0.8 * np.random.default_rng(0).random(20_000)
    bound = pb.Problem(m, pd.DataFrame({"low": start, "high": start + 0.1})).regret_bound(method=method)
    # The two worst cases are tied at 0.4, and the mean of `low` has a standard error of 0.0016.
    assert bound.value > 0.003
    assert bound.is_informative


def test_constraints_restrict_the_rivals():
    m = instrument([0, 1], choose_treatment=True)
    m.policy_constraint(pb.E(m["treat"]) >= 1)
    problem = pb.Problem(m, VITAMIN_A, counts="n")
    bound = problem.regret_bound()
    assert (bound.policy, bound.value) == ({"treat": 1}, 0)
    assert problem.level_set(method="rademacher").outer["treat"].tolist() == [1]


def test_workers_and_huge_counts_change_nothing():
    problem = treatment(NEAR_TIE.assign(n=NEAR_TIE.n * 10**8))
    for method in ("region", "rademacher"):
        alone = problem.regret_bound(method=method).value
        assert problem.regret_bound(method=method, n_jobs=2).value == alone < 1e-4


def test_a_wide_guarantee_prints_as_uninformative():
    bound = treatment(LIPID).regret_bound(method="rademacher")
    assert bound.value > 1
    assert not bound.is_informative
    assert "uninformative" in repr(bound).splitlines()[0]


def test_plots():
    found = treatment().level_set(method="rademacher")
    assert f"δ* = {found.steps.delta_star:.3g}" in [line.get_label() for line in found.plot_steps().lines]
    marked = {line.get_label(): len(line.get_xdata()) for line in treatment(VITAMIN_A).level_set(0.1).plot().lines}
    assert (marked["surely within δ = 0.1"], marked["maybe within δ = 0.1"]) == (1, 0)


@pytest.mark.parametrize("method", ["region", "rademacher"])
def test_refusals(method):
    with pytest.raises(pb.DataError, match="weights="):
        treatment(weights="n").regret_bound(method=method)
    with pytest.raises(pb.DataError, match="cluster="):
        treatment(NEAR_TIE.assign(c=range(8)), counts="n", cluster="c").level_set(method=method)
    m = pb.Model()
    m.objective(m.observed("y") * m.policy("a", values=[0, 1]))
    with pytest.raises(pb.DataError, match="no finite range"):
        pb.Problem(m, pd.DataFrame({"y": np.linspace(0, 1, 100)})).regret_bound(method=method)
    with pytest.raises(pb.ModelError, match="level="):
        treatment().regret_bound(level=95, method=method)
    with pytest.raises(pb.ModelError, match="delta="):
        treatment().level_set(-1, method=method)


def test_an_unbounded_objective():
    m = pb.Model()
    m.objective(m.latent("u", bounds=(-np.inf, np.inf)) * m.policy("a", values=[1, 2]))
    problem = pb.Problem(m, pd.DataFrame({"row": [1, 2]}))
    assert problem.regret_bound().value == np.inf
    for call in (lambda: problem.regret_bound(method="rademacher"), lambda: problem.sample_size(0.1, penalty=1)):
        with pytest.raises(pb.ModelError, match="unbounded"):
            call()


def test_too_many_policies_for_a_level_set():
    table = frame("z d y", dict.fromkeys(product(range(6), (0, 1), (0, 1)), 5))
    with pytest.raises(pb.TooLarge, match="policies="):
        pb.Problem(program_evaluation(range(6), "mean"), table, counts="n").level_set()


@pytest.mark.parametrize("unit", [1e-7, 1, 1e5, 1e8])
def test_the_supremum_over_multipliers_is_that_of_a_grid_in_any_units(monkeypatch, unit):
    def checked(family, weights, seconds):
        columns = family.program.columns
        payoff = np.where(family.program.payoffs[0].possible, family.low[:, :, 0], np.inf).min(axis=0)
        grid = np.array(list(product(*(np.linspace(least, 1, 5) for least in family.least))))
        values = payoff + family.penalty * grid @ family.moments[0].toarray()
        on_grid = np.minimum.reduceat(values, columns.starts[:-1], axis=1) @ weights
        bound = over_multipliers(family, weights, seconds)
        gaps.append((bound - on_grid.max()) / np.abs(on_grid).max())
        return bound

    gaps, over_multipliers = [], rademacher._over_multipliers
    monkeypatch.setattr(rademacher, "_over_multipliers", checked)
    random = np.random.default_rng(0)
    z = random.integers(2, size=3000)
    d = 1 * (random.random(3000) < 0.2 + 0.6 * z)
    data = pd.DataFrame({"z": z, "d": d, "y": unit * random.binomial(2, 0.3 + 0.3 * d)})
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", values=[0, unit, 2 * unit])
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.mean_independent([y0, y1], of=z))
    m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
    pb.Problem(m, data).regret_bound(method="rademacher")
    assert min(gaps) >= 0 and max(gaps) < 0.01


@pytest.mark.parametrize("unit", [1e-8, 1e9])
def test_the_default_guarantee_is_the_same_in_any_units(unit):
    def regret(unit):
        table = pd.concat([NEAR_TIE.assign(x=0), NEAR_TIE.assign(x=1, y=1 - NEAR_TIE.y)])
        model = pb.models.treatment_effects("y", "d", values=[0, unit], instrument="z", covariates="x", target="policy")
        return pb.Problem(model, table.assign(y=unit * table.y), counts="n").regret_bound(time_limit=20).value / unit

    assert regret(unit) == pytest.approx(regret(1.0))
