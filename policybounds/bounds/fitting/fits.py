"""Which fit serves a call. Each is found once, and kept."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from policybounds.bounds.fitting.fit import DEFAULT_TOLERANCE, Fit
from policybounds.bounds.fitting.fitter import Fitter
from policybounds.bounds.options import Options
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.program import Query
from policybounds.programs.allowance import Allowance
from policybounds.runtime import Runtime
from policybounds.search.tree import Node, Tree

# On bins, a search over policies may ask for a fit at each, and each holds a copy of the rows.
_FITTERS_KEPT = 32


class UntestedMisfit(Exception):
    """The sample misfits by more than noise is likely to explain, and the caller has asked to test that first."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit


class Fits:
    """Those of one model on one sample.

    Parameters
    ----------
    hints : gives the values of θ to try first.

    Attributes
    ----------
    unfinished : how often it has given out one that time cut short, whose states need not be the final ones.
    """

    def __init__(self, compiler: Compiler, hints: Callable[[], tuple[np.ndarray, ...]] = tuple) -> None:
        self._compiler, self._hints = compiler, hints
        self._fitters: OrderedDict[tuple[object, ...], Fitter] = OrderedDict()
        self._penalized: Fit | None = None
        self.unfinished = 0

    def fit(self, options: Options, queries: Sequence[Query], share: float) -> Fit:
        """The states that the queries' bounds range over. Takes up to a share of the time."""
        if options.penalty is not None:
            return self._under_penalty(options.penalty, queries)
        fitter = self._fitter(options, () if self.is_common_to(queries, options) else queries)
        fit = fitter.fit(replace(options.runtime.share(share), patience=inf), queries)
        self.unfinished += not fit.is_complete
        if options.tolerance is None and fit.may_be_gross:
            if options.misfit_remarks is None:
                raise UntestedMisfit(fit)
            fit = replace(fit, remarks=options.misfit_remarks)
        if not queries and fitter.is_approximate:
            fit = replace(fit, refit=partial(self._refit, replace(options, tolerance=fit.tolerance)))
        return fit.with_equal_misses() if options.equal_misses else fit

    def is_common_to(self, queries: Sequence[Query], options: Options) -> bool:
        """Whether the fit that is for no query in particular serves these too."""
        return options.penalty is not None or self._fitter(options).serves(queries)

    def finished(self, options: Options) -> Fit | None:
        """The fit that is for no query in particular, if it has been found. This does no work."""
        return self._fitter(options).finished

    def are_approximate(self, options: Options) -> bool:
        """Whether a statement is imposed on bins or a grid, which each policy's thresholds refine."""
        return options.penalty is None and self._fitter(options).is_approximate

    def _fitter(self, options: Options, queries: Sequence[Query] = ()) -> Fitter:
        """The common one is looked up on the way to any other, so it is never the oldest."""
        tolerance = options.tolerance or DEFAULT_TOLERANCE
        key = tolerance, *(query.key for query in queries)
        if key not in self._fitters:
            self._fitters[key] = Fitter(self._compiler, tolerance, queries, self._hints())
        self._fitters.move_to_end(key)
        if len(self._fitters) > _FITTERS_KEPT:
            self._fitters.popitem(last=False)
        return self._fitters[key]

    def _under_penalty(self, penalty: float, queries: Sequence[Query]) -> Fit:
        """Nothing moves: the moments may fail instead."""
        if self._penalized is None or self._penalized.tree.allowance.penalty != penalty:
            tree = Tree(self._compiler, Node(self._compiler.domain), Allowance(penalty=penalty))
            self._compiler.check_explained(tree.minimiser(tree.root, queries).program)
            self._penalized = Fit(tree, tolerance=1.0)
        return self._penalized

    def _refit(self, options: Options, queries: Sequence[Query], runtime: Runtime) -> Fit:
        return self.fit(replace(options, runtime=runtime), queries, share=1 / 2)


class BorrowedFit(Fits):
    """Another model's fit, which then serves every call."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit.tree.compiler)
        self._borrowed = fit

    def fit(self, options: Options, queries: Sequence[Query], share: float) -> Fit:
        return self._borrowed

    def is_common_to(self, queries: Sequence[Query], options: Options) -> bool:
        return True
