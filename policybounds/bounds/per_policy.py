"""A search over Θ for each end of each policy. For an LP it ends at its first step.

With several workers, each takes some policies, or for a single policy some orders of the thresholds.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from policybounds.bounds import coherence
from policybounds.bounds.binary_multipliers import BinaryMultipliersMean
from policybounds.bounds.brackets import Brackets
from policybounds.bounds.fitting.fit import Fit
from policybounds.bounds.options import SIGNS, Options
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.rewriting import without_laws
from policybounds.journal import resumed
from policybounds.programs.goals import Goal, Mean
from policybounds.programs.real_states import Reached
from policybounds.runtime import Runtime, spread
from policybounds.search.best_first import run
from policybounds.search.minimum import Search
from policybounds.search.tree import Node, Tree


def search_policies(fit: Fit, policies: np.ndarray, options: Options) -> Brackets:
    runtime, tree = options.runtime, fit.tree
    if runtime.n_jobs in (None, 1):
        return _search(fit, policies, options)
    if len(policies) > 1:
        found = spread(
            lambda share, own: [_without_states(fit, np.array(share), replace(options, runtime=own))],
            list(policies),
            runtime,
        )
        return Brackets.stacked(fit, [brackets for brackets, _ in found])
    queries = [tree.compiler.query(policies[0])]
    parts = tree.known_parts(tree.root)
    if len(parts) <= 1 or tree.boxed(queries):
        return _search(fit, policies, options)
    found = spread(
        lambda roots, own: [_without_states(fit, policies, replace(options, runtime=own), roots)], parts, runtime
    )
    # The states stay with the workers. Solving each end's best part again here brings them back.
    searches, proven = [], np.min([brackets.bound for brackets, _ in found], axis=0)
    for end, sign in enumerate(SIGNS):
        domain = min(found, key=lambda result: result[0].value[0, end])[1][end]
        roots = [] if domain is None else [Node(domain)]
        searches.append(Search(tree, _goal(sign, options), queries, roots=roots, elsewhere=proven[0, end]))
    has_states = run(searches, runtime.until_cutoff())
    again = Brackets.of(fit, searches, has_states and all(brackets.is_complete for brackets, _ in found))
    return again if has_states else replace(again, bound=proven)


def _goal(sign: int, options: Options) -> Goal:
    return BinaryMultipliersMean(sign) if options.multipliers == "binary" else Reached(Mean(sign))


def _search(fit: Fit, policies: np.ndarray, options: Options, roots: Sequence[Node] | None = None) -> Brackets:
    tree, compiler, runtime = fit.tree, fit.tree.compiler, options.runtime
    key = "searches", _key(fit, policies, options, roots)
    searches, checks = resumed(key, partial(_new_searches, fit, policies, options, roots))
    if options.penalty is None and without_laws(compiler.model) and tree.is_branching(searches[0].queries):
        if not run([*searches, *checks], runtime.share(0.3)) and any(search.is_halving for search in searches):
            _borrow_bounds(searches, policies, runtime.share(0.5))
        runtime = replace(runtime, patience=0.35 * runtime.patience)
    run([*searches, *checks], runtime)
    return Brackets.of(fit, searches, all(search.is_done for search in [*searches, *checks]))


def _key(fit: Fit, policies: np.ndarray, options: Options, roots: Sequence[Node] | None) -> Hashable:
    parts = None if roots is None else tuple(root.identity for root in roots)
    return fit.tree.identity, policies.tobytes(), options.multipliers, options.runtime.seed, parts


def _new_searches(
    fit: Fit, policies: np.ndarray, options: Options, roots: Sequence[Node] | None
) -> tuple[list[Search], list[Search]]:
    """For each end of each policy; and for states in which a policy has no outcome."""
    tree, compiler = fit.tree, fit.tree.compiler
    # Halving never rules out a thin region without an outcome, so there only the points that it tries are checked.
    first = [compiler.query(policies[0])]
    can_check = (
        compiler.model.section("counterfactual support") and tree.is_branching(first) and not tree.is_halving(first)
    )
    searches, checks = [], []
    for policy in policies:
        queries, descends = [compiler.query(policy)], options.multipliers != "binary"
        for sign in SIGNS:
            goal = coherence.Checked(_goal(sign, options), compiler, [policy])
            searches.append(Search(tree, goal, queries, hints=fit.hints, descends=descends, roots=roots))
        if can_check:
            goal = coherence.Checked(coherence.doubt, compiler, [policy])
            checks.append(Search(tree, goal, queries, cutoff=-coherence.LEAST_MASS, tries_points=False, roots=roots))
    return searches, checks


def _borrow_bounds(searches: list[Search], policies: np.ndarray, runtime: Runtime) -> None:
    """Halving many parameters proves little in a minute. A weaker model keeps every state, and has orders instead."""
    own = searches[0].tree

    def start() -> list[Search]:
        lawless = without_laws(own.compiler.model)
        assert lawless is not None
        weaker = Compiler(lawless, own.compiler.sample, own.compiler.opened)
        tree = Tree(weaker, Node(own.root.domain), own.allowance)
        hints = [search.best.state.theta for search in searches[:1] if search.best.state]
        return [Search(tree, Mean(sign), [weaker.query(policy)], hints=hints) for policy in policies for sign in SIGNS]

    others = resumed(("without laws", own.identity, policies.tobytes(), runtime.seed), start)
    run(others, runtime)
    for search, other in zip(searches, others, strict=True):
        # Its bins, if it has any, need not be coarser than the model's own.
        search.floor = search.floor if other.binned else max(search.floor, other.bound)


def _without_states(
    fit: Fit, policies: np.ndarray, options: Options, roots: Sequence[Node] | None = None
) -> tuple[Brackets, list[Domain | None]]:
    """What a worker sends back: its brackets, and the parts of Θ in which its best states lie."""

    def search() -> tuple[Brackets, list[Domain | None]]:
        found = _search(fit, policies, options, roots)
        domains = [None if solution.state is None else solution.state.program.domain for solution in found.solutions]
        return replace(found, fit=None, solutions=()), domains  # type: ignore[arg-type]

    return options.runtime.remembered(("brackets", _key(fit, policies, options, roots)), search)
