"""What a search over Θ needs to know about one program: a confidence limit, or a p-value. Both are minimised."""

from __future__ import annotations

from dataclasses import replace
from math import inf, log
from typing import Protocol

import numpy as np

from policybounds.inference.asymptotic.certificates import DualCertificates
from policybounds.inference.asymptotic.setting import Setting
from policybounds.inference.asymptotic.targets import Target
from policybounds.inference.held_out.evidence import HeldOut
from policybounds.inference.noise.tails import normal_critical, normal_tail
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.minimiser import Minimiser

# Newton's method takes three or four. Stopping sooner only widens a limit.
_RATIO_STEPS = 14
# It aims this share of a standard error inside the limit, so as to land where that is proven.
_AIM = 0.02
# Halving does not try to resolve a ratio on an event that is rarer than this.
_RARE_EVENT = 0.005


class Verdict(Protocol):
    """A strict verdict errs with a probability that vanishes as n grows, and may rest on a ray."""

    @property
    def tolerance(self) -> float:
        """A difference that is not worth more halving."""

    @property
    def failed(self) -> float:
        """The share of first-stage replicates that failed."""

    @property
    def floor(self) -> float:
        """What holds without any work."""

    def rough(self, strict: bool) -> float:
        """What `proven` would give if no certificates were tied. It only guides the search."""

    def proven(self, strict: bool, resample: bool) -> float:
        """Without resampling, Scheffé's bound is used."""


Evidence = DualCertificates | HeldOut


def evidence_of(minimiser: Minimiser, target: Target, setting: Setting) -> Evidence:
    program = minimiser.program
    explains_all = (np.diff(program.columns.starts) > 0)[program.cells.is_seen].all()
    folds = setting.folds(minimiser) if explains_all else None
    return DualCertificates(minimiser, target, setting) if folds is None else HeldOut(folds, target)


def strictness(setting: Setting) -> float:
    """How many times rarer a strict verdict's errors are."""
    return 10 * log(max(setting.sampling.size, 3))


class Limit:
    """A lower confidence limit that is too high with probability `tail`."""

    def __init__(self, minimiser: Minimiser, target: Target, setting: Setting, tail: float) -> None:
        self.evidence = evidence_of(minimiser, target, setting)
        self._minimiser, self._setting, self._tails = minimiser, setting, (tail, tail / strictness(setting))

    @property
    def tolerance(self) -> float:
        return self.evidence.error / 2

    @property
    def failed(self) -> float:
        return self.evidence.failed

    @property
    def floor(self) -> float:
        return self.evidence.floor

    def rough(self, strict: bool) -> float:
        return max(self.evidence.floor, self.evidence.rough(normal_critical(self._tails[strict]), strict))

    def proven(self, strict: bool, resample: bool) -> float:
        return max(self.evidence.floor, self.evidence.lower(self._critical(strict, resample), strict))

    def _critical(self, strict: bool, resample: bool) -> float:
        tail = self._tails[strict] - self.failed
        return (self.evidence.law(strict) if resample and tail > 0 else self.evidence.scheffe).critical(tail)


class RatioLimit(Limit):
    """For a mean on a latent event A, by Fieller's method: t is a limit if E[(φ - t)·1{A}] > 0 is proven.

    That stays valid when P(A) is near zero, where nothing is proven and the limit is φ's own. Newton's steps in t start
    from `start`, and end at a t that is proven.
    """

    def __init__(self, minimiser: Minimiser, target: Target, setting: Setting, tail: float, start: float) -> None:
        super().__init__(minimiser, replace(target, ratio=start), setting, tail)
        self._start = self.evidence

    @property
    def tolerance(self) -> float:
        return self.evidence.error / (2 * max(self.evidence.chance, _RARE_EVENT))

    def rough(self, strict: bool) -> float:
        excess = self._start.rough(normal_critical(self._tails[strict]), strict)
        return max(self._start.floor, self._start.target.ratio + excess / max(self._start.chance, NEGLIGIBLE))

    def proven(self, strict: bool, resample: bool) -> float:
        if self._start.floor == inf or not self._start.has_optimum:
            return self._start.floor
        if strict and self._start.lower(self._critical(True, resample), True) > 0:
            return max(self._start.floor, self._start.target.ratio)  # no limit above the start is of any use
        if resample:
            # Ties are judged near the limit, since they differ with t.
            self.evidence = self._root(self.evidence, normal_critical(self._tails[strict]), strict)[1]
        return self._root(self.evidence, self._critical(strict, resample), strict)[0]

    def _root(self, evidence: Evidence, critical: float, rays: bool) -> tuple[float, Evidence]:
        """The highest t found to be proven, and its evidence."""
        best = evidence.floor, evidence
        for _ in range(_RATIO_STEPS):
            ratio, excess, chance = evidence.target.ratio, evidence.lower(critical, rays), evidence.chance
            if excess == -inf or evidence.failed > self.failed:
                break
            aim = _AIM * evidence.error + NEGLIGIBLE * evidence.scale
            if excess > 0 and ratio > best[0]:
                best = ratio, evidence
            if chance <= NEGLIGIBLE or 0 < excess <= 3 * aim:
                break
            if (ratio := min(ratio + (excess - aim) / chance, self._start.target.ratio)) <= best[0]:
                break
            evidence = evidence_of(self._minimiser, replace(evidence.target, ratio=ratio), self._setting)
        return best


def limit(target: Target, setting: Setting, tail: float, minimiser: Minimiser, ceiling: float) -> Limit:
    """`ceiling` is a finite value above which no limit is of interest."""
    if target.is_ratio(minimiser.program):
        return RatioLimit(minimiser, target, setting, tail, ceiling)
    return Limit(minimiser, target, setting, tail)


class Plausibility:
    """Minus the p-value of the hypothesis that the program has a state in the population."""

    def __init__(self, setting: Setting, minimiser: Minimiser, ceiling: float) -> None:
        self._setting, self._evidence = setting, evidence_of(minimiser, Target(), setting)
        # Fixed before any resample adds certificates, so that `rough` bounds the p-value from below.
        self._score = self._evidence.score

    @property
    def tolerance(self) -> float:
        return -self.rough(True) / 2

    @property
    def failed(self) -> float:
        return self._evidence.failed

    @property
    def floor(self) -> float:
        return -1.0

    def rough(self, strict: bool) -> float:
        return self._value(normal_tail(self._score) if self._score else 1.0, strict)

    def proven(self, strict: bool, resample: bool) -> float:
        if self._score in (0, inf):
            return self.rough(strict)
        return self._value(
            (self._evidence.law(strict) if resample else self._evidence.scheffe).tail(self._score), strict
        )

    def _value(self, tail: float, strict: bool) -> float:
        return -min(1.0, (tail + self.failed) * (strictness(self._setting) if strict else 1))
