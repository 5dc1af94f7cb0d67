"""The steps of a fit: is the sample in the model; if not, the moments without latents give; and then the shares."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np

from policybounds.bounds.fitting.attempts import attempts_for
from policybounds.bounds.fitting.fit import Fit, Misfit, quoted
from policybounds.bounds.fitting.moments import MomentFitter
from policybounds.bounds.fitting.searches import ExactSearch
from policybounds.bounds.fitting.shares import ShareFitter
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.levels import check_no_level_is_lacking
from policybounds.compiler.inspection import terms_of
from policybounds.compiler.pinning import pinned_domain
from policybounds.compiler.program import Query
from policybounds.compiler.rewriting import without_laws
from policybounds.errors import ModelRejected, TooLarge, how_to_drop
from policybounds.language.model import Model
from policybounds.language.moments import Independence
from policybounds.programs.allowance import Allowance
from policybounds.runtime import OutOfTime, Runtime
from policybounds.search.tree import Node, Tree


class Fitter:
    """Finds the fit under one tolerance. A step that ran out of time goes on at the next call.

    Parameters
    ----------
    queries : those whose programs alone the fit is for. See `serves`.
    hints : values of θ to try first.
    """

    def __init__(
        self, compiler: Compiler, tolerance: float, queries: Sequence[Query] = (), hints: tuple[np.ndarray, ...] = ()
    ) -> None:
        self.compiler, self.tolerance, self._queries = compiler, tolerance, queries
        domain = pinned_domain(compiler)
        as_stated = Tree(compiler, Node(domain), Allowance(), by_pattern=True)
        self._as_stated = ExactSearch(as_stated, queries, hints, is_needed=True)
        self._without_latents = _may_miss(compiler.model)
        self._may_move_shares = bool(compiler.model.of_role("latent")) or len(self._without_latents) < len(
            compiler.moments
        )
        self._moments_alone = ExactSearch(Tree(compiler, Node(domain), Allowance(only=self._without_latents)))
        self._moments: MomentFitter | None = None
        self._with_misses: ExactSearch | None = None
        self._lawless: ExactSearch | None = None
        self._shares: list[ShareFitter] = []
        self._fit: Fit | None = None
        self._is_exact: bool | None = None

    def fit(self, runtime: Runtime, queries: Sequence[Query] = ()) -> Fit:
        """`queries` are about to be bounded: in the usual case their program also shows that the sample fits."""
        self._fit = self.finished or self._find(runtime, self._queries if self._approximates(queries) else queries)
        return self._fit

    @property
    def finished(self) -> Fit | None:
        return self._fit if self._fit is not None and self._fit.is_complete else None

    @property
    def is_approximate(self) -> bool:
        """Whether the model imposes a statement on bins or a grid."""
        if self._is_exact is None:
            self._is_exact = not self._approximates(())
        return not self._is_exact

    def serves(self, queries: Sequence[Query]) -> bool:
        """Queries' thresholds refine any bins or grid, and a fit on the coarser ones need not hold there."""
        if self._is_exact is None and not self._approximates(queries):
            # Their program is about to be bounded, so this saves compiling one without them.
            self._is_exact = True
        return not queries or not self.is_approximate

    def _approximates(self, queries: Sequence[Query]) -> bool:
        linking = [s for s in self.compiler.moments if isinstance(s.body, Independence)]
        if not any(latent.bounds for s in linking for latent in s.body.variables):
            return False
        tree = self._as_stated.tree
        program = tree.minimiser(tree.root, queries).program
        return any(s.name in program.binned or s.name in program.weakened for s in linking)

    def _find(self, runtime: Runtime, queries: Sequence[Query]) -> Fit:
        exact = self._as_stated
        has_ended = exact.run(runtime.share(1 / 2), queries)
        if exact.is_found:
            return Fit(exact.tree, self.tolerance, hints=exact.hints)
        misfits: tuple[Misfit, ...] = ()
        if missed := self._missed_moments(runtime.share(1 / 2) if self._may_move_shares else runtime):
            misfit, allowance = missed
            misfits = (misfit,)
            hints = () if misfit.theta is None else (misfit.theta,)
            tree = Tree(self.compiler, Node(self.compiler.domain), allowance, by_pattern=True)
            if not self._may_move_shares:
                return Fit(tree, self.tolerance, misfits, hints)
            if self._with_misses is None:
                self._with_misses = ExactSearch(tree, self._queries, hints, is_needed=True)
                self._shares, self._lawless = [], None
            exact = self._with_misses
            if not misfit.is_complete:
                self._with_misses = None
            has_ended = exact.run(runtime.share(1 / 2), queries) and misfit.is_complete
            if exact.is_found:
                return Fit(exact.tree, self.tolerance, misfits, exact.hints)
        elif not self._may_move_shares and not exact.is_refuted:
            return Fit(exact.tree, self.tolerance)
        try:
            moved, tree = self._moved_shares(exact, runtime)
        except TooLarge:
            if has_ended:
                raise
            # With more time, the sample may prove to need no such fit.
            raise OutOfTime from None
        return Fit(tree, self.tolerance, misfits if moved is None else (*misfits, moved), self._shares[-1].hints)

    def _missed_moments(self, runtime: Runtime) -> tuple[Misfit, Allowance] | None:
        if not self._without_latents:
            return None
        if self._may_move_shares:
            self._moments_alone.run(runtime.share(1 / 2))
        if self._moments_alone.is_found:
            return None
        self._moments = self._moments or MomentFitter(self.compiler, self._without_latents, self.tolerance)
        return self._moments.fit(runtime)

    def _moved_shares(self, exact: ExactSearch, runtime: Runtime) -> tuple[Misfit | None, Tree]:
        """If no distribution near the sample fits, further attempts hold less of it fixed."""
        is_refuted = exact.is_refuted or self._is_refuted_without_laws(exact, runtime.share(1 / 10))
        undecided = None
        for number, attempt in enumerate(attempts_for(self.compiler.model)):
            if len(self._shares) == number:
                domain = self.compiler.domain if attempt.is_generous else exact.tree.root.domain
                allowance = exact.tree.allowance
                self._shares.append(ShareFitter(self.compiler, domain, allowance, self._queries, exact.hints, attempt))
            own = self._shares[number]
            found = own.fit(self.tolerance, runtime, is_refuted)
            if own.search.bound < inf and (not own.has_given_up or found[0] is None):
                return found
            if own.search.bound < inf:
                undecided = found
        if undecided is not None:
            return undecided
        if not self._shares[-1].has_all_cells:
            raise TooLarge(
                "The sample does not fit, and the cells that a fit could move it to are too many to list. "
                "Use fewer levels, or coarsen the columns with pb.bins."
            )
        check_no_level_is_lacking(self.compiler.model, self.compiler.cells)
        names = [statement.name for statement in self.compiler.moments]
        raise ModelRejected(
            f"No distribution that gives the sample any probability meets {quoted(names) or 'the support'}, "
            "while the levels that statements condition on keep their shares. "
            f"Drop a statement with {how_to_drop()}, or loosen it in Python with problem.sensitivity(name)."
        )

    def _is_refuted_without_laws(self, exact: ExactSearch, runtime: Runtime) -> bool:
        """Halving seldom proves a misfit. A weaker model has orders of thresholds instead, and may."""
        compiler = self.compiler
        if self._lawless is None and (model := without_laws(compiler.model)) is not None:
            weaker = Compiler(model, compiler.sample, compiler.opened)
            self._lawless = ExactSearch(Tree(weaker, Node(exact.tree.root.domain), exact.tree.allowance))
        return self._lawless is not None and self._lawless.run(runtime) and self._lawless.is_refuted


def _may_miss(model: Model) -> tuple[int, ...]:
    """The places of the moments without latents; but for those on the data alone that the objective's columns enter.

    If one of those missed, the bounds could contradict it. So the data move instead.
    """
    in_objective = {v for statement in model.section("objective") for v in statement.body.integrand.variables}
    places = []
    for place, statement in enumerate(model.section("moment")):
        columns = {variable for term in terms_of(statement) for variable in term.integrand.variables}
        if "latent" not in statement.roles and ("parameter" in statement.roles or not columns & in_objective):
            places.append(place)
    return tuple(places)
