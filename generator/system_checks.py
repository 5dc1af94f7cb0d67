"""Hold what the package says about a random system against states that are computed separately."""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

import policybounds as pb
from generator.checks import kind_of
from generator.systems import System, as_table, bounds_at, declared, drawn_system, likeliest_at, population

# Seconds. A search that is stopped must still give valid bounds.
TIME_LIMIT = 0.5
TOLERANCE = 1e-5
# A state that the package reached may miss a share by this much. Each such miss can move an end by up to NEAR.
MISS, NEAR = 3e-7, 2e-3
CRITICAL = 3.8414
# A walk over the plausible parameters takes this many steps.
STEPS = 25


@dataclass
class SystemReport:
    seed: int
    features: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    traceback: str | None = None


def check_system(seed: int, time_limit: float = TIME_LIMIT) -> SystemReport:
    random = np.random.default_rng(seed)
    system = drawn_system(random)
    report = SystemReport(seed, {system.kind, f"{system.marginal} law", f"objective: {system.objective}"})
    shares = population(system, random)
    sizes = random.choice([30, 300, 3000]) * random.integers(1, 4, len(shares))
    counts = np.array([random.multinomial(size, own / own.sum()) for size, own in zip(sizes, shares, strict=True)])
    try:
        report.faults += _of_population(system, shares * sizes[:, None], time_limit, report.features)
        report.faults += _of_sample(system, counts, time_limit, random, report.features)
    except Exception as error:  # whatever the package raises is a finding, and must not end a long run
        report.traceback = traceback.format_exc()
        report.faults.append(kind_of(error))
    return report


def _of_population(system: System, masses: np.ndarray, time_limit: float, features: set[str]) -> Iterator[str]:
    problem = pb.Problem(declared(system), as_table(system, masses / masses.sum()), weights="n")
    fit = problem.fit()
    bounds = problem.bounds({"shift": system.shift}, time_limit=time_limit)
    table = problem.identified_set(time_limit=time_limit).to_frame()
    features.add(f"population: {bounds.status}")
    if fit.relaxation:
        yield "a true population is relaxed"
    reached = [state for state in bounds.states if state is not None]
    for name, theta in [("the true θ", system.theta), *(("a θ that was reached", state.theta) for state in reached)]:
        if (ends := bounds_at(system, theta, masses, miss=MISS * (name != "the true θ") + 1e-12)) is None:
            yield f"{name} does not fit"
            continue
        slack = TOLERANCE if name == "the true θ" else NEAR
        if not (bounds.lower - slack <= ends[0] and ends[1] <= bounds.upper + slack):
            yield f"the objective at {name} is outside the bounds"
        if not all(table.lower[key] - slack <= value <= table.upper[key] + slack for key, value in theta.items()):
            yield f"{name} is outside the identified set"
    for state in reached:
        ends = bounds_at(system, state.theta, masses, miss=MISS)
        if ends is not None and not ends[0] - TOLERANCE <= state.value <= ends[1] + TOLERANCE:
            yield "an attained end is not attained at its θ"


def _of_sample(
    system: System, counts: np.ndarray, time_limit: float, random: np.random.Generator, features: set[str]
) -> Iterator[str]:
    problem = pb.Problem(declared(system), as_table(system, counts), counts="n")
    fit, options = problem.fit(), {"tolerance": 1, "time_limit": time_limit}
    interval = problem.confidence_interval({"shift": system.shift}, **options)
    limits = problem.confidence_set(**options).to_frame()
    nearest = problem.identified_set(**options).to_frame()
    features.add(f"sample: {'misfits' if fit.relaxation else 'fits'}")
    if not all(
        nearest.lower[key] - TOLERANCE <= value <= nearest.upper[key] + TOLERANCE for key, value in fit.theta.items()
    ):
        yield "the fitted θ is outside the identified set"
    # The reference converges slowly where a mass tends to zero.
    if all(likeliest_at(system, fit.theta, counts, steps=steps)[0] > fit.deviance + 0.05 for steps in (3000, 30_000)):
        yield "the deviance is not that of the fitted θ"
    names, theta, size = list(fit.theta), np.array(list(fit.theta.values())), 3 / np.sqrt(counts.sum())
    lower, upper = np.array([system.ranges[name] for name in names]).T
    for step in range(STEPS):
        tried = np.clip(theta + size * random.standard_normal(len(theta)), lower, upper)
        own = system.theta if step == 0 else dict(zip(names, tried.tolist(), strict=True))
        if system.kind == "ordered" and own["a"] > own["c"]:
            continue
        deviance, means = likeliest_at(system, own, counts)
        if deviance < fit.deviance - 0.01:
            yield "another θ is likelier than the fitted one"
        if deviance > fit.deviance + CRITICAL:
            size *= 0.85
            continue
        theta, size = np.array([own[name] for name in names]), 1.5 * size
        if not all(
            limits.lower[key] - TOLERANCE <= value <= limits.upper[key] + TOLERANCE for key, value in own.items()
        ):
            yield "a plausible θ is outside the confidence set"
        if means[0] < interval.lower - TOLERANCE or means[1] > interval.upper + TOLERANCE:
            yield "the objective at a plausible θ is outside the interval"
