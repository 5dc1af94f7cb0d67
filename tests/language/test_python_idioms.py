"""What users write from habit gives the right value, or an error that shows the right spelling."""

import math

import numpy as np
import pandas as pd
import pytest

import policybounds as pb

X = np.array([1.0, 2.0, 3.5, 7.25])
TABLE = pd.DataFrame({"x": X, "n": [1, 2, 3, 4]})


def mean_of(function):
    m = pb.Model()
    m.objective(function(m.observed("x")))
    return pb.Problem(m, TABLE, counts="n").bounds().lower


@pytest.mark.parametrize(
    "function",
    [np.log, np.sqrt, lambda x: x % 2, lambda x: 9 % x, lambda x: x // 2, lambda x: np.maximum(x, 3)],
    ids=["log", "sqrt", "remainder", "remainder of a number", "floor division", "maximum"],
)
def test_an_expression_gives_what_an_array_gives(function):
    assert mean_of(function) == pytest.approx(np.average(function(X), weights=TABLE["n"]))


@pytest.mark.parametrize("digits", [None, 1, -1])
def test_round(digits):
    assert mean_of(lambda x: round(x, digits)) == pytest.approx(np.average(X.round(digits or 0), weights=TABLE["n"]))


def test_numpy_functions_take_finite_latents_and_parameters():
    m = pb.Model()
    u, b = m.latent("u", values=[1, 2, 5]), m.parameter("b", bounds=(0, 1))
    m.objective(np.float64(2) * (u % 2) + np.exp(b))
    bounds = pb.Problem(m, TABLE).bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx((1, 2 + math.e), abs=1e-3)


def test_a_number_of_single_precision_is_the_decimal_that_was_typed():
    m = pb.Model()
    m.objective(m.observed("x") == np.float32(0.1))
    assert pb.Problem(m, pd.DataFrame({"x": np.float32([0.1, 0.2])})).bounds().lower == 0.5


def test_the_largest_of_hundreds():
    assert mean_of(lambda x: pb.maximum([x - k for k in range(600)])) == pytest.approx(np.average(X, weights=TABLE.n))


def nested(x, last):
    for case in range(600):
        last = pb.where(x == 10 + case, case, last)
    return last


@pytest.mark.parametrize(
    ("function", "spelling"),
    [
        (math.log, r"np\.log\(x\)"),
        (lambda x: np.where(x, 1, 0), r"pb\.where"),
        (np.mean, r"pb\.E\(x\)"),
        (lambda x: [1, 2][x], r"pb\.select\(x, options\)"),
        (lambda x: x[0], r"\.at\(level\)"),
        (lambda x: x ^ 2, r"\*\* for a power"),
        (lambda x: np.ones(2) * x, "not with arrays"),
        (lambda x: np.log(pb.E(x)), "linearly only"),
        (lambda x: pb.select(x, 3), r"pb\.select\(x, \[a, b, c\]\)"),
        (lambda x: nested(x, x), r"pb\.select\(index"),
    ],
)
def test_the_error_shows_the_spelling(function, spelling):
    with pytest.raises(pb.ModelError, match=spelling):
        mean_of(function)


def test_deep_nesting_around_a_latent():
    m = pb.Model()
    m.objective(nested(m.observed("x"), m.latent("u", values=[0, 1])))
    with pytest.raises(pb.ModelError, match="nested too deeply"):
        pb.Problem(m, TABLE).bounds()


def test_policies_are_a_list_of_dicts():
    m = pb.Model()
    m.objective(m.policy("dose", values=[1, 2, 3]))
    with pytest.raises(pb.ModelError, match=r"\[\{'dose': 1\}\], but got 3"):
        pb.Problem(m, TABLE).envelopes(3)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a - a.mean(),
        lambda a: a / a.max(),
        lambda a: a > np.median(a),
        lambda a: np.clip(a, *np.quantile(a, [0.1, 0.9])),
        lambda a: np.roll(a, 1),
        lambda a: pd.qcut(a, 2, labels=False),
        lambda a: (a > np.quantile(a, 0.25)) & (a < np.quantile(a, 0.75)),
        np.cumsum,
        np.sum,
    ],
)
@pytest.mark.parametrize("role", ["observed", "latent"])
def test_a_function_of_the_whole_array_is_refused(function, role):
    m = pb.Model()
    argument = m.observed("x") if role == "observed" else m.latent("u", values=X)
    m.objective(pb.apply(function, argument))
    with pytest.raises(pb.ModelError, match=r"(?s)not elementwise.*pb\.estimated"):
        pb.Problem(m, TABLE, counts="n").bounds()


def test_a_function_may_overwrite_its_argument():
    doubled = mean_of(lambda x: pb.apply(lambda a: np.multiply(a, 2, out=a), x))
    assert doubled == pytest.approx(np.average(2 * X, weights=TABLE["n"]))


def test_divmod_gives_the_quotient_and_the_remainder():
    m = pb.Model()
    tens, units = divmod(m.observed("y"), 10)
    m.objective(100 * tens + units)
    assert pb.Problem(m, pd.DataFrame({"y": [37, 37]})).bounds().lower == 307


def test_a_columns_mean_shows_the_right_spelling():
    with pytest.raises(pb.ModelError, match=r"pb\.E\(y\)"):
        pb.Model().observed("y").mean()
