"""A chosen policy meets its budget, in any units and however little time there is."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from policybounds.decisions.choice import rules
from policybounds.decisions.choice.scenarios import Scenarios
from policybounds.journal import open_journal
from policybounds.programs import merges


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (0, 1e-9), (1.7e9, 1), (1.7e9, 100)])
def test_the_units_of_a_cost_do_not_move_its_budget(offset, unit):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"y": random.random(500), "d": random.integers(2, size=500), "x": random.integers(4, size=500)})
    shares = data.x.value_counts(normalize=True).sort_index().to_numpy()
    untreated, treated = data.groupby(["d", "x"]).y.mean().unstack().to_numpy()
    affordable = [policy for policy in product((0, 1), repeat=4) if shares @ (treated * policy) <= 0.27]
    best = max(affordable, key=lambda policy: shares @ np.where(policy, treated + 0.3, untreated))

    m = pb.Model()
    y, d, x = m.observed("y", "d", "x")
    y0, y1 = m.latent("y0", "y1", bounds=(offset, offset + unit))
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.mean_independent([y0, y1], of=d, given=x))
    m.objective(pb.where(treat, y1 + 0.3 * unit, y0))
    m.policy_constraint(pb.E(treat * (y1 - offset)) <= 0.27 * unit)
    problem = pb.Problem(m, data.assign(y=offset + unit * data.y))
    assert tuple(problem.choose().policy["treat"].values()) == best
    assert len(problem.envelopes().lower) == len(affordable)


@pytest.mark.parametrize("levels", [3, 12, 100])
@pytest.mark.parametrize("rule", ["maximin", "minimax_regret"])
def test_a_choice_without_time_is_feasible(levels, rule):
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {name: random.integers(count, size=5000) for name, count in (("x", levels), ("d", 2), ("y", 2))}
    )
    m = pb.Model()
    y, d, x = m.observed("y", "d", "x")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=d, given=x))
    m.objective(pb.where(treat, y1, y0))
    m.policy_constraint(pb.E(treat * y1) <= 0.2)
    chosen = pd.Series(pb.Problem(m, data).choose(rule, time_limit=0).policy["treat"])
    cost = chosen * data[data.d == 1].groupby("x").y.mean() * data.x.value_counts(normalize=True)
    assert cost.sum() <= 0.2


def linked_levels(count):
    """A statement across the levels makes each policy's worst case an LP of its own."""
    random = np.random.default_rng(0)
    x, z = random.integers(0, count, 20_000), random.integers(0, 2, 20_000)
    d = 1 * (random.random(len(x)) < 0.1 + 0.8 * z)
    data = pd.DataFrame({"x": x, "z": z, "d": d, "y": 1 * (random.random(len(x)) < 0.4 + d * np.sin(x) / 3)})
    m = pb.Model()
    y, d, z, x = m.observed("y", "d", "z", "x")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=z, given=x), pb.E(y1 >= y0) >= 0.8)
    m.objective(pb.where(treat, y1, y0))
    m.policy_constraint(pb.E(treat * y1) <= 0.25)
    return m, data


@pytest.fixture
def half_screened(monkeypatch):
    """Time ends before the constraint is settled for any policy that treats the third level."""
    worst_cases = Scenarios.worst_cases

    def cut_short(self, picks, runtime):
        found = worst_cases(self, picks, runtime)
        if self.constant:
            found[picks[:, 2] == 1, :2] = -np.inf, np.inf
            open_journal().stops += 1
        return found

    return lambda: monkeypatch.setattr(Scenarios, "worst_cases", cut_short)


@pytest.mark.parametrize(("rule", "sign"), [("maximin", 1), ("minimax_regret", -1)])
def test_policies_that_may_be_feasible_count_towards_epsilon(rule, sign, half_screened):
    m, data = linked_levels(4)
    best = pb.Problem(m, data).choose(rule)
    half_screened()
    found = pb.Problem(m, data).choose(rule)
    assert (best.policy["treat"][2], found.policy["treat"][2]) == (1, 0)
    assert sign * found.value < sign * best.value <= sign * found.value + found.epsilon + 1e-9
    assert "For 8 of 16 policies, time ran out" in repr(found)


def test_no_policy_is_left_out_in_silence(half_screened):
    problem = pb.Problem(*linked_levels(4))
    half_screened()
    assert "For 8 of 16 policies, time ran out" in repr(problem.envelopes())
    for method in ("region", "asymptotic"):
        with pytest.raises(pb.TooLarge, match="For 8 of 16 policies"):
            problem.regret_bound(method=method)


def test_least_regret_starts_from_a_feasible_policy_where_no_corner_is_one():
    m, data = linked_levels(40)
    m.policy_constraint(pb.E(m["treat"]) >= 0.1)
    chosen = pd.Series(pb.Problem(m, data).choose("minimax_regret", time_limit=1).policy["treat"])
    assert chosen @ data.x.value_counts(normalize=True) >= 0.1


@pytest.mark.parametrize("fewest_to_merge", [1, 10**9])
def test_the_integer_program_of_linked_levels_finds_the_best_listed_policy(monkeypatch, fewest_to_merge):
    monkeypatch.setattr(merges, "_WORTHWHILE", fewest_to_merge)
    m, data = linked_levels(5)
    listed = pb.Problem(m, data).choose()
    monkeypatch.setattr(rules, "_FEW", 0)
    monkeypatch.setattr(rules, "_SEARCHED", 0)
    solved = pb.Problem(m, data).choose()
    assert (listed.is_listed, solved.is_listed) == (True, False)
    assert (solved.value, solved.epsilon) == pytest.approx((listed.value, 0), abs=1e-9)


def strata_in_units(seed, unit):
    """Eleven strata of very different sizes, which two means link."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(list(np.ndindex(11, 2, 3)), columns=["x", "d", "y"])
    table["n"] = random.integers(5, 100, len(table)) * np.repeat(random.choice([1, 10, 1000], 11), 6)
    table["y"] *= unit
    m = pb.Model()
    y, d, x = m.observed("y", "d", "x")
    y0, y1 = m.latent("y0", "y1", values=[0, unit, 2 * unit])
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.E(y1) >= 1.2 * unit, pb.E(y0) >= 1.1 * unit)
    m.objective(pb.where(treat, y1, y0))
    m.policy_constraint(pb.E(treat * (y1 > y0)) <= 0.4)
    return pb.Problem(m, table, counts="n")


@pytest.mark.parametrize("seed", range(3, 7))
@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_units_do_not_change_the_choice_among_linked_levels(seed, unit):
    expected, found = strata_in_units(seed, 1.0).choose(), strata_in_units(seed, unit).choose()
    assert not found.is_listed
    assert (found.value / unit, found.epsilon) == pytest.approx((expected.value, 0), abs=1e-9)


def forty_levels(objective_offset=0, dearest=30, fixed_cost=None):
    """The problem, and by level its cost and its shares of the four cells (d, y)."""
    random = np.random.default_rng(0)
    counts = random.multinomial(200, random.dirichlet([2] * 4, 40))
    cost = np.append(dearest, random.integers(1, 30, 39))
    table = pd.DataFrame(list(np.ndindex(40, 2, 2)), columns=["x", "d", "y"])
    table = table.assign(n=counts.ravel(), cost=np.repeat(cost, 4))
    m = pb.Model()
    y, d, x, c = m.observed("y", "d", "x", "cost")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.objective(pb.where(treat, y1, y0) + objective_offset)
    if fixed_cost is not None:
        m.policy_constraint(pb.E(treat * c + fixed_cost) <= 3 + fixed_cost)
    return pb.Problem(m, table, counts="n"), cost, counts / counts.sum()


@pytest.mark.parametrize(
    ("offset", "dearest", "fixed_cost"), [(1e8, 30, 0), (0, 10**6, 0), (0, 10**12, 0), (0, 30, 1e6)]
)
def test_a_knapsack_stays_exact_beside_a_large_number(offset, dearest, fixed_cost):
    problem, cost, shares = forty_levels(offset, dearest, fixed_cost)
    gain, best_by_budget = shares[:, 3] - shares[:, 1], np.zeros(121)
    for own_cost, own_gain in zip(cost[cost <= 120], gain[cost <= 120], strict=True):
        best_by_budget[own_cost:] = np.maximum(best_by_budget[own_cost:], best_by_budget[:-own_cost] + own_gain)
    found = problem.choose()
    assert found.vector @ cost <= 120
    assert (found.vector @ gain, found.epsilon) == pytest.approx((best_by_budget[-1], 0))


def test_an_offset_does_not_change_the_least_regret():
    problem, _cost, shares = forty_levels(objective_offset=1.7e9)
    least = np.minimum(shares[:, 3] + shares[:, 0], shares[:, 1] + shares[:, 2]).sum()
    found = problem.choose("minimax_regret")
    assert (found.value, found.epsilon) == pytest.approx((least, 0))


def test_an_offset_does_not_hide_what_a_search_of_ranges_left_open():
    m = pb.Model()
    dose = m.policy("dose", bounds=(0, 1))
    m.objective(1e9 - m.observed("y") * (dose - 0.3) ** 2)
    found = pb.Problem(m, pd.DataFrame({"y": [1, 3]})).choose(epsilon=0.1)
    assert 0 < 2 * (found.policy["dose"] - 0.3) ** 2 <= found.epsilon + 1e-6


def test_a_budget_that_one_policy_meets_exactly_is_not_refused():
    random = np.random.default_rng(80)
    counts = np.ceil(10 ** random.uniform(1, 5, (11, 1)) * random.dirichlet([3] * 4, 11)).astype(int)
    cost = np.round(10 ** random.uniform(0, 4, 11)).astype(int)
    only, sizes = np.array([1, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1]), counts.sum(axis=1)
    table = pd.DataFrame(list(np.ndindex(11, 2, 2)), columns=["x", "d", "y"])
    m = pb.Model()
    y, d, x, c = m.observed("y", "d", "x", "cost")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    treat = m.policy("treat", values=[0, 1], by=x)
    m.support(y == pb.where(d, y1, y0))
    m.objective(pb.where(treat, y1, y0))
    m.policy_constraint(pb.E(treat * c) == only @ (sizes * cost) / sizes.sum())
    found = pb.Problem(m, table.assign(n=counts.ravel(), cost=np.repeat(cost, 4)), counts="n").choose()
    assert found.vector.tolist() == only.tolist()


@pytest.mark.parametrize("dearest", [1e9, 1e12])
def test_a_cost_that_a_policy_does_not_pay_is_no_room_for_rounding(dearest):
    m = pb.Model()
    treat = m.policy("treat", values=[0, 1], by=m.observed("x"))
    m.objective(treat)
    m.policy_constraint(pb.E(treat * m.observed("cost")) <= 2.01)
    found = pb.Problem(m, pd.DataFrame({"x": range(6), "cost": [dearest, 5, 5, 5, 5, 5]})).choose()
    assert (found.vector[0], found.vector.sum(), found.epsilon) == (0, 2, 0)


@pytest.mark.parametrize("where_it_is_large", ["gain", "cost"])
def test_one_huge_number_hides_no_better_policy(where_it_is_large):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": range(11), "gain": random.normal(size=11), "cost": random.integers(1, 30, 11)})
    table.loc[0, "gain"] = -20
    table.loc[0, where_it_is_large] = -(10**12) if where_it_is_large == "gain" else 10**10
    m = pb.Model()
    x, gain, cost = m.observed("x", "gain", "cost")
    treat = m.policy("treat", values=[0, 1], by=x)
    m.objective(treat * gain)
    m.policy_constraint(pb.E(treat * cost) >= 12)
    every = np.array(list(product([0, 1], repeat=11)))
    best = (every @ table.gain / 11)[every @ table.cost >= 12 * 11].max()
    found = pb.Problem(m, table).choose()
    assert (found.value, found.epsilon) == pytest.approx((best, 0))


@pytest.mark.parametrize("levels", [6, 11])
def test_one_huge_loss_among_equal_gains_hides_none_of_them(levels):
    sizes = np.random.default_rng(0).integers(5, 50, levels)
    table = pd.DataFrame({"x": range(levels), "gain": [-1e12] + [5] * (levels - 1), "n": sizes})
    m = pb.Model()
    treat = m.policy("treat", values=[0, 1], by=m.observed("x"))
    m.objective(treat * m.observed("gain"))
    m.policy_constraint(pb.E(treat) <= 0.5)
    treated = np.array(list(product([0, 1], repeat=levels - 1))) @ sizes[1:] / sizes.sum()
    found = pb.Problem(m, table, counts="n").choose()
    assert (found.value, found.epsilon) == pytest.approx((5 * treated[treated <= 0.5].max(), 0))
