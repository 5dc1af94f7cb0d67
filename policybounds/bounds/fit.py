"""Whether the sample fits the model, and if not, how far the model must give.

Moments without latents give first, by the least number of standard errors. Then the least share of the sample is
released from G⁻. Bounds range over all states within `tolerance` times each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from time import monotonic

import numpy as np

from policybounds.bounds.noise import effective_size, standard_errors
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.inspection import terms_of
from policybounds.compiler.pinning import pinned_domain
from policybounds.compiler.program import Query
from policybounds.errors import ModelRejected
from policybounds.language.moments import Independence
from policybounds.programs.costs import Allowance
from policybounds.programs.goals import any_state, least_release, least_stretch
from policybounds.programs.minimiser import NEGLIGIBLE
from policybounds.programs.states import theta_of
from policybounds.runtime import Runtime
from policybounds.search.branch_and_bound import Search, run
from policybounds.search.tree import Node, Tree

DEFAULT_TOLERANCE = 2.0
# Halving reaches a perfect fit only in the limit. A misfit below this is taken for none, and still allowed for.
_NEAR_FIT = 1e-7
# A misfit below this is the rounding of the sample's shares.
_ROUNDING = 1e-12
# The first LP gets this long under any time limit: without its state, the whole sample would count as misfit.
_LEAST_SECONDS = 5.0


@dataclass(frozen=True)
class Misfit:
    """The least misfit lies between `proven` and `found`."""

    found: float = 0.0
    proven: float = 0.0
    strained: tuple[str, ...] = ()
    is_complete: bool = True

    @classmethod
    def of(cls, search: Search, most: float) -> Misfit:
        best, statements = search.best, search.tree.compiler.moments
        strain: dict[str, float] = {}
        if best.state is not None and best.multipliers is not None:
            by_statement = np.bincount(best.state.program.moments.statement, np.abs(best.multipliers), len(statements))
            for statement, weight in zip(statements, by_statement, strict=True):
                strain[statement.name] = strain.get(statement.name, 0) + weight
        names = sorted(
            (name for name in strain if strain[name] > NEGLIGIBLE * max(strain.values())),
            key=lambda name: -strain[name],
        )
        found = 0.0 if best.value < _ROUNDING else min(best.value, most)
        if search.is_done and not search.is_halving and search.bound < _ROUNDING:
            # Every program was exact, and none proves a misfit. What the solver found is its own inaccuracy.
            found = 0.0
        # Without any state, the search ended because the solver failed, and that says nothing of the sample.
        is_complete = search.is_done and (best.state is not None or not found)
        return cls(found, max(0.0, min(search.bound, found)), tuple(names), is_complete)

    @property
    def size(self) -> float:
        """What is reported."""
        return self.found if self.found > _NEAR_FIT or self.proven > NEGLIGIBLE else 0.0


@dataclass(frozen=True)
class Fit:
    """The states to bound over, and how they were widened to fit the sample."""

    tree: Tree
    tolerance: float
    release: Misfit = Misfit()
    stretch: Misfit = Misfit()
    hints: tuple[np.ndarray, ...] = ()
    """A θ that fits."""

    @property
    def relaxation(self) -> float:
        """NaN if no state was found."""
        return (
            nan if self.release.found == 1 and not self.release.is_complete else self.release.size or self.stretch.size
        )

    @property
    def may_be_gross(self) -> bool:
        """Whether the misfit is worth a test at 0.1%: none rejects on 7 observations, or on 2.5 standard errors."""
        observations = self.release.size * effective_size(self.tree.compiler.features) if self.release.size else 0
        return self.relaxation > 0 and (observations >= 7 or self.stretch.size >= 2.5)

    @property
    def may_be_needless(self) -> bool:
        """Whether the states depart from the model although the sample may fit it, since time ran out."""
        return any(misfit.size > 0 and misfit.proven < _ROUNDING for misfit in (self.release, self.stretch))

    @property
    def is_complete(self) -> bool:
        return self.release.is_complete and self.stretch.is_complete

    @property
    def findings(self) -> tuple[str, ...]:
        """How far the sample is from the model."""
        return tuple(finding for finding, _ in self._described())

    @property
    def notes(self) -> tuple[str, ...]:
        """The same, each with what the bounds allow for it."""
        return tuple(f"{finding} {allowed}" for finding, allowed in self._described())

    def _described(self) -> Iterator[tuple[str, str]]:
        stretch, release, allowance = self.stretch, self.release, self.tree.allowance
        if stretch.size:
            least = "" if stretch.is_complete else f"{stretch.proven:.3g} to "
            finding = f"The sample misses {_quoted(stretch.strained)} by {least}{stretch.size:.3g} standard errors."
            yield finding, f"The bounds allow {allowance.stretch:.3g}."
        allowed = f"The bounds allow {100 * allowance.release:.3g}%."
        if release.size and release.is_complete:
            strain = f" Under strain: {_quoted(release.strained)}." if release.strained else ""
            finding = f"The sample fits only if {100 * release.size:.3g}% of it is released from the support."
            yield finding, allowed + strain
        elif isnan(self.relaxation):
            yield "It is undecided whether the sample fits.", "The bounds do not use the support."
        elif release.size:
            shares = f"Between {100 * release.proven:.3g}% and {100 * release.found:.3g}%"
            yield f"{shares} of the sample must be released from the support for it to fit.", allowed


class Fitter:
    """Finds the fit under one tolerance. A search that ran out of time goes on at the next call.

    Parameters
    ----------
    queries : those whose programs alone the fit is for. See `depends_on`.
    """

    def __init__(self, compiler: Compiler, tolerance: float, queries: Sequence[Query] = ()) -> None:
        self.compiler, self.tolerance, self._queries = compiler, tolerance, queries
        self._tree = Tree(compiler, Node(pinned_domain(compiler)), Allowance(), by_pattern=True)
        self._fit: Fit | None = None
        self._stretch: Misfit | None = None
        self._search: Search | None = None
        self._stretch_search: Search | None = None
        self._hints: tuple[np.ndarray, ...] = ()

    def fit(self, runtime: Runtime, queries: Sequence[Query] = ()) -> Fit:
        """`queries` are about to be bounded: in the usual case their program also shows that the sample fits."""
        if self._fit is None or not self._fit.is_complete:
            self._fit = self._find(runtime, queries)
        return self._fit

    def depends_on(self, queries: Sequence[Query]) -> bool:
        """Whether a statement holds on bins or a grid, which the queries' thresholds refine, adding to the misfit."""
        linking = [s for s in self.compiler.moments if isinstance(s.body, Independence)]
        if not queries or not any(latent.bounds for s in linking for latent in s.body.variables):
            return False
        program = self._tree.minimiser(self._tree.root, queries).program
        return any(s.name in program.binned or s.name in program.weakened for s in linking)

    def _find(self, runtime: Runtime, queries: Sequence[Query]) -> Fit:
        if self._stretch is None and self._has_state(queries, runtime):
            return Fit(self._tree, self.tolerance)
        if self._stretch is None or not self._stretch.is_complete:
            has_latents = bool(self.compiler.model.of_role("latent"))
            self._stretch, self._search = self._least_stretch(runtime.share(0.5) if has_latents else runtime), None
            if self._stretch.found and (not has_latents or self._has_state(queries, runtime)):
                return Fit(self._tree, self.tolerance, stretch=self._stretch, hints=self._hints)
        tree = self._tree
        if self._search is None:
            free = Tree(self.compiler, tree.root, replace(tree.allowance, release=1.0), by_pattern=True)
            self._search = Search(
                free,
                least_release,
                self._queries,
                hints=self._hints,
                gap=_NEAR_FIT / 2,
                relative_gap=0.1,
                records_floor=True,
                descends=True,
            )
        search = self._search
        run([search], runtime, "Fitting")
        if search.bound == inf:
            names = tuple(dict.fromkeys(statement.name for statement in self.compiler.moments))
            raise ModelRejected(
                f"No distribution of the latents meets {_quoted(names)} together, whatever the support."
            )
        release = Misfit.of(search, most=1.0)
        # The margin keeps the states that have the least misfit from being lost to rounding.
        allowed = min(1.0, self.tolerance * release.found + NEGLIGIBLE) if release.found else 0.0
        hints = () if search.best.state is None else (theta_of(search.best.state, self.compiler),)
        fitted = Tree(self.compiler, tree.root, replace(tree.allowance, release=allowed), by_pattern=True)
        return Fit(fitted, self.tolerance, release, self._stretch, hints)

    def _has_state(self, queries: Sequence[Query], runtime: Runtime) -> bool:
        minimiser = self._tree.minimiser(self._tree.root, queries)
        self.compiler.check_explained(minimiser.program)
        if minimiser.program.is_relaxation:
            return False
        minimiser.deadline = max(runtime.deadline, monotonic() + _LEAST_SECONDS)
        state = any_state(minimiser).state
        minimiser.deadline = inf
        return state is not None

    def _least_stretch(self, runtime: Runtime) -> Misfit:
        """Also moves the tree on to the domain and allowance that result."""
        compiler = self.compiler
        only = tuple(k for k, s in enumerate(compiler.moments) if "latent" not in s.roles)
        if not only:
            return Misfit()
        if self._stretch_search is None:
            pinned = Tree(compiler, self._tree.root, Allowance(only=only)).minimiser(self._tree.root)
            if not pinned.program.is_relaxation and any_state(pinned).state is not None:
                return Misfit()
            # Standard errors depend on θ, so a first search finds a θ at which to take them.
            first = self._stretching(only, compiler.domain.interior(np.arange(0)))
            run([first], runtime.share(0.3), "Fitting")
            state = first.best.state
            self._stretch_search = first if state is None else self._stretching(only, state.theta)
        search = self._stretch_search
        run([search], runtime, "Fitting")
        if search.bound == inf:
            names = tuple(dict.fromkeys(compiler.moments[k].name for k in only))
            raise ModelRejected(f"No value of the parameters meets {_quoted(names)}.")
        misfit = Misfit.of(search, most=inf)
        self._hints = () if search.best.state is None else (theta_of(search.best.state, self.compiler),)
        if misfit.found or self._tree.allowance.stretch:
            stretched = replace(search.tree.allowance, stretch=self.tolerance * misfit.found + NEGLIGIBLE, only=None)
            self._tree = Tree(compiler, Node(compiler.domain), stretched, by_pattern=True)
        return misfit

    def _stretching(self, only: tuple[int, ...], theta: np.ndarray) -> Search:
        # A moment that pins a parameter is as noisy as any other, so here it gives too.
        domain = self.compiler.domain
        tree = Tree(
            self.compiler, Node(domain), Allowance(stretch=inf, errors=self._errors(domain, only, theta), only=only)
        )
        return Search(tree, least_stretch, hints=[theta], gap=_NEAR_FIT / 2, relative_gap=0.1, descends=True)

    def _errors(self, domain: Domain, only: tuple[int, ...], theta: np.ndarray) -> dict[int, np.ndarray]:
        slots = self._tree.unsettled(domain)
        point = self._tree.snap(slots, theta)[slots]
        program = self.compiler.compile(domain.with_ends(slots, point, point), only=only)
        errors, moments = standard_errors(program, theta), program.moments
        with_data = [k for k in only if terms_of(self.compiler.moments[k])]
        return {k: errors[moments.statement == k][: moments.level[moments.statement == k].max() + 1] for k in with_data}


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "the moments"
