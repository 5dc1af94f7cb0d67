"""How far each call overruns a time limit, or Ctrl-C, on jobs that would take much longer.

    python -m benchmarks.time_limits [--seconds 1] [--interrupt] [WORD ...]

The target is a second, or a tenth of the limit.
"""

import argparse
import signal
import threading
import time

import numpy as np
import pandas as pd

import policybounds as pb
from designs import declarations, large, tables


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
    "to_pyomo": lambda problem, policy, name, **limit: problem.to_pyomo(policy, **limit),
}


def overrun(call, job, seconds, interrupts):
    """The seconds past the limit, and what came back."""
    arguments = job()
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    if interrupts:
        timer.start()
    start = time.perf_counter()
    try:
        outcome = type(call(*arguments, time_limit=None if interrupts else seconds)).__name__
    except (pb.PolicyBoundsError, KeyboardInterrupt) as error:
        outcome = type(error).__name__
    timer.cancel()
    return time.perf_counter() - start - seconds, outcome


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the jobs and calls that have these names")
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--interrupt", action="store_true", help="send Ctrl-C instead (not on Windows)")
    given = parser.parse_args()
    for job in (demand, three_firms, responses, airline, strata, budgeted, linked, many_doses):
        for name, call in CALLS.items():
            if not given.words or {job.__name__, name} & set(given.words):
                late, outcome = overrun(call, job, given.seconds, given.interrupt)
                verdict = "met" if late <= max(1, given.seconds / 10) else "MISSED"
                print(f"{job.__name__:<12}{name:<20}{late:+6.2f} s  {outcome:<20}{verdict}", flush=True)
