"""Populations whose samples have thin levels, few clusters or rare events. Each has a sample size of its own."""

from dataclasses import replace
from functools import partial
from itertools import product
from math import inf

import numpy as np
import pandas as pd
from scipy import stats

import policybounds as pb
from designs.inference import Design, balke_pearl

RUNS = 400


def _strata_shares(count, take_up):
    """By stratum, z, d and y, conditional on the first two. Treatment adds 0.1 to a chance from 0.3 to 0.6."""
    treated = np.array([[1 - share, share] for share in take_up])
    success = np.linspace(0.3, 0.6, count)[:, None, None] + np.array([0, 0.1])
    return treated[None, :, :, None] * np.stack([1 - success, success], axis=-1)


def strata(count, take_up, n):
    """A binary instrument within each of some equally large strata."""
    shares = _strata_shares(count, take_up)
    cells = pd.DataFrame(np.ndindex(shares.shape), columns=["x", "z", "d", "y"])

    def draw(random, n):
        return cells.assign(n=random.multinomial(n, shares.ravel() / shares.sum()))

    model = partial(pb.models.treatment_effects, "y", "d", values=[0, 1], instrument="z", covariates="x")
    return Design(model, draw, tuple(np.mean(balke_pearl(shares), axis=1)), RUNS, {"counts": "n"}, n=n)


def bracketed_mean():
    m = pb.Model()
    (low, high, x), theta = m.observed("low", "high", "x"), m.parameter("theta", bounds=(-10, 10))
    m.moment(pb.E(low, given=x) <= theta, pb.E(high, given=x) >= theta)
    m.objective(theta)
    return m


def inequalities(count, noise, n):
    """Every level's inequality binds, at both ends."""

    def draw(random, n):
        middle = (noise.rvs(n, random_state=random) - noise.mean()) / noise.std()
        return pd.DataFrame({"x": random.integers(count, size=n), "low": middle - 0.25, "high": middle + 0.25})

    return Design(bracketed_mean, draw, (-0.25, 0.25), RUNS, n=n)


def common_mean():
    m = pb.Model()
    (y, x), theta = m.observed("y", "x"), m.parameter("theta", bounds=(0, 100))
    m.moment(pb.E(y, given=x) == theta)
    m.objective(theta)
    return m


def skewed_groups(random, n, count=30):
    return pd.DataFrame({"x": random.integers(count, size=n), "y": random.lognormal(size=n)})


def experiment(**outcome):
    return partial(pb.models.treatment_effects, "y", "d", instrument="d", **outcome)


def binned_regression():
    """The data multiply a parameter, so no multipliers can be held out."""
    m = pb.Model()
    (low, high, x, level), (a, b) = m.observed("low", "high", "x", "level"), m.parameter("a", "b", bounds=(-10, 10))
    m.moment(pb.E(low - a - b * x, given=level) <= 0, pb.E(high - a - b * x, given=level) >= 0)
    m.objective(b)
    return m


def bracketed_line(count, n):
    """A slope of 0.5 within brackets of 0.2, on equal bins of a uniform regressor."""

    def draw(random, n):
        x = random.random(n)
        middle = 0.5 * x + 0.3 * (random.exponential(size=n) - 1)
        return pd.DataFrame({"x": x, "level": np.floor(count * x), "low": middle - 0.1, "high": middle + 0.1})

    room = 0.2 * count / (count - 1)
    return Design(binned_regression, draw, (0.5 - room, 0.5 + room), RUNS, n=n)


def in_few_clusters(design, count):
    """Too few to be dealt into blocks."""

    def draw(random, n):
        cells = design.draw(random, n)
        rows = cells.loc[cells.index.repeat(cells["n"])].drop(columns="n")
        return rows.assign(village=random.integers(count, size=n))

    return replace(design, draw=draw, columns={"cluster": "village"})


def weak_regression(instruments, strength=1.5):
    """A constant and a slope, with some instruments whose first-stage t is `strength` in all."""

    def model():
        m = pb.Model()
        (y, d), (constant, slope) = m.observed("y", "d"), m.parameter("constant", "slope", bounds=(-20, 20))
        columns = [1, *(m.observed(f"z{k}") for k in range(instruments))]
        m.moment([pb.E(column * (y - constant - slope * d)) == 0 for column in columns])
        m.objective(slope)
        return m

    def draw(random, n):
        z, (v, e) = random.normal(size=(n, instruments)), random.normal(size=(2, n))
        d = 1 + strength * z.sum(axis=1) / np.sqrt(n * instruments) + v
        return pd.DataFrame(z).add_prefix("z").assign(d=d, y=2 + d + 0.95 * v + 0.31 * e)

    return Design(model, draw, (1, 1), RUNS, n=500)


def villages(sizes, treated):
    """Whole villages are treated, to no effect, and each has a rate of its own."""

    def draw(random, n):
        village = np.repeat(np.arange(len(sizes)), sizes)
        is_treated, rate = random.permutation(len(sizes)) < treated, random.beta(4, 4, len(sizes))
        return pd.DataFrame({"village": village, "d": is_treated[village], "y": random.random(n) < rate[village]})

    return Design(experiment(values=[0, 1]), draw, (0, 0), RUNS, {"cluster": "village"}, n=sum(sizes))


def matched_villages(pairs):
    """One village of each pair is treated, which helps only in the large ones."""
    sizes, chances, effects = np.array([4, 30]), np.array([0.7, 0.3]), np.array([0, 0.6])

    def draw(random, n):
        kind = random.choice(2, size=2 * pairs, p=chances)
        village = np.repeat(np.arange(2 * pairs), sizes[kind])
        x, d = np.divmod(village, 2)
        y = random.random(len(d)) < 0.2 + d * effects[kind][village]
        return pd.DataFrame({"village": village, "x": x, "d": d, "y": y})

    effect = np.average(effects, weights=sizes * chances)
    model = experiment(values=[0, 1], covariates="x")
    return Design(model, draw, (effect, effect), RUNS, {"cluster": "village"}, n=round(2 * pairs * sizes @ chances))


def in_regions(shares, among):
    """A trial in three regions, whose effect is 0.3 on average and differs by cluster. The first has these shares."""
    sizes = np.append(shares, np.full(30, (1 - sum(shares)) / 30))
    region = np.append(np.zeros(len(shares), dtype=int), 1 + np.arange(30) % 2)

    def model():
        m = pb.models.treatment_effects("y", "d", values=[0, 1], instrument="d", covariates="x")
        m.moment(pb.E(m["y1"], given=m["x"]) <= 1)  # with an inequality, multipliers are held out
        m.objective(m["y1"] - m["y0"], where=None if among is None else m["x"] == among)
        return m

    def draw(random, n):
        state, d = random.choice(len(sizes), size=n, p=sizes), random.integers(2, size=n)
        effects = 0.3 + random.choice([-0.25, 0.25], len(sizes))
        return pd.DataFrame(
            {"state": state, "x": region[state], "d": d, "y": random.random(n) < 0.35 + d * effects[state]}
        )

    return Design(model, draw, (0.3, 0.3), RUNS, {"cluster": "state"}, n=400)


def few_treated(count):
    def draw(random, n):
        d = np.arange(n) < count
        return pd.DataFrame({"d": d, "y": d + random.normal(size=n)})

    return Design(experiment(bounds=(-inf, inf), independence="mean"), draw, (1, 1), RUNS, n=100)


def counts_of_visits(random, n):
    d = random.integers(2, size=n)
    return pd.DataFrame({"d": d, "y": random.poisson(2 + 0.3 * d)})


def scores(top, first_stage, n):
    """A score that nothing affects. The compliers' effect is zero, and the others' outcomes may be at either end."""

    def draw(random, n):
        z = random.integers(2, size=n)
        d = random.random(n) < 0.5 + first_stage * (z - 0.5)
        return pd.DataFrame({"z": z, "d": 1 * d, "y": random.integers(top + 1, size=n)})

    end = top * (1 - first_stage) / 2
    model = partial(pb.models.treatment_effects, "y", "d", values=range(top + 1), instrument="z")
    return Design(model, draw, (-end, end), RUNS, n=n)


def rare_listed_value(n):
    """3% have a value far from the others, and each value is reported to within a tenth."""
    values, chances = np.array([0, 1, 9]), np.array([0.485, 0.485, 0.03])

    def model():
        m = pb.Model()
        reported, y = m.observed("reported"), m.latent("y", values=values.tolist())
        m.support(abs(y - reported) <= 0.1)
        m.objective(y)
        return m

    def draw(random, n):
        return pd.DataFrame({"reported": random.choice(values, size=n, p=chances)})

    return Design(model, draw, (values @ chances,) * 2, RUNS, n=n)


def selected_in_strata(random, n):
    """A seventh of the selected under treatment are trimmed."""
    z = random.integers(2, size=n)
    is_seen = random.random(n) < 0.6 + 0.1 * z
    y = np.where(is_seen, 0.2 * z + random.normal(size=n), np.nan)
    return pd.DataFrame({"x": random.integers(20, size=n), "z": z, "seen": is_seen, "y": y})


def confounded(odds_ratio, n):
    """With normal outcomes and no effect. Each end rests on the most extreme 1 / (1 + odds_ratio) of each arm."""
    end = (odds_ratio - 1 / odds_ratio) * stats.norm.pdf(stats.norm.ppf(odds_ratio / (1 + odds_ratio)))

    def draw(random, n):
        return pd.DataFrame({"d": random.random(n) < 0.3, "y": random.normal(size=n)})

    model = partial(pb.models.marginal_sensitivity, "y", "d", odds_ratio=odds_ratio)
    return Design(model, draw, (-end, end), RUNS, n=n)


_TRIMMED = stats.norm.pdf(stats.norm.ppf(1 / 7)) * 7 / 6
_LEE = partial(pb.models.lee_bounds, "y", "z", "seen", selection="increasing", covariates="x")
_WEAK, _SKEWED = (0.45, 0.55), stats.lognorm(1)
THIN_DESIGNS = {
    "weak-strata": strata(50, _WEAK, n=1000),
    "strong-strata": strata(50, (0.25, 0.75), n=1000),
    "skewed-inequalities": inequalities(50, _SKEWED, n=1000),
    "many-inequalities": inequalities(100, stats.norm(), n=500),
    "equal-means": Design(common_mean, skewed_groups, (np.exp(0.5),) * 2, RUNS, n=600),
    "equal-means-full": Design(common_mean, partial(skewed_groups, count=8), (np.exp(0.5),) * 2, RUNS, n=1600),
    "lee-strata": Design(_LEE, selected_in_strata, (0.2 - _TRIMMED, 0.2 + _TRIMMED), RUNS, n=1000),
    "confounded-200": confounded(odds_ratio=10, n=200),
    "confounded-1000": confounded(odds_ratio=10, n=1000),
    "two-treated-clusters": villages([40] * 20, treated=2),
    "dominant-cluster": villages([1000] + [40] * 14, treated=7),
    "dominant-state": in_regions([0.6, 0.05, 0.05], among=None),
    "two-state-region": in_regions([0.15, 0.15], among=0),
    "ten-state-region": in_regions([0.03] * 10, among=0),
    "matched-villages": matched_villages(pairs=60),
    "one-treated": few_treated(1),
    "two-treated": few_treated(2),
    "visits": Design(experiment(bounds=(0, 365), independence="mean"), counts_of_visits, (0.3, 0.3), RUNS, n=1000),
    "scores": scores(top=20, first_stage=0.1, n=200),
    "rare-listed": rare_listed_value(n=50),
    "line-10x50": bracketed_line(10, n=500),
    "line-40x10": bracketed_line(40, n=400),
    "clustered-strata": in_few_clusters(strata(6, _WEAK, n=120), count=10),
    "weak-slope": weak_regression(instruments=1),
    "weak-slope-10": weak_regression(instruments=10),
    "middling-slope-10": weak_regression(instruments=10, strength=7),
}
# Multipliers are held out from three levels on, and below 20 rows a level for each level. These lie on both sides.
for _levels, _rows in [*product((2, 4, 10), (5, 10, 20, 50)), (4, 90), (10, 220)]:
    THIN_DESIGNS[f"inequalities-{_levels}x{_rows}"] = inequalities(_levels, stats.expon(), n=_levels * _rows)
    THIN_DESIGNS[f"strata-{_levels}x{_rows}"] = strata(_levels // 2, _WEAK, n=_levels * _rows)
