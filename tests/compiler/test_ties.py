"""A declared value that no row shows gets its empty cell, however the column is tied to the latent."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import policybounds as pb
from policybounds.compiler.empty.scopes import FOR_A_FIT, FOR_A_GUARANTEE, FOR_LARGE_SAMPLES
from policybounds.compiler.empty.values.candidates import Candidates


def through_a_latent(m, o, y):
    between = m.latent("between", bounds=(-100, 100))
    return [between == y + 1, o + 1 == between]


# Each with what the column shows at y = 0 and y = 1.
SPELLINGS = {
    "difference": (lambda m, o, y: [y - o == 0], [0, 1]),
    "scaled": (lambda m, o, y: [3 * o == y], [0, 1 / 3]),
    "offset": (lambda m, o, y: [o - 1e6 == y], [1e6, 1e6 + 1]),
    "tiny units": (lambda m, o, y: [o * 1e9 == y], [0, 1e-9]),
    "bracket": (lambda m, o, y: [o - 0.1 <= y, y <= o + 0.1], [0, 1]),
    "strict bracket": (lambda m, o, y: [o - 0.5 < y, y < o + 0.5], [0, 1]),
    "rounded down": (lambda m, o, y: [o <= y, y < o + 1], [0, 1]),
    "distance": (lambda m, o, y: [abs(y - o) <= 0.1], [0, 1]),
    "relative distance": (lambda m, o, y: [abs(y - o) <= 0.01 * o], [0, 1]),
    "square": (lambda m, o, y: [(y - o) ** 2 <= 0.01], [0, 1]),
    "negated": (lambda m, o, y: [~((y > o + 0.1) | (y < o - 0.1))], [0, 1]),
    "logarithm of the column": (lambda m, o, y: [pb.apply(np.log2, o) == y], [1, 2]),
    "own function of the column": (lambda m, o, y: [pb.apply(lambda v: np.sqrt(v), o) == y], [0, 1]),
    "function of the latent": (lambda m, o, y: [o == pb.apply(lambda v: v * v, y)], [0, 1]),
    "top code": (lambda m, o, y: [y == pb.minimum(o, 9)], [0, 1]),
    "threshold": (lambda m, o, y: [(y == 9) == (o > 5), pb.implies(o <= 5, abs(y - o) <= 0.1)], [0, 1]),
    "logit": (lambda m, o, y: [abs(np.log(o / (1 - o)) - y) <= 0.01], [0.5, 1 / (1 + np.exp(-1))]),
    "top category": (
        lambda m, o, y: [pb.implies(o == 0, y == 0), pb.implies(o == 1, y == 1), (o >= 2) == (y == 9)],
        [0, 1],
    ),
    "last branch": (lambda m, o, y: [y == pb.where(o == 0, 0, pb.where(o == 1, 1, 9))], [0, 1]),
    "last label": (lambda m, o, y: [y == pb.where(o == "none", 0, pb.where(o == "one", 1, 9))], ["none", "one"]),
    "zero apart": (lambda m, o, y: [pb.implies(o == 0, y == 0), pb.implies(o > 0, abs(o - y) <= 0.1)], [0, 1]),
    "product of conditions": (lambda m, o, y: [(o >= y) * (o <= y) == 1], [0, 1]),
    "own comparison": (lambda m, o, y: [pb.apply(np.isclose, o, y)], [0, 1]),
    "error": (lambda m, o, y: [o == y + m.latent("error", bounds=(0.2, 0.4))], [0.3, 1.3]),
    "parameter": (lambda m, o, y: [o == y + m.parameter("shift", bounds=(0.1, 0.7))], [0.3, 1.3]),
    "chain": (through_a_latent, [0, 1]),
}


def reported(spelling, values=(0, 1, 9)):
    m = pb.Model()
    o, y = m.observed("o"), m.latent("y", values=values)
    m.support(*spelling(m, o, y))
    m.objective(y)
    return m, y


def problem_of(m, shown, counts=(250, 250)):
    return pb.Problem(m, pd.DataFrame({"o": shown, "n": counts}), counts="n")


def candidates(m, table, name, scope=FOR_LARGE_SAMPLES):
    compiler = pb.Problem(m, table)._route._engine.compiler
    return Candidates(compiler.model, compiler.features, scope).of(name).tolist()


@pytest.mark.parametrize("name", SPELLINGS)
def test_intervals_allow_for_the_value(name):
    spelling, shown = SPELLINGS[name]
    problem = problem_of(reported(spelling)[0], shown, counts=[25, 25])
    # If 3% have y = 9, a fifth of the samples of 50 show none of them.
    mean = 0.97 * 0.5 + 0.03 * 9
    assert problem.confidence_interval().upper > mean
    assert problem.confidence_interval(method="finite").upper > mean


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_fit_may_move_people_to_the_value(name):
    spelling, shown = SPELLINGS[name]
    m, y = reported(spelling)
    m.moment(pb.E(y) >= 1.2)
    found = problem_of(m, shown, counts=[2, 3]).bounds(tolerance=1)
    # The constrained likelihood has shares in proportion to count / (9 - y), which sum to 1 with that of y = 9.
    shares = np.array([2 / 9, 3 / 8]) * (9 - 1.2) / 5
    assert found.relaxation == pytest.approx(1 - shares.sum(), abs=1e-4)


@pytest.mark.parametrize("name", ["difference", "bracket", "strict bracket", "distance", "square", "negated"])
def test_whole_numbers_stay_whole_where_that_serves(name):
    assert candidates(reported(SPELLINGS[name][0])[0], pd.DataFrame({"o": [0, 1]}), "o") == [0, 1, 9]


def test_they_do_not_where_it_would_lose_a_value():
    m, _ = reported(SPELLINGS["bracket"][0], values=[0, 1, 4.5])
    assert candidates(m, pd.DataFrame({"o": [0, 1]}), "o") == pytest.approx([0, 1, 4.4, 4.6])


@pytest.mark.parametrize(
    "spelling",
    [
        lambda y, d, y0, y1: y - d * y1 - (1 - d) * y0 == 0,
        lambda y, d, y0, y1: (d * (y - y1) == 0) & ((1 - d) * (y - y0) == 0),
        lambda y, d, y0, y1: (y == y0 + 2 * d) & (y1 == y0),
        lambda y, d, y0, y1: (y == y0 + d * (y1 - y0)) & y.isin([0, 1, 9]),
    ],
)
def test_a_treatment_stays_zero_or_one(spelling):
    m = pb.Model()
    y, d = m.observed("y", "d")
    y0, y1 = m.latent("y0", "y1", values=[-2, 0, 1, 9])
    m.support(spelling(y, d, y0, y1))
    m.objective(y1)
    table = pd.DataFrame({"y": [0, 1, 0], "d": [0, 0, 1]})
    assert candidates(m, table, "d") == [0, 1]
    assert 9 in candidates(m, table, "y")


def test_a_second_column_follows_the_first():
    m = pb.Model()
    o, doubled = m.observed("o", "doubled")
    y = m.latent("y", values=[0, 1, 9])
    m.support(o == y, doubled == 2 * o)
    m.objective(y)
    assert candidates(m, pd.DataFrame({"o": [0, 1], "doubled": [0, 2]}), "doubled") == [0, 2, 18]


def test_a_limit_that_the_support_states_is_an_end_of_the_range():
    m = pb.Model()
    o, y = m.observed("o"), m.latent("y", bounds=(0, 100))
    m.support(y - o == 0, y <= 9)
    m.objective(y)
    assert 9 in candidates(m, pd.DataFrame({"o": [0, 1]}), "o", FOR_A_GUARANTEE)
    # With no 9 among 50 rows, its share may still be that of the exact binomial limit.
    share = stats.beta.ppf(0.975, 1, 50)
    assert problem_of(m, [0, 1], counts=[25, 25]).confidence_interval(method="finite").upper > 9 * share


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_column_of_many_values_reaches_a_far_listed_one(noise):
    m, _ = reported(lambda m, o, y: [abs(y - o) <= noise] if noise else [o == y], values=[*range(40), 1000])
    shown = np.arange(200) % 40 + np.random.default_rng(0).uniform(-noise, noise, 200)
    # If 0.5% have y = 1000, over a third of the samples of 200 show none of them.
    assert pb.Problem(m, pd.DataFrame({"o": shown})).confidence_interval().upper > 0.995 * 19.5 + 0.005 * 1000


def test_a_guarantee_refuses_a_lookup_that_hides_a_value():
    def looked_up(m, o, y):
        return [y == pb.apply(lambda code: np.array([0, 1])[code], o)]

    assert problem_of(reported(looked_up, values=[0, 1])[0], [0, 1]).confidence_interval(method="finite").upper < 0.6
    with pytest.raises(pb.ModelError, match="cannot solve"):
        problem_of(reported(looked_up)[0], [0, 1]).confidence_interval(method="finite")


@pytest.mark.parametrize("count", [31, 40, 400])
def test_the_number_of_listed_values_does_not_hide_them(count):
    m, _ = reported(lambda m, o, y: [o == y], values=range(count))
    # If 0.5% have the greatest value, over a third of the samples of 200 show none of them.
    mean = 0.995 * 0.5 + 0.005 * (count - 1)
    assert problem_of(m, [0, 1, 2], counts=[120, 60, 20]).confidence_interval().upper > mean


def test_a_fit_keeps_to_the_samples_range_while_that_serves():
    """Otherwise a trace of mass at 100 would make the means equal, and both too high."""
    m, y = reported(SPELLINGS["distance"][0], values=range(101))
    m.moment(pb.mean_independent(y, of=m.observed("x")))
    table = pd.DataFrame({"x": [0, 0, 1, 1], "o": [0, 1, 0, 1], "n": [30, 20, 20, 30]})
    found = pb.Problem(m, table, counts="n").bounds(tolerance=1)
    assert (found.lower, found.upper) == pytest.approx((0.5, 0.5), abs=1e-4)


def test_two_columns_move_together_where_one_cannot():
    m = pb.Model()
    y = m.latent("y", values=[0, 1, 9])
    m.support(y == pb.minimum(*m.observed("a", "b")))
    m.objective(y)
    assert [candidates(m, pd.DataFrame({"a": [0, 1], "b": [0, 1]}), name) for name in "ab"] == [[0, 1, 9]] * 2


def test_a_condition_in_given_leaves_its_column_free():
    m, y = reported(SPELLINGS["difference"][0])
    m.moment(pb.E(y, given=m["o"] > 0) <= 9)
    assert candidates(m, pd.DataFrame({"o": [0, 1]}), "o") == [0, 1, 9]


@pytest.mark.parametrize(
    ("objective", "most"),
    [(lambda k, y: y, 100), (lambda k, y: (y > 40) & (y < 60), 1), (lambda k, y: (k > 40) & (k < 60), 1)],
)
def test_a_guarantee_reaches_all_of_a_range_that_is_rounded_down(objective, most):
    m = pb.Model()
    k, y = m.observed("o"), m.latent("y", bounds=(0, 100))
    m.support(k <= y, y < k + 1)
    m.objective(objective(k, y))
    share = stats.beta.ppf(0.975, 1, 50)
    assert problem_of(m, [0, 1], counts=[25, 25]).confidence_interval(method="finite").upper > 0.99 * most * share


@pytest.mark.parametrize(
    "spelling",
    [
        lambda y, d, y0, y1: y == pb.select(d, [y0, y1]),
        lambda y, d, y0, y1: abs(y - pb.where(d, y1, y0)) <= 0.1,
        lambda y, d, y0, y1: y - d * y1 - (1 - d) * y0 == 0,
    ],
)
def test_potential_outcomes_of_many_values_are_not_solved_pair_by_pair(spelling):
    m = pb.Model()
    y0, y1 = m.latent("y0", "y1", values=range(366))
    m.support(spelling(*m.observed("y", "d"), y0, y1))
    m.objective(y1)
    table = pd.DataFrame({"y": [0, 1, 5], "d": [0, 0, 1]})
    assert set(candidates(m, table, "y")) >= set(range(366))
    assert candidates(m, table, "y", FOR_A_FIT) == list(range(6))
    assert candidates(m, table, "d") == [0, 1]
