"""What the sample proves about one program's minimum in the population.

The lower confidence limit is the largest of value(y) - c·se(y) over certificates y, where c is a quantile of the
largest studentised error among those that may be optimal in the population: the intersection bounds of Chernozhukov,
Lee and Rosen (2013), with an LP in place of a list of bounds.

Certificates come from the LP itself. Loosening its moments gives ones with less noise. Solving it at κ times a
resample's shift gives those that noise may have kept from being optimal. A draw's maximum runs over the certificates
within κ standard errors of the optimum, and over those that beat the optimum at κ times that draw. The second kind
matters where ties are many: with twenty tied strata there are a million vertices, and each draw finds its own.

Rays can reject a part of Θ, but never give a useful limit, so they enter the maximum only where they are used.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import NamedTuple

import numpy as np

from policybounds.inference.asymptotic.coefficients import RandomCoefficients
from policybounds.inference.asymptotic.elastic import PRICE, TIE_BREAK, Elastic, Solved
from policybounds.inference.asymptotic.loadings import Noise, Statistics
from policybounds.inference.asymptotic.setting import Setting
from policybounds.inference.asymptotic.targets import Target
from policybounds.inference.noise.tails import OneNormal, Spread, Supremum
from policybounds.numerics import NEGLIGIBLE
from policybounds.programs.grouping.strata import Strata
from policybounds.programs.minimiser import Minimiser
from policybounds.runtime import Meter, mapped

# In standard errors: from what barely moves a solution, to what no moment can bind at.
_LOOSENINGS = 2.0 ** np.array([-5, -3, *range(-2, 20)])
# A tied certificate adds this multiple of its log excess noise to the critical value, up to a limit. Any such sharing
# of α is valid. This one moves the lipid trial's lower limit in by a tenth of its margin.
_HANDICAP, _MOST_HANDICAP = 2.0, 0.4
# With a smaller handicap, the optimal certificate's own error is the maximum often enough to show the draws' error.
_SLIGHT_HANDICAP = 0.1
# Draws for one task of a worker; certificates that are priced row by row; and those that are compared at a time.
_BATCH, _CHECKED, _CHUNK = 32, 12, 256
# The search for certificates ends when a round raises its own draws' maxima by this little, on average; after some
# draws, by the second amount. The other draws' maxima are then raised by as much, so these trade only length for time.
_SETTLED, _NEARLY_SETTLED, _PATIENCE = 0.02, 0.15, 64
# There may be hundreds of orders, so each solves this many draws at most, for a limit and for a test. Its law then
# rests on those alone.
_MOST_FOR_AN_ORDER = 64, 256
# Below these shares of a standard error, a misfit is the solver's tolerance, and a difference in value is a tie.
_NO_MISFIT, _NO_GAP = 1e-6, 1e-3
# Beside multipliers at the price of failing, the solver meets the others' conditions only this nearly.
_ACCURACY = 1e-7
# A moment that shows no noise is still loosened by this share of what its size suggests.
_LEAST_UNIT = 1e-2


class DrawnErrors(NamedTuple):
    """By draw, the most and the least by which the sample's minimum exceeds the population's."""

    highest: np.ndarray
    lowest: np.ndarray
    inflation: float
    """What small counts and few clusters multiply a margin by."""


class DualCertificates:
    """
    Attributes
    ----------
    floor : a bound that needs no sampling theory; +inf if an observation has no atom.
    state : the sample's optimal state, or None if the LP has no optimum. `floor` is then all that is known.
    failed : the share of first-stage replicates that failed.
    """

    def __init__(self, minimiser: Minimiser, target: Target, setting: Setting) -> None:
        self._setting, self.target = setting, target
        program, sampling, stage = minimiser.program, setting.sampling, setting.first_stage
        self.state: Solved | None = None
        self.floor, self.failed = target.floor(program) if stage is None or not target.is_payoff else -inf, 0.0
        if (np.diff(program.columns.starts) == 0)[program.cells.is_seen].any():
            # Estimated columns may explain in the population what they do not in the sample.
            self.floor = inf if stage is None else self.floor
            return
        cost = target.cost(program, program.cells.shares)
        if (cost.lines[:, :, 0] == -inf).any():
            return
        if program.shapes:
            minimiser.minimise(cost)  # finds the points at which the shapes bind
        self.elastic = elastic = Elastic(Strata(program), minimiser.constraints, cost, sampling.size)
        self._proof, solver = replace(minimiser.proof, accuracy=_ACCURACY), elastic.solver()
        if (state := elastic.solve(solver)) is None:
            elastic.set_price(PRICE**2)  # it may be unbounded only because failing is too cheap
            if (state := elastic.solve(solver)) is None:
                return
        self.state = state
        self._statistics = Statistics(elastic.strata, sampling.loadings if stage is None else sampling.prior_loadings)
        self._noise = self._noise_at(state)
        self.failed = self._noise.failed
        self._measure_plain_moments()
        self._coefficients = RandomCoefficients(elastic, state, self._noise, self._noise_at)

        found = [elastic.solve(solver, state.failure, TIE_BREAK) or state, state]
        for loosening in _LOOSENINGS if elastic.is_noisy.any() else ():
            if setting.is_just_identified and not all(solved.is_ray for solved in found):
                break
            if (looser := elastic.solve(solver, loosening=loosening)) is None:
                break
            found.append(looser)
            if not looser.certificate[elastic.rows].any() or (loosening >= 2 and not looser.failure.any()):
                break
        if np.any(cost.parameters) and (unrestricted := elastic.solve(solver, loosening=_LOOSENINGS[-1])):
            found.append(unrestricted)  # Θ's own limits, for when the moments say too little
        self._certificates = np.zeros((0, elastic.width))
        self._values = self._errors = np.zeros(0)
        self._is_ray = np.zeros(0, dtype=bool)
        self._laws: dict[bool, Supremum] = {}
        self._least_error = inf
        self._known: set[bytes] = set()
        self._exact: dict[int, tuple[float, Spread]] = {}
        self._add(found)

    @property
    def has_optimum(self) -> bool:
        return self.state is not None

    @property
    def scale(self) -> float:
        """The size of the costs."""
        return self.elastic.scale

    @property
    def chance(self) -> float:
        """Of a latent conditioning event, in the sample's optimal state."""
        if self.state is None:
            return 0.0
        strata = self.elastic.strata
        counted = strata.program.payoffs[0].counted
        assert counted is not None
        return float(self.state.masses @ (counted[self.elastic.option, strata.column] & strata.is_point))

    @property
    def error(self) -> float:
        """The standard error of the sample's own bound."""
        return 0.0 if self.state is None else float(self._errors[0])

    def rough(self, critical: float, rays: bool) -> float:
        """About what `lower` gives. It proves nothing."""
        return -inf if self.state is None else float(self._rough(critical, rays).max())

    def lower(self, critical: float, rays: bool) -> float:
        """The lower confidence limit at a critical value of the matching law, before `floor`."""
        best = -inf
        if self.state is None or critical == inf:
            return best
        rough = self._rough(critical, rays)
        for index in [*np.argsort(-rough, kind="stable")[:_CHECKED], self._errors.argmin()]:
            if rough[index] > best:
                value, spread = self._checked(int(index))
                # Without draws, the critical value is Scheffé's, which allows for any selection.
                own = (
                    critical
                    if rays not in self._laws
                    else self._coefficients.raised(critical, spread, self._laws[rays])
                )
                best = max(best, value - spread.margin(own + self._handicaps(rays)[index]))
        return best

    @cached_property
    def score(self) -> float:
        """Where only the fit matters: the critical value at which the program is just not rejected."""
        if self.state is None:
            return inf if self.floor == inf else 0.0
        rounding = _NO_MISFIT * self._sizes(self._certificates)
        ratios = np.where(
            self._values > rounding, self._values / np.maximum(self._errors, np.finfo(float).tiny + rounding), 0
        )
        checked = ((k, *self._checked(int(k))) for k in np.argsort(-ratios, kind="stable")[:_CHECKED] if ratios[k] > 0)
        return max((spread.score(value) for k, value, spread in checked if value > rounding[k]), default=0.0)

    @property
    def scheffe(self) -> Supremum:
        return Supremum(1 if self.state is None else self._noise.dimension)

    def law(self, strict: bool) -> Supremum | OneNormal:
        """Of the largest studentised error. Finding it adds certificates.

        A strict law counts the rays, and is found roughly, from one batch of draws.
        """
        if self.state is None:
            return Supremum(1, np.zeros(self._setting.sampling.draws.count))
        if self._setting.is_just_identified and not strict:
            return OneNormal()
        if strict not in self._laws:
            self._laws[strict] = self.scheffe
            runtime = self._setting.runtime
            with runtime.stoppable(), Meter(runtime, "Resampling", unit="draws") as meter:
                self._laws[strict] = self._drawn(strict, meter) or self.scheffe
        return self._laws[strict]

    def drawn_errors(self, critical: float) -> DrawnErrors | None:
        """None if the sample misfits, or some draw or first stage failed."""
        if self.state is None or self.failed or self._is_ray[0]:
            return None
        maxima, sampling = self.law(strict=False).maxima, self._noise.sampling
        if maxima is None or len(maxima) < sampling.draws.count or not np.isfinite(maxima).all():
            return None
        normals = sampling.normals(self._noise.factors)
        highest, lowest = np.full(len(normals), -inf), np.full(len(normals), inf)
        vertices = np.flatnonzero(~self._is_ray)
        for part in np.array_split(vertices, 1 + len(vertices) // _CHUNK):
            slack, loadings, own, apart = self._compared(part)
            errors, is_tied = normals @ loadings, slack <= sampling.amplification * apart + TIE_BREAK * self.error
            may_win = is_tied | (slack <= sampling.amplification * (errors - normals @ own))
            highest = np.maximum(highest, np.where(may_win, errors, -inf).max(axis=1))
            lowest = np.minimum(lowest, np.where(is_tied, errors, inf).min(axis=1))
        unfound = self.error * np.maximum(maxima - self._maxima(normals, 0, rays=False), 0)
        inflation = self._checked(0)[1].margin(critical) / (critical * self.error) if self.error else 1.0
        return DrawnErrors(highest + unfound, lowest, max(inflation, 1.0)) if inflation < inf else None

    def _drawn(self, strict: bool, meter: Meter) -> Supremum | None:
        """None if time ran out."""
        assert self.state is not None
        elastic, noise, runtime = self.elastic, self._noise, self._setting.runtime
        normals, amplification = noise.sampling.normals(noise.factors), noise.sampling.amplification
        rays = strict or self.target.sign == 0
        maxima, done, draws = self._maxima(normals, 0, rays), 0, len(normals)
        failed, gain = np.zeros(draws, dtype=bool), 0.0
        while done < draws and (len(elastic.strata.program.moments) or len(elastic.cost.lines) > 1):
            stop = min(draws, done + max(_BATCH if strict else _BATCH // 2, done))
            parts = (normals[start : min(start + _BATCH, stop)] for start in range(done, stop, _BATCH))
            shifts = [noise.shifts(amplification * part) + self.state.failure for part in parts]
            found: list[list[Solved]] = []
            for batch in mapped(partial(_solve_all, elastic, not rays), shifts, runtime.n_jobs):
                meter.update(len(batch))
                if runtime.is_spent():
                    return None
                found += batch
            before = len(self._values)
            self._add([solved for each in found for solved in each])
            raised = np.maximum(maxima, self._maxima(normals, before, rays))
            failed[done:stop] = [not each for each in found]
            gain = float(np.mean((raised - maxima)[done:stop]))
            maxima, done = raised, stop
            if not failed.any() and gain <= (_SETTLED if done < _PATIENCE else _NEARLY_SETTLED):
                break
            if strict or (elastic.strata.program.domain.cuts and done >= _MOST_FOR_AN_ORDER[self.target.sign == 0]):
                return Supremum(noise.dimension, np.where(failed, inf, maxima)[:done])
        if not rays:
            self._least_error = self._least_tied_error()
            maxima = self._maxima(normals, 0, rays)
        maxima[done:] += gain
        if done == draws and gain > _NEARLY_SETTLED:
            # Among many ties, the sample's own noise steers each draw's certificate a little. The draw then has only
            # the share κ / √(1 + κ²) of the maximum's mean, and the rest is added back.
            maxima += (np.sqrt(1 + amplification**-2) - 1) * maxima.mean()
        is_plain = self._errors[0] > 0 and self._handicaps(rays)[0] < _SLIGHT_HANDICAP
        single = normals @ noise.loadings(self._certificates[:1])[:, 0] / self._errors[0] if is_plain else None
        return Supremum(noise.dimension, np.where(failed, inf, maxima), single)

    def _rough(self, critical: float, rays: bool) -> np.ndarray:
        margins = (critical + self._handicaps(rays)) * self._errors
        return np.where(self._is_ray & (not rays), -inf, self._values - margins)

    def _handicaps(self, rays: bool) -> np.ndarray:
        """What each certificate adds to the critical value.

        Of tied certificates the least noisy gives the best limit, so the others get less of the error probability.
        """
        if rays or self._least_error == inf:
            return np.zeros(len(self._errors))
        return np.minimum(_HANDICAP * np.log(np.maximum(self._errors / self._least_error, 1)), _MOST_HANDICAP)

    def _least_tied_error(self) -> float:
        part = np.flatnonzero((self._errors > 0) & ~self._is_ray)
        slack, _, _, apart = self._compared(part)
        return float(self._errors[part][slack <= self._noise.sampling.amplification * apart].min(initial=inf))

    def _compared(self, part: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """How far some certificates fall short of the optimal one; their loadings and its; and the gaps' errors."""
        assert self.state is not None
        best, certificates = self._certificates[:1], self._certificates[part]
        # Where the sample misfits, the nearest right-hand sides that fit stand for the population's.
        slack = self._values[0] - self._values[part] + np.minimum(0, (best - certificates) @ self.state.failure)
        loadings, own = self._noise.loadings(certificates), self._noise.loadings(best)
        return slack - _NO_GAP * self._errors[part], loadings, own, np.linalg.norm(loadings - own, axis=0)

    def _sizes(self, certificates: np.ndarray) -> np.ndarray:
        """The size of standard error against which each one's rounding is judged."""
        elastic = self.elastic
        return np.abs(certificates[:, elastic.rows]) @ elastic.units + elastic.scale / np.sqrt(elastic.size)

    def _add(self, found: list[Solved]) -> None:
        new = []
        for solved in found:
            if (key := solved.certificate.astype(np.float32).tobytes()) not in self._known:
                self._known.add(key)
                new.append(solved)
        if new:
            certificates = np.array([solved.certificate for solved in new])
            errors = np.linalg.norm(self._noise.loadings(certificates), axis=0)
            self._certificates = np.vstack([self._certificates, certificates])
            self._is_ray = np.append(self._is_ray, [solved.is_ray for solved in new])
            self._values = np.append(self._values, [solved.value for solved in new])
            self._errors = np.append(self._errors, np.where(errors > NEGLIGIBLE * self._sizes(certificates), errors, 0))

    def _maxima(self, normals: np.ndarray, first: int, rays: bool) -> np.ndarray:
        """Each draw's largest studentised error, among the certificates from `first` on that it admits."""
        maxima, handicaps = np.zeros(len(normals)), self._handicaps(rays)
        counted = first + np.flatnonzero(((self._errors > 0) & (rays | ~self._is_ray))[first:])
        for start in range(0, len(counted), _CHUNK):
            slack, loadings, own, apart = self._compared(part := counted[start : start + _CHUNK])
            errors = normals @ loadings
            admitted = slack <= self._noise.sampling.amplification * np.maximum(apart, errors - normals @ own)
            maxima = np.maximum(
                maxima, np.where(admitted, errors / self._errors[part] - handicaps[part], 0).max(axis=1)
            )
        return maxima

    def _checked(self, index: int) -> tuple[float, Spread]:
        """A certificate's value, with every row priced and nothing taken from the solver; and its noise."""
        if index not in self._exact:
            elastic, certificate = self.elastic, self._certificates[index]
            outside, lines = self._proof.priced(elastic.cost, certificate[elastic.rows])
            value = outside + elastic.strata.mean_of_cheapest(np.positive, lines)
            self._exact[index] = value, self._spread(index)
        return self._exact[index]

    def _noise_at(self, state: Solved) -> Noise:
        elastic, target, stage = self.elastic, self.target, self._setting.first_stage
        program = elastic.strata.program
        cost_slopes = target.share_slopes(program, state.auxiliary, elastic.total(state), program.cells.shares)
        slopes = elastic.slopes(state, cost_slopes)
        replicates = (
            None if stage is None else stage.replicates(elastic, state, target, self._statistics.of_rows, slopes)
        )
        return Noise(self._setting.sampling, self._statistics, slopes, replicates)

    def _spread(self, index: int) -> Spread:
        assert self.state is not None
        certificate = self._certificates[index]
        if not self._errors[index]:
            return self._noise.spread(certificate)
        if not self.target.sign or self._is_ray[index]:
            return self._coefficients.spread_of_misfit(certificate)
        return self._coefficients.spread_of_limit(certificate)

    def _measure_plain_moments(self) -> None:
        """A moment without latents has a standard error of its own, which is a better unit than its size."""
        elastic = self.elastic
        plain = np.flatnonzero(elastic.is_noisy & ~elastic.has_choice)
        for part in np.array_split(plain, 1 + len(plain) // _CHUNK) if len(plain) else ():
            single = np.zeros((len(part), elastic.width))
            single[np.arange(len(part)), elastic.rows.start + part] = 1
            errors = np.linalg.norm(self._noise.loadings(single), axis=0)
            elastic.units[part] = np.maximum(errors, _LEAST_UNIT * elastic.units[part])
        elastic.set_price(elastic.price)


def _solve_all(elastic: Elastic, needs_vertex: bool, shifts: np.ndarray) -> list[list[Solved]]:
    """For each draw, its certificates without their states; none if the solver failed."""
    solver, nothing, found, rung = elastic.solver(), np.zeros(0), [], 2
    for shift in shifts:
        each = [elastic.solve(solver, shift, TIE_BREAK)]
        if needs_vertex and each[0] is not None and each[0].is_ray:
            # The loosening that the last draw needed is a good start.
            for rung in range(max(0, rung - 1), len(_LOOSENINGS)):  # noqa: B020
                if (looser := elastic.solve(solver, shift, _LOOSENINGS[rung])) is None or not looser.is_ray:
                    each.append(looser)
                    break
        found.append([one._replace(masses=nothing, auxiliary=nothing, failure=nothing) for one in each if one])
    return found
