import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr, ndtri
from scipy.stats import binom, ks_2samp
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from designs.tables import outside_file
from policybounds.allocation import compare_decisions, roc
from policybounds.allocation.roc_curves.bootstrap import exact_draws
from policybounds.allocation.roc_curves.path import Ranking, height
from policybounds.errors import DataError, ModelError

FPR = np.array([0.1033, 0.3071, 0.7013])


def binormal(n=2000, seed=0):
    """Its curve is Φ(1 + Φ⁻¹(α)), and p is the true probability."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.5
    s = y + rng.normal(size=n)
    return pd.DataFrame({"y": y, "s": s, "p": expit(s - 0.5), "noise": rng.normal(size=n)})


def table(data, **options):
    return roc(data, **{"outcome": "y", "score": "s", "fpr": FPR} | options).to_frame()


def reference(y, score, at, weights=None):
    return np.interp(at, *roc_curve(y, score, sample_weight=weights, drop_intermediate=False)[:2])


@pytest.mark.parametrize("digits", [0, 1, 12])
def test_curve_matches_scikit_learn_with_ties_and_weights(digits):
    data = binormal().assign(s=lambda t: t.s.round(digits), w=lambda t: np.exp(t.noise))
    assert table(data, weights="w", draws=39).tpr.to_numpy() == pytest.approx(reference(data.y, data.s, FPR, data.w))


def test_only_the_order_matters_so_infinite_and_nearly_tied_scores_work():
    data = binormal().assign(s=lambda t: t.s.round().clip(-1, 2))
    squeezed = data.s.map({-1: -np.inf, 0: 1.0, 1: np.nextafter(1, 2), 2: np.inf})
    for ci in ("percentile", "kernel"):
        assert table(data.assign(s=squeezed), ci=ci).equals(table(data, ci=ci))


def test_a_constant_score_is_the_diagonal():
    assert table(binormal().assign(s=1)).tpr.to_numpy() == pytest.approx(FPR)


@pytest.mark.parametrize("digits", [0, 1, 12])
def test_exact_draws_have_the_joint_law_of_resampling(digits):
    data, rng = binormal(120), np.random.default_rng(1)
    negatives, positives = (data.s[data.y == value].round(digits).to_numpy() for value in (0, 1))
    at, plain = np.array([0.31, 0.011, 0.33, 0.9]), []
    for _ in range(3000):
        low, high = np.sort(rng.choice(negatives, len(negatives)))[::-1], rng.choice(positives, len(positives))
        k = low[(at * len(low)).astype(int), None]
        chance = (at * len(low) - (low > k).sum(axis=1)) / (low == k).sum(axis=1)
        plain.append((high > k).mean(axis=1) + chance * (high == k).mean(axis=1))
    corners = roc_curve(data.y, data.s.round(digits), drop_intermediate=False)[:2]
    exact = exact_draws(*corners, (len(negatives), len(positives)), at, 20_000, rng)
    for contrast in (*np.eye(4), [-1, 0, 1, 0], [1, 1, 1, 1]):
        assert ks_2samp((exact @ contrast).round(9), (np.array(plain) @ contrast).round(9)).pvalue > 1e-3


@pytest.mark.parametrize(
    "options",
    [{}, {"ci": "reverse_percentile"}, {"ci": "kernel"}, {"ci": "analytic", "score": "p"}, {"cluster": "id"}],
    ids=str,
)
def test_lengths_match_the_binormal_variance(options):
    frame, n = table(binormal(20_000).rename_axis("id").reset_index(), draws=500, **options), 10_000
    tpr, slope = ndtr(1 + ndtri(FPR)), np.exp(-ndtri(FPR) - 0.5)
    length = 2 * 1.96 * np.sqrt((tpr * (1 - tpr) + slope**2 * FPR * (1 - FPR)) / n)
    assert (frame.upper - frame.lower).to_numpy() == pytest.approx(length, rel=0.15)
    assert (np.abs(frame.tpr - tpr) < length).all()


def test_kernel_interval_counts_the_error_of_a_misspecified_logit():
    def sample(rng, n=3000):
        x = np.column_stack([rng.normal(size=n), rng.exponential(size=n)])
        return x, rng.random(n) < expit(
            0.3 * x[:, 0] + 3 * np.sin(3 * x[:, 0]) * x[:, 1] + 3 * (x[:, 1] < 0.3) * x[:, 0]
        )

    def fitted_tpr(x, y):
        x, theta = np.column_stack([np.ones(len(x)), x]), np.zeros(3)
        for _ in range(4):
            p = expit(x @ theta)
            theta += np.linalg.solve((x.T * p * (1 - p)) @ x, (y - p) @ x)
        return np.mean(x[y] @ theta > np.quantile(x[~y] @ theta, 0.9))

    rng = np.random.default_rng(0)
    spread = np.std([fitted_tpr(*sample(rng, 10_000)) for _ in range(200)])
    x, y = sample(rng, 100_000)
    data = pd.DataFrame(x, columns=["a", "b"]).assign(y=y)
    row = table(data, score=None, covariates=["a", "b"], scheme="in_sample", ci="kernel", fpr=0.1).iloc[0]
    assert (row.upper - row.lower) / 3.92 * np.sqrt(10) == pytest.approx(spread, rel=0.15)


def test_counts_equal_expanded_rows_and_a_billion_is_no_harder():
    data = binormal().assign(s=lambda t: t.s.round())
    cells = data.groupby(["y", "s"]).size().reset_index(name="n")
    assert table(cells, counts="n").to_numpy() == pytest.approx(table(data).to_numpy())
    huge = table(cells.assign(n=cells.n * 10**8), counts="n")
    assert (huge.upper - huge.lower).to_numpy() * 1e4 == pytest.approx(table(data).eval("upper - lower"), rel=0.2)


def test_copies_within_a_cluster_add_nothing_even_at_the_ends():
    data, at = binormal(300).rename_axis("id").reset_index(), [0.3, 0.995]
    once, five_times = table(data, fpr=at), table(pd.concat([data] * 5), cluster="id", fpr=at)
    assert five_times.eval("upper - lower").to_numpy() == pytest.approx(once.eval("upper - lower"), rel=0.2)


def test_perfect_separation_does_not_give_certainty():
    frame = table(pd.DataFrame({"y": [0] * 50 + [1] * 50, "s": range(100)}), fpr=[0.01, 0.5, 1])
    assert frame.tpr.tolist() == [1, 1, 1]
    assert frame.lower[0] == 0
    # Clopper and Pearson's limit for 50 successes in 50.
    assert 0.9 < frame.lower[1] <= 0.025 ** (1 / 50)
    assert frame.lower[2] == 1


def test_exact_coverage_before_at_and_after_a_corner():
    """A 0/1 score flags 20% of 40 negatives and 70% of 40 positives. Samples too rare to list count as misses."""
    at = np.array([0.1, 0.2, 0.6])
    truth, coverage = np.interp(at, [0, 0.2, 1], [0, 0.7, 1]), np.zeros(3)
    for false, true in np.ndindex(41, 41):
        chance = binom.pmf([false, true], 40, [0.2, 0.7]).prod()
        if chance > 1e-5:
            cells = pd.DataFrame({"y": [0, 0, 1, 1], "s": [0, 1, 0, 1], "n": [40 - false, false, 40 - true, true]})
            frame = table(cells, counts="n", fpr=at)
            coverage += chance * ((frame.lower <= truth) & (truth <= frame.upper)).to_numpy()
    assert 0.95 <= coverage.min() < 0.98


def test_a_uniform_band_contains_the_pointwise_one():
    pointwise, uniform = (table(binormal(), fpr=None, bands=bands)[1:-1] for bands in ("pointwise", "uniform"))
    assert ((uniform.lower < pointwise.lower) & (uniform.upper >= pointwise.upper)).all()


@pytest.mark.parametrize("scheme", ["sequential", "holdout", "crossfit"])
def test_a_forest_on_noise_is_not_flattered(scheme):
    options = {"covariates": ["noise"], "learner": RandomForestClassifier(5), "scheme": scheme, "level": 0.99}
    frame = table(binormal(), score=None, **options)
    assert ((frame.lower < FPR) & (frame.upper > FPR)).all()


def test_spans_give_the_curve_of_scores_spread_evenly_over_them():
    rng = np.random.default_rng(0)
    spans, y = np.sort(rng.choice(20, (30, 1)) + np.array([0, 1]) * rng.integers(1, 5, (30, 1))), np.arange(30) % 2
    pieces = [
        (label, score, 1 / (high - low))
        for label, (low, high) in zip(y, spans, strict=True)
        for score in range(low, high)
    ]
    labels, scores, weights = np.array(pieces).T
    corners = Ranking.of_spans(1.0 * spans, y).observed(np.ones(30))
    assert height(*corners, FPR) == pytest.approx(reference(labels, scores, FPR, weights))


def test_a_score_learned_from_a_huge_table_has_the_curve_of_its_cells():
    cells = pd.DataFrame({"y": [1, 1, 0, 0], "x": ["a", "b", "a", "b"], "n": np.array([8, 2, 2, 8]) * 10**9})
    for ci in ("percentile", "analytic", "kernel"):
        learned = table(cells, score=None, covariates="x", counts="n", ci=ci)
        given = table(cells.assign(s=[0.8, 0.2, 0.8, 0.2]), counts="n", ci=ci)
        assert learned.tpr.to_numpy() == pytest.approx(np.interp(FPR, [0, 0.2, 1], [0, 0.8, 1]), abs=1e-4)
        assert learned.eval("upper - lower").to_numpy() == pytest.approx(
            given.eval("upper - lower") / 0.8**0.5, rel=0.12
        )


def test_a_learned_curve_is_that_of_its_score_on_new_rows():
    curve, fresh = roc(binormal(), outcome="y", covariates=["s", "noise"], fpr=FPR), binormal(20_000, 1)
    truth, frame = reference(fresh.y, curve.score(fresh), FPR), curve.to_frame()
    assert ((frame.lower < truth) & (truth < frame.upper)).all()


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        ({"y": 1}, {}, DataError, "single class"),
        ({"y": lambda t: t.y + 1}, {}, DataError, "must be 0 or 1"),
        ({"s": lambda t: t.s.mask(t.s > 2)}, {}, DataError, "missing"),
        ({"y": lambda t: t.index == 0}, {"score": None, "covariates": "s"}, DataError, "too rare"),
        ({"g": 1}, {"cluster": "g"}, DataError, "one cluster"),
        ({}, {"ci": "analytic"}, DataError, "probabilities"),
        ({}, {"ci": "model_based"}, ModelError, "covariates="),
        ({}, {"covariates": ["s"]}, ModelError, "either score="),
        ({}, {"learner": LogisticRegression()}, ModelError, "nothing to learn"),
        ({}, {"fpr": [5]}, ModelError, "between 0 and 1"),
        ({}, {"ci": "kernel", "bands": "uniform"}, ModelError, "default ci"),
        (
            {},
            {"score": None, "covariates": "s", "learner": RandomForestClassifier(2), "scheme": "in_sample"},
            ModelError,
            "not a linear model",
        ),
    ],
)
def test_bad_input_is_named(change, options, error, message):
    with pytest.raises(error, match=message):
        table(binormal(200).assign(**change), **options)


def compare(data, **options):
    return compare_decisions(data, **{"outcome": "y", "decision": "w", "score": "s", "draws": 199} | options)


def test_the_gap_is_the_curve_less_the_human_and_decides_the_verdict():
    data = binormal().assign(w=lambda t: t.s + 2 * t.noise > 0.5)
    result, fpr, tpr = compare(data), data.w[~data.y].mean(), data.w[data.y].mean()
    assert result.estimate == pytest.approx(reference(data.y, data.s, fpr + 1e-12) - tpr)
    assert result.ci[0] < ndtr(1 + ndtri(ndtr(-0.5 / 5**0.5))) - ndtr(0.5 / 5**0.5) < result.ci[1]
    assert result.verdict == "model"
    assert compare(data.assign(w=data.s > 0.5), score=None, covariates=["noise"]).verdict == "human"


def test_a_human_who_follows_the_score_never_loses_to_it():
    data = binormal(300)
    for cut in (-9, -1, 0, 0.5, 1, 1.5, 2, 2.5, 9):
        assert compare(data.assign(w=data.s > cut)).verdict == "undecided"


def test_many_raters_are_judged_on_their_own_cases():
    data = binormal(3000).assign(rater=lambda t: np.array(["coin", "oracle", "score"])[t.index % 3])
    data["w"] = np.select([data.rater == "coin", data.rater == "oracle"], [data.noise > 0, data.y], data.s > 0.5)
    data.loc[len(data)] = data.iloc[0].to_dict() | {"rater": "once"}
    together, alone = compare(data, rater="rater"), compare(data[data.rater == "coin"])
    assert together.verdicts.to_dict() == {
        "coin": "model",
        "once": "undecided",
        "oracle": "human",
        "score": "undecided",
    }
    assert together.to_frame().lower[0] < alone.ci[0]
    assert compare(data, rater="rater", bands="pointwise").to_frame().lower[0] == alone.ci[0]


def test_recidivism_predictions_against_compas():
    path = outside_file("recidivism_human_predictions.csv")
    data = pd.read_csv(path)
    rates = data.groupby("two_year_recid").human_decision.mean()
    roles = {"outcome": "two_year_recid", "decision": "human_decision", "score": "compas_decile_score"}
    result = compare(path, cluster="case", **roles)
    assert result.estimate == pytest.approx(
        reference(data.two_year_recid, data.compas_decile_score, rates[0]) - rates[1]
    )
    assert np.ptp(result.ci) > 1.3 * np.ptp(compare(path, **roles).ci)
