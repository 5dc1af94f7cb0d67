"""How often each finite-sample guarantee holds, and how much slack it has.

    python -m benchmarks.guarantees [--scale 1] [instrument | plans | threshold ...]

Each population fits its model exactly, and its best policies are nearly tied. The truth is the lower envelope of the
population's table: the constrained one for the region, and the penalized one for the paper's theorems.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

import policybounds as pb

SIZES, LEVEL, PENALTY = (500, 20_000), 0.95, 2.0


def tabulated(rows, columns):
    return pd.DataFrame(rows, columns=[*columns, "p"]).groupby(list(columns), as_index=False).sum()


def instrument():
    """A binary instrument, and whether to treat everyone."""
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", values=[0, 1])
    m.support(y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1], of=z))
    m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
    # Never-takers, compliers and always-takers, with their chances of success untreated and treated.
    kinds = {(0, 0): (0.2, 0.5, 0.5), (0, 1): (0.6, 0.45, 0.46), (1, 1): (0.2, 0.5, 0.5)}
    rows = [
        (z, takes[z], y, 0.5 * share * (chances[takes[z]] if y else 1 - chances[takes[z]]))
        for (takes, (share, *chances)), z, y in product(kinds.items(), (0, 1), (0, 1))
    ]
    return m, tabulated(rows, "zdy")


def plans():
    """One-sided non-compliance in two groups, with a rare cell, and whom to make an offer."""
    m = pb.Model()
    y, d, z, x = m.observed("y", "d", "z", "x")
    y0, y1, joins = m.latent("y0", "y1", "joins", values=[0, 1])
    m.support(d == z * joins, y == pb.where(d, y1, y0))
    m.moment(pb.independent([y0, y1, joins], of=z, given=x))
    member = m.policy("offer", values=[0, 1], by=x) * joins
    m.objective(pb.where(member, y1, y0) - 0.1 * member)
    kinds = {(0, 0): (0.5, 0.3, 0), (0, 1): (0.5, 0.4, 0.51), (1, 0): (0.3, 0.5, 0), (1, 1): (0.7, 0.88, 0.995)}
    rows = [
        (x, z, z * joins, y, 0.25 * share * (chances[z * joins] if y else 1 - chances[z * joins]))
        for ((x, joins), (share, *chances)), z, y in product(kinds.items(), (0, 1), (0, 1))
    ]
    return m, tabulated(rows, "xzdy")


def threshold():
    """Russell's Example 2, with an estimated propensity; everyone is sent to one level of the instrument."""
    m = pb.Model()
    y, d, z = m.observed("y", "d", "z")
    y0, y1, u = m.latent("y0", "y1", "u", bounds=(0, 1))
    g = m.parameter("g", bounds=(0, 1), by=z)
    m.support(y == pb.where(d, y1, y0), d == (u <= g))
    m.moment(pb.E(d - g, given=z) == 0, *(pb.E((u <= g.at(k)) - g.at(k)) == 0 for k in (0, 1)))
    m.moment(pb.mean_independent([y0, y1], of=z))
    m.objective(pb.where(u <= g.at(m.policy("z_star", values=[0, 1])), y1, y0))
    rows = [
        (z, d, y, 0.5 * (take if d else 1 - take) * ((0.5, 0.51)[d] if y else (0.5, 0.49)[d]))
        for (z, take), d, y in product(enumerate((0.3, 0.7)), (0, 1), (0, 1))
    ]
    return m, tabulated(rows, "zdy")


DESIGNS = {"instrument": (instrument, 100), "plans": (plans, 60), "threshold": (threshold, 20)}


def brackets(found, regret):
    frame, within = found.to_frame(), regret <= found.delta
    return bool((frame["inner"] <= within).all() and (within <= frame["outer"]).all())


def one_run(model, table, n, seed, truth, penalized):
    sample = table.assign(n=np.random.default_rng([n, seed]).multinomial(n, table["p"] / table["p"].sum()))
    problem, regret = pb.Problem(model, sample, counts="n"), truth.max() - truth
    try:
        region = problem.level_set(level=LEVEL, tolerance=2)
    except pb.ModelRejected:
        row = {"band": False, "region": False, "region set": False}
    else:
        frame = region.to_frame()
        shortfall = regret[frame["lower"].to_numpy().argmax()]
        row = {
            "band": bool(((frame["lower_min"] <= truth) & (truth <= frame["lower_max"])).all()),
            # The default δ is the region's regret bound.
            "region": shortfall <= region.delta,
            "region set": brackets(region, regret),
            "region c": region.delta,
            "regret": shortfall,
        }
    options = {"level": LEVEL, "method": "rademacher", "penalty": PENALTY, "seed": seed}
    bound, local, regret = problem.regret_bound(**options), problem.level_set(**options), penalized.max() - penalized
    row["5.1"] = regret[local.envelopes.lower.argmax()] <= bound.value
    return row | {"5.2": brackets(local, regret), "5.1 c": bound.value, "5.2 delta": local.delta}


def coverage(name, scale):
    design, runs = DESIGNS[name]
    (model, table), runs = design(), max(1, round(scale * runs))
    population = pb.Problem(model, table, weights="p")
    truth, penalized = population.envelopes().lower, population.envelopes(penalty=PENALTY).lower
    print(f"{name}: true regrets {np.sort(truth.max() - truth).round(4).tolist()}", flush=True)
    for n in SIZES:
        found = pd.DataFrame([one_run(model, table, n, seed, truth, penalized) for seed in range(runs)])
        held = ", ".join(f"{key} {found[key].mean():.3f}" for key in ("band", "region", "region set", "5.1", "5.2"))
        sizes = found[["region c", "5.1 c", "5.2 delta"]].median()
        print(
            f"  n = {n:,}, {runs} runs. Held (promised {LEVEL}): {held}\n"
            f"    wrong choice {(found['regret'] > 1e-9).mean():.2f}, largest regret {found['regret'].max():.4f}"
            + "; medians: "
            + ", ".join(f"{key} {value:.3f}" for key, value in sizes.items())
            + f"; region / 5.1 at most {(found['region c'] / found['5.1 c']).max():.3f}",
            flush=True,
        )
    pilot = table.assign(n=np.ceil(1000 * table["p"]))
    n, worst = pb.Problem(model, pilot, counts="n").sample_size(0.1, LEVEL, PENALTY).n, 0.0
    for seed in range(runs // 4):
        sample = table.assign(n=np.random.default_rng([n, seed]).multinomial(n, table["p"] / table["p"].sum()))
        chosen = pb.Problem(model, sample, counts="n").envelopes(penalty=PENALTY).lower.argmax()
        worst = max(worst, penalized.max() - penalized[chosen])
    print(f"  sample size for regret 0.1: {n:,}; largest regret in {runs // 4} runs {worst:.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of runs")
    parser.add_argument("parts", nargs="*", default=list(DESIGNS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        coverage(part, arguments.scale)
