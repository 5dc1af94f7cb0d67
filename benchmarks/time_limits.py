"""How far each call overruns a time limit, or Ctrl-C, on jobs that would take much longer.

    python -m benchmarks.time_limits [--seconds 1] [--interrupt] [--jobs N] [WORD ...]

The target is a second, or a tenth of the limit. One limit falls in one phase of a call, so each line also gives the
longest stretch in which the call never read its clock. A limit that fell there would be overrun by that much more.
While a learner fits, another thread reads it.
"""

import argparse
import signal
import threading
import time
from unittest.mock import patch

import numpy as np
import pandas as pd

import policybounds as pb
from designs import covariates, declarations, large, laws, tables
from policybounds import breaking
from policybounds.runtime import Runtime


def demand():
    model, table, policy, _truth = large.demand(goods=6, vectors=30)
    return pb.Problem(model, table, counts="n"), policy, "exogenous instruments"


def three_firms():
    model, table, _truth = large.entry_game()
    return pb.Problem(model, table, counts="n"), {"subsidy": 1}, "exogenous markets"


def responses():
    model, table, _truth = large.responses(groups=200)
    return pb.Problem(model, table, weights="share"), None, model.assumptions[-1]


def airline():
    problem = pb.Problem(declarations.airline_entry(), tables.AIRLINES, counts="n")
    return problem, {"action": "nothing"}, "exogenous markets"


def _weak_strata():
    """A weak instrument in 2,000 strata, many of which misfit."""
    counts = np.random.default_rng(0).multinomial(100, [0.3, 0.3, 0.2, 0.2], size=4000).reshape(2000, 2, 2, 2)
    return pd.DataFrame([(*cell, count) for cell, count in np.ndenumerate(counts)], columns=[*"xzdy", "n"])


def strata():
    options = {"instrument": "z", "instrument_levels": [0, 1], "no_defiers": True, "covariates": "x"}
    model = pb.models.treatment_effects("y", "d", values=[0, 1], **options)
    return pb.Problem(model, _weak_strata(), counts="n"), None, model.assumptions[-1]


def _assignment(doses):
    m = pb.Model()
    x, z, d, y = m.observed("x", "z", "d", "y")
    y0, y1, d0, d1 = m.latent("y0", "y1", "d0", "d1", values=[0, 1])
    treat = m.policy("treat", values=doses, by=x)
    m.support(y == pb.where(d, y1, y0), d == pb.where(z, d1, d0), d1 >= d0)
    m.moment(pb.independent([y0, y1, d0, d1], of=z, given=x), name="instrument")
    m.objective(treat * y1 + (1 - treat) * y0)
    return m


def _on_weak_strata(model):
    return pb.Problem(model, _weak_strata(), counts="n"), {"treat": 0}, "instrument"


def budgeted():
    """The same strata, with a budget whose cost is only bounded."""
    m = _assignment(doses=[0, 1])
    m.policy_constraint(pb.E(m["treat"] * m["y1"]) <= 0.2)
    return _on_weak_strata(m)


def linked():
    """A statement across the strata makes the choice one large integer program."""
    m = _assignment(doses=[0, 1])
    m.moment(pb.E(m["y1"] < m["y0"]) <= 0.3)
    m.policy_constraint(pb.E(m["treat"] * m["y1"]) <= 0.2)
    return _on_weak_strata(m)


def many_doses():
    """Regret compares every pair of doses, and each stratum has a budget of its own."""
    m = _assignment(doses=np.linspace(0, 1, 41))
    m.policy_constraint(pb.E(m["treat"] * m["y1"], given=m["x"]) <= 0.2)
    return _on_weak_strata(m)


def known_law():
    design = laws.game("ab", laws.normal_columns, selection="random")
    data = design.model.simulate(design.theta, design.covariates(np.random.default_rng(0), 20_000))
    return pb.Problem(design.model, data), design.policy, None


def _continuous_trial(objective):
    """A million rows of a continuous outcome, with independence on bins."""
    random = np.random.default_rng(0)
    z, u = random.integers(3, size=10**6), random.random(10**6)
    d = 1 * (u < 0.2 + 0.3 * z)
    m = pb.Model()
    y, took, offer = m.observed("y", "d", "z")
    y0, y1 = m.latent("y0", "y1", bounds=(0, 3))
    m.support(y == pb.where(took, y1, y0))
    m.moment(pb.independent([y0, y1], of=offer), name="instrument")
    m.objective(objective(y0, y1))
    return pb.Problem(m, pd.DataFrame({"z": z, "d": d, "y": u + d * random.random(len(u))})), None, "instrument"


def many_rows():
    return _continuous_trial(lambda y0, y1: y1 - y0)


def medians():
    return _continuous_trial(lambda y0, y1: pb.quantile(y1, 0.5) - pb.quantile(y0, 0.5))


def learned():
    return pb.Problem(covariates.instrument_model(), covariates.offered(np.random.default_rng(0), 200_000)), None, None


def tree():
    return pb.Problem(covariates.tree_model(depth=3), covariates.offered(np.random.default_rng(0), 50_000)), None, None


JOBS = (
    *(demand, three_firms, responses, airline, strata, budgeted, linked, many_doses),
    *(known_law, many_rows, medians, learned, tree),
)
CALLS = {
    "bounds": lambda problem, policy, name, **limit: problem.bounds(policy, **limit),
    "envelopes": lambda problem, policy, name, **limit: problem.envelopes(**limit),
    "identified_set": lambda problem, policy, name, **limit: problem.identified_set(**limit),
    "fit": lambda problem, policy, name, **limit: problem.fit(**limit),
    "choose": lambda problem, policy, name, **limit: problem.choose(**limit),
    "minimax_regret": lambda problem, policy, name, **limit: problem.choose("minimax_regret", **limit),
    "regret_bound": lambda problem, policy, name, **limit: problem.regret_bound(**limit),
    "confidence_interval": lambda problem, policy, name, **limit: problem.confidence_interval(policy, **limit),
    "finite": lambda problem, policy, name, **limit: problem.confidence_interval(policy, method="finite", **limit),
    "test": lambda problem, policy, name, **limit: problem.test(**limit),
    "sensitivity": lambda problem, policy, name, **limit: problem.sensitivity(name, policy=policy, **limit),
    "kl": lambda problem, policy, name, **limit: problem.sensitivity(name, 0.01, policy, divergence="kl", **limit),
    "level_set": lambda problem, policy, name, **limit: problem.level_set(**limit),
    "sample_size": lambda problem, policy, name, **limit: problem.sample_size(0.1, **limit),
    "confidence_bands": lambda problem, policy, name, **limit: problem.confidence_bands(**limit),
    "confidence_set": lambda problem, policy, name, **limit: problem.confidence_set(**limit),
    "to_cvxpy": lambda problem, policy, name, **limit: problem.to_cvxpy(policy, **limit),
    "to_pyomo": lambda problem, policy, name, **limit: problem.to_pyomo(policy, **limit),
}


class Stretches:
    """Keeps the longest time between two readings of a clock."""

    def __init__(self):
        self.latest, self.longest = time.perf_counter(), 0.0

    def note(self):
        now = time.perf_counter()
        self.latest, self.longest = now, max(self.longest, now - self.latest)

    def noting(self, read):
        def noted(*arguments):
            self.note()
            return read(*arguments)

        return noted


def overrun(call, job, seconds, interrupts, n_jobs):
    """The seconds past the limit, the longest stretch between readings of the clock, and what came back."""
    arguments = job()
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    if interrupts:
        timer.start()
    start, stretches = time.perf_counter(), Stretches()
    options = {"time_limit": None if interrupts else seconds} | ({"n_jobs": n_jobs} if n_jobs else {})
    try:
        with (
            patch.object(Runtime, "seconds_to_cutoff", property(stretches.noting(Runtime.seconds_to_cutoff.fget))),
            patch.object(breaking, "time", stretches.noting(time.time)),
        ):
            outcome = type(call(*arguments, **options)).__name__
    except (pb.PolicyBoundsError, KeyboardInterrupt) as error:
        outcome = type(error).__name__
    timer.cancel()
    stretches.note()
    return time.perf_counter() - start - seconds, stretches.longest, outcome


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the jobs and calls that have these names")
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--interrupt", action="store_true", help="send Ctrl-C instead (not on Windows)")
    parser.add_argument("--jobs", type=int, help="n_jobs=, under which the stretches mean nothing")
    given = parser.parse_args()
    for job in JOBS:
        for name, call in CALLS.items():
            if not given.words or {job.__name__, name} & set(given.words):
                late, stretch, outcome = overrun(call, job, given.seconds, given.interrupt, given.jobs)
                verdict = "met" if late <= max(1, given.seconds / 10) else "MISSED"
                times = f"{late:+6.2f} s, stretch {stretch:.2f} s"
                print(f"{job.__name__:<12}{name:<20}{times}  {outcome:<20}{verdict}", flush=True)
