"""What one call knows about plain means under one policy: the sample's proven bounds, or confidence limits."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from math import inf
from typing import Self

import numpy as np

from policybounds.bounds.options import Options
from policybounds.compiler.compiler import Compiler
from policybounds.inference.asymptotic.limits import Objective, Promise, limits, out_of_time
from policybounds.inference.asymptotic.study import Study
from policybounds.language.expressions import conjuncts
from policybounds.language.moments import Term
from policybounds.objectives.effective_size import effective_size
from policybounds.objectives.means import Least, Means, Signed
from policybounds.runtime import Runtime

# A search over Θ takes all the time that it is given, so one threshold of many gets this share of what is left.
_SHARE_OF_A_TRIAL = 1 / 6


class Evidence:
    """The sample's bounds.

    Attributes
    ----------
    found : every minimum so far, by what was asked.
    remarks : what the result should say beyond their notes.
    """

    def __init__(self, means: Means, policy: np.ndarray, options: Options) -> None:
        self.means, self.policy, self.options = means, policy, options
        self.found: dict[tuple[tuple[int, bytes], ...], Least] = {}
        self.remarks: dict[str, None] = {}

    @property
    def compiler(self) -> Compiler:
        return self.means.engine.compiler

    @property
    def runtime(self) -> Runtime:
        return self.options.runtime

    @property
    def of_sample(self) -> Evidence:
        return self

    @property
    def is_binned(self) -> bool:
        return any(least.is_binned for least in self.found.values())

    def within(self, runtime: Runtime) -> Self:
        """With another deadline. What either finds, both know."""
        shorter = copy(self)
        shorter.options = replace(self.options, runtime=runtime)
        return shorter

    def for_a_sign(self) -> Evidence:
        """The evidence on which a denominator's sign is decided."""
        return self

    def unseen_share(self, event: Sequence[Term]) -> float:
        """How much of the population, or of an event, may lie beyond all the rows of the sample."""
        return 0.0

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def least(self, summed: Sequence[Signed], is_one_of_many: bool = False) -> Least:
        key = tuple((signed.sign, self.means.query(signed, self.policy).key) for signed in summed)
        if key not in self.found:
            self.found[key] = self.means.least(summed, self.policy, self._options_for(is_one_of_many))
        return self.found[key]

    def _options_for(self, is_one_of_many: bool) -> Options:
        if is_one_of_many and may_branch(self.compiler):
            return replace(self.options, runtime=self.runtime.share(_SHARE_OF_A_TRIAL))
        return self.options


class Limits(Evidence):
    """Lower confidence limits, each too high with probability `tail`. Several means share it, by Bonferroni's rule.

    Parameters
    ----------
    sign_tail : the same for a denominator's sign, which may be mistaken in either direction.
    """

    def __init__(self, sample: Evidence, study: Study, tail: float, sign_tail: float) -> None:
        super().__init__(sample.means, sample.policy, sample.options)
        self._sample, self._study, self._tail, self._sign_tail = sample, study, tail, sign_tail
        self.remarks = sample.remarks
        self._limits: dict[tuple[int, bytes, float], float] = {}

    @property
    def of_sample(self) -> Evidence:
        return self._sample.within(self.runtime)

    def for_a_sign(self) -> Evidence:
        stricter = copy(self)
        stricter._tail = self._sign_tail
        return stricter

    def unseen_share(self, event: Sequence[Term]) -> float:
        """Beyond its last row a sample shows no noise, so this is the exact binomial limit for a count of zero."""
        features = self._study.compiler.features
        inside = features.observations > 0
        for condition in (part for term in event for part in conjuncts(term.integrand) if part.is_data):
            inside = inside & features.truth(condition)
        size, share = effective_size(self._study.compiler, inside), float(np.average(inside, weights=features.masses))
        for term in event if size > 0 else ():
            size *= min(self.of_sample.least([Signed(1, term)], is_one_of_many=True).bound / share, 1.0)
        return float(1 - self._tail ** (1 / size)) if size > 0 else 1.0

    def least(self, summed: Sequence[Signed], is_one_of_many: bool = False) -> Least:
        if len(summed) > 1:
            self.remark("Conservative: means on different events get a limit each, and share the chance of a miss.")
        options = self._options_for(is_one_of_many)
        bound = 0.0
        for done, signed in enumerate(summed):
            key = signed.sign, self.means.query(signed, self.policy).key, self._tail / len(summed)
            if key not in self._limits:
                runtime = options.runtime.share(1 / (len(summed) - done))
                self._limits[key] = self._limit(signed, self._tail / len(summed), runtime)
            bound += self._limits[key]
        return self.of_sample.least(summed[:1])._replace(bound=bound, value=inf, is_sharp=False)

    def _limit(self, signed: Signed, tail: float, runtime: Runtime) -> float:
        estimate = self._sample.within(runtime.share(1 / 2)).least([signed])
        side = 0 if signed.sign > 0 else 1
        bounds = np.array([-inf, inf])
        bounds[side] = signed.sign * estimate.bound
        policy = self.means.query(signed, self.policy).policy[0]
        objective = Objective(policy, slot=None, bounds=bounds, fits=estimate.relaxation == 0, term=signed.term)
        limit, notes = -inf, (out_of_time(),)
        with runtime.stoppable():
            drawn = limits(self._study, [objective], Promise(alpha=tail, sides=(side,)), runtime)
            widest = inf
            if estimate.has_missed_moments and not drawn.are_held_out:
                # As in `Request.widened`.
                options = replace(self.options, equal_misses=True, runtime=runtime)
                widest = self.means.least([signed], self.policy, options).bound
            limit, notes = min(signed.sign * float(drawn.ends[0, side]), widest), drawn.notes  # type: ignore[assignment]
        self.remarks.update(dict.fromkeys(notes))
        return limit


def may_branch(compiler: Compiler) -> bool:
    """Whether a minimum may be a search over Θ, and not one LP."""
    return bool(compiler.compared or compiler.first_plan.boxed)
