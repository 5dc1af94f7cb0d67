"""The PAMPAC sample size ζ(c, κ) of Definition 2.4, for the eME rule at a fixed penalty.

With K cells, the sample's shares are within r = √(2(K ln 2 + ln(1/(1-κ)))/n) of the population's in L1, with
probability κ (Bretagnolle, Huber and Carol). No envelope is then off by more than H̄·r, and the regret is at most twice
that, plus ε. Here H̄ bounds the centred functions for every value of the probabilities t, and includes what the error in
t can add. With a continuous feature, Koksma's inequality and the DKW bound take the place of the L1 distance.
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil, inf, isfinite, log
from numbers import Real

import numpy as np

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.decisions.choice.rules import Policies, checked_epsilon, choose_among
from policybounds.decisions.guarantees.candidates import Candidates
from policybounds.decisions.guarantees.function_class import Family, families
from policybounds.decisions.guarantees.regret import finite_range, fixed_penalty
from policybounds.decisions.guarantees.results import SampleSize
from policybounds.errors import ModelError
from policybounds.inference.finite.support import checked_level
from policybounds.results.bounds import Bounds, Context

_FEW_POLICIES = 32


def sample_size(
    engine: Engine, regret: float, level: float, epsilon: float, policies: Policies, options: Options
) -> SampleSize:
    level, epsilon = checked_level(level), checked_epsilon(epsilon)
    if not isinstance(regret, Real) or not epsilon < regret < inf:
        raise ModelError(f"regret= must be a finite number above epsilon = {epsilon:g}, but is {regret!r}.")
    candidates = Candidates.of(engine, policies)
    low, high = finite_range(candidates)
    penalty, is_estimate = options.penalty, options.penalty is None
    if penalty is None:
        penalty = _sample_penalty(candidates, options)
        penalty = penalty if isfinite(penalty) else fixed_penalty(low, high)
    found = [family for query in candidates.queries() for family in families(candidates.support, query, penalty, None)]
    cells, centre, error = max(len(family.program.cells) for family in found), (low + high) / 2, 1 - level
    if found[0].program.cells.continuous:
        bound = max(_variation(family, centre) for family in found)
        needed = 2 * bound**2 * log(2 / error)
    else:
        # `drift` is for an error of 1/2 in each t, and that error is at most r/2.
        bound = max(np.abs(np.array(f.ranges) - centre).max() + f.drift.max() for f in found)
        needed = 8 * bound**2 * (cells * log(2) + log(1 / error))
    if not isfinite(needed):
        raise ModelError(
            "No sample size is known for this model: with continuous data it needs one continuous column, listed "
            "policies, and few orders of the thresholds. Round the data to a few values."
        )
    source = (
        "That penalty was taken from this sample, so n is an estimate. Pass penalty= for a guarantee."
        if is_estimate
        else "The guarantee holds if that penalty was fixed in advance."
    )
    notes = f"About the lower envelope at penalty {penalty:.4g}. {source}", *candidates.notes
    n = max(1, ceil(needed / (regret - epsilon) ** 2))
    return SampleSize(
        n, float(regret), level, epsilon, penalty, float(bound), cells, is_estimate, Context.of(engine, notes)
    )


def _variation(family: Family, centre: float) -> float:
    """A bound on each function's total variation along the cells, and along the feature within each."""
    cells = family.program.cells
    if len(cells.continuous) > 1:
        return inf
    span = cells.extent[1].max() - cells.extent[0].min()
    jumps = 2 * np.abs(np.array(family.ranges) - centre).max(axis=0).sum()
    # Each t is off by at most K times the distance between the distribution functions.
    return float(jumps + span * family.slopes.sum() + 2 * len(cells) * family.drift.max())


def _sample_penalty(candidates: Candidates, options: Options) -> float:
    """One at which the penalized bounds are the sharp ones in this sample; NaN if there is none."""
    engine, listed, options = candidates.engine, candidates.listed, replace(options, penalty=None)
    if listed is None or len(listed) > _FEW_POLICIES:
        return choose_among(engine, "maximin", 0.0, listed, options).bounds.penalty
    return float(np.max([Bounds.of(engine, policy, options).penalty for policy in listed]))
