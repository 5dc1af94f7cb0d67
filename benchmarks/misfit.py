"""What a sample that does not fit costs, beside one of the same size that does, with default settings.

    python -m benchmarks.misfit [WORD ...]

The target is at most three times the time, plus 50 ms, and three times the memory.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

import policybounds as pb
from benchmarks.speed import best_of
from designs import declarations

TIMES, SPARE_SECONDS = 3, 0.05


def drawn(shares, people, fits):
    """Counts by level and cell: the expected ones, which fit, or a draw."""
    return people * shares if fits else np.random.default_rng(0).multinomial(people, shares)


def table_of(counts, columns):
    rows = [(*cell, round(count)) for cell, count in np.ndenumerate(counts)]
    return pd.DataFrame(rows, columns=[*columns, "n"])


def judges(count, fits):
    treated = np.linspace(0.2, 0.8, count).round(2)
    shares = np.column_stack([0.6 * (1 - treated), 0.4 * (1 - treated), 0.3 * treated, 0.7 * treated])
    table = table_of(drawn(shares, 1000, fits).reshape(count, 2, 2), ["z", "d", "y"])
    model = pb.models.treatment_effects(
        "y", "d", values=[0, 1], instrument="z", instrument_levels=list(range(count)), no_defiers=True
    )
    return pb.Problem(model, table, counts="n").bounds()


def strata(count, fits):
    """A weak instrument in each of many strata, with no defiers."""
    shares = np.tile([[0.3, 0.3, 0.2, 0.2], [0.29, 0.29, 0.21, 0.21]], (count, 1))
    table = table_of(drawn(shares, 100, fits).reshape(count, 2, 2, 2), ["x", "z", "d", "y"])
    model = pb.models.treatment_effects(
        "y", "d", values=[0, 1], instrument="z", instrument_levels=[0, 1], no_defiers=True, covariates="x"
    )
    return pb.Problem(model, table, counts="n").bounds()


def lee(rows, fits):
    random = np.random.default_rng(0)
    d, rank = np.arange(rows) % 2, np.arange(rows) / rows
    is_seen = rank < 0.8 + d * (0.05 if fits else -0.3 / np.sqrt(rows))
    data = pd.DataFrame({"d": d, "seen": is_seen, "y": np.where(is_seen, d + random.normal(size=rows), np.nan)})
    return pb.Problem(pb.models.lee_bounds("y", "d", "seen", selection="increasing"), data).bounds()


def schooling(levels, fits):
    random = np.random.default_rng(0)
    years = np.arange(170 * levels) % levels
    noise = random.normal(0, 0.4, len(years))
    if fits:
        noise -= pd.Series(noise).groupby(years).transform("mean").to_numpy()
    monotone = {"monotone_response": "increasing", "monotone_selection": "increasing"}
    model = pb.models.treatment_effects("wage", "years", bounds=(3, 9), treatments=list(range(levels)), **monotone)
    return pb.Problem(model, pd.DataFrame({"years": years, "wage": 6 + 0.02 * years + noise})).bounds()


def on_bins(fits):
    """A continuous outcome under a strong instrument, or a weak one whose compliers' density dips below zero."""
    random = np.random.default_rng(0)
    z, resistance = random.integers(0, 2, 3000), random.random(3000)
    d = 1 * (resistance < 0.3 + (0.5 if fits else 0.05) * z)
    data = pd.DataFrame({"z": z, "d": d, "y": np.clip(random.normal(5 + d + resistance), 0, 12)})
    options = {"instrument": "z", "instrument_levels": [0, 1], "no_defiers": True}
    return pb.Problem(pb.models.treatment_effects("y", "d", bounds=(0, 12), **options), data).bounds()


def responses(fits):
    treated = np.array([0.1, 0.3, 0.5, 0.8])
    shares = np.column_stack([0.6 * (1 - treated), 0.4 * (1 - treated), 0.3 * treated, 0.7 * treated])
    table = table_of(drawn(shares, 1000, fits).reshape(4, 2, 2), ["z", "d", "y"])
    return pb.Problem(pb.models.marginal_treatment_effects(degree=2), table, counts="n").bounds()


def small_table(fits):
    shares = np.array([[0.6, 0.2, 0.1, 0.1], [0.1, 0.4 if fits else 0.42, 0.2, 0.3 if fits else 0.28]])
    table = table_of(500 * shares.reshape(2, 2, 2), ["z", "d", "y"])
    return pb.Problem(declarations.instrument([0, 1]), table, counts="n").bounds()


def crossing(fits):
    """Take-up dips, and a second statement conditions on it."""
    shares = np.array([[0.38, 0.1, 0.27, 0.25], [0.3, 0.08, 0.3, 0.32] if fits else [0.4, 0.1, 0.25, 0.25]])
    table = table_of(1000 * shares.reshape(2, 2, 2), ["z", "d", "y"])
    options = {"instrument": "z", "instrument_levels": [0, 1], "no_defiers": True, "monotone_selection": "increasing"}
    return pb.Problem(pb.models.treatment_effects("y", "d", values=[0, 1], **options), table, counts="n").bounds()


JOBS = {
    "A binary instrument": small_table,
    "Marginal treatment responses, by GMM": responses,
    "An instrument and monotone selection": crossing,
    "30 judges, no defiers": partial(judges, 30),
    "2,000 strata": partial(strata, 2000),
    "Lee bounds, 10,000 rows": partial(lee, 10_000),
    "Lee bounds, a million rows": partial(lee, 1_000_000),
    "Monotone response and selection, 18 levels": partial(schooling, 18),
    "An instrument, on bins of 3,000 outcomes": on_bins,
}


def cost(job):
    """The status, seconds, and bytes outside the solver."""
    seconds = best_of(2, job)
    tracemalloc.start()
    status = job().status
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return status, seconds, peak


def main(words):
    for name, job in JOBS.items():
        if not words or any(word in name for word in words):
            (first, seconds, memory), (second, longer, more) = (cost(partial(job, fits=fits)) for fits in (True, False))
            is_met = longer <= TIMES * seconds + SPARE_SECONDS and more <= TIMES * memory
            print(
                f"{name:<44}{first} {seconds:.3f} s, {second} {longer:.3f} s; {more / memory:.1f} times the memory: "
                f"{'met' if is_met else 'MISSED'}",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
