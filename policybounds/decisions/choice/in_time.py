"""Which policies meet the constraints, where time may run out before that is settled for all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf
from time import monotonic

import numpy as np

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.inspection import nodes
from policybounds.decisions.choice.constraints import Screening, fitting, none_feasible, rooms, screened
from policybounds.decisions.choice.enclosure import Enclosure
from policybounds.errors import PolicyBoundsError, TooLarge, keyword
from policybounds.journal import resumed

# A last proof that one policy meets a constraint is first tried for this long, and then with all the time left.
_BRIEF_SECONDS = 1.0
# It is tried for up to this many policies that treat everybody alike.
_MOST_CONSTANT = 64
_ON_THE_SAMPLE = "Time ran out before any fit, so the constraints are proven on the sample as it is."


def screened_in_time(engine: Engine, policies: np.ndarray, options: Options) -> Screening:
    """In up to half of the time. At least one policy is feasible."""
    runtime = replace(options.runtime.share(1 / 2), patience=options.runtime.patience)
    found = Screening(np.zeros(len(policies), dtype=bool), is_undecided=np.ones(len(policies), dtype=bool))
    with runtime.stoppable():
        found = screened(engine, policies, replace(options, runtime=runtime))
    if not found.is_feasible.any() and found.is_undecided.any():
        ends = likeliest_to_be_feasible(engine, policies)
        ends = ends[found.is_undecided[ends]]
        last = feasible_at_last(engine, policies[ends], options)
        found.is_feasible[ends], found.is_undecided[ends] = last.is_feasible, last.is_undecided
        found = found._replace(notes=last.notes)
    if not found.is_feasible.any():
        raise none_feasible(engine.compiler, is_proven=not found.is_undecided.any())
    return found


def likeliest_to_be_feasible(engine: Engine, policies: np.ndarray) -> np.ndarray:
    """The places of the lowest and the highest of some policies, and of some that treat everybody alike."""
    layout = engine.compiler.policies
    is_constant = np.all([np.ptp(policies[:, layout.of(own)], axis=1) == 0 for own in layout.variables], axis=0)
    places = [*np.argsort(policies.sum(axis=1))[[0, -1]], *np.flatnonzero(is_constant)[:_MOST_CONSTANT]]
    return np.array(list(dict.fromkeys(places)))


def feasible_at_last(engine: Engine, policies: np.ndarray, options: Options) -> Screening:
    """Those that the first of some proofs shows to be."""
    for is_feasible, notes in _last_proofs(engine, policies, options):
        if is_feasible.any():
            return Screening(is_feasible, ~is_feasible, notes)
    return Screening(is_feasible, ~is_feasible)


def prepare_last_proof(engine: Engine, policies: np.ndarray, options: Options) -> None:
    """On a large sample, the moment that `feasible_at_last` gets would be too short for it."""
    if not _by_declarations(engine.compiler, policies).any():
        _without_a_fit(engine, policies, options)


def _last_proofs(
    engine: Engine, policies: np.ndarray, options: Options
) -> Iterator[tuple[np.ndarray, tuple[str, ...]]]:
    """Which policies each shows to be feasible, and notes on that."""
    yield _by_declarations(engine.compiler, policies), ()
    runtime, reads_only_levels = options.runtime, _reads_only_levels(engine.compiler)
    # A fit that is cut short allows for any other, which is often proof enough.
    brief = replace(runtime, deadline=min(runtime.deadline, monotonic() + _BRIEF_SECONDS))
    for own in () if reads_only_levels else (brief, runtime):
        if not runtime.is_spent():
            yield _proven(engine, policies, replace(options, runtime=own)), ()

    overtime = replace(options, runtime=runtime.overtime())
    fit = None if reads_only_levels else engine.fits.finished(fitting(options))
    if reads_only_levels or (fit is not None and not fit.misfits):
        yield _without_a_fit(engine, policies, overtime), ()
    elif fit is None and runtime.seconds_to_cutoff < inf:
        yield _without_a_fit(engine, policies, overtime), (_ON_THE_SAMPLE,)
    if runtime.is_spent():
        yield _proven(engine, policies, overtime), ()


def _by_declarations(compiler: Compiler, policies: np.ndarray) -> np.ndarray:
    enclosures, own_rooms = (Enclosure(compiler, policy) for policy in policies), rooms(compiler)
    return np.array([all(own.floor(room) >= 0 for room in own_rooms) for own in enclosures], dtype=bool)


def _without_a_fit(engine: Engine, policies: np.ndarray, options: Options) -> np.ndarray:
    is_feasible = resumed(("feasible without a fit", engine, policies.tobytes()), lambda: np.zeros(len(policies), bool))
    if not is_feasible.any():
        # The weaker model may be refused where the whole is not, as when only the moments make it coherent.
        with options.runtime.stoppable(), suppress(PolicyBoundsError):
            is_feasible |= _proven(_without_moments(engine), policies, options)
    return is_feasible


def _proven(engine: Engine, policies: np.ndarray, options: Options) -> np.ndarray:
    with options.runtime.stoppable():
        return screened(engine, policies, options).is_feasible
    return np.zeros(len(policies), dtype=bool)


def _reads_only_levels(compiler: Compiler) -> bool:
    """Whether the constraints read nothing but the policy and its levels, whose shares every fit keeps."""
    policies = compiler.model.of_role("policy")
    levels = {column.key for policy in policies for column in policy.by}
    statements = compiler.model.section("policy constraint")
    read = nodes((part for statement in statements for part in statement.expressions()), into_data=False)
    if any(node.roles - {"policy", "observed"} or (node.is_data and node.key not in levels) for node in read):
        return False
    # A fit keeps each policy's levels, and not their combinations.
    return len({tuple(column.key for column in policy.by) for policy in policies if policy.by}) <= 1


def _without_moments(engine: Engine) -> Engine:
    """It needs no fit, and has all the states that the sample as it is has under the whole model."""
    compiler = engine.compiler
    model, constraints = compiler.model.without(), compiler.model.section("policy constraint")
    if any(statement.roles - {"policy", "observed"} for statement in constraints):
        model.statements = [own for own in model.statements if own.section not in ("moment", "objective")]
    else:
        model.statements, model.fixed = constraints, {}
        model.variables = {name: own for name, own in model.variables.items() if own.role in ("observed", "policy")}
    weaker = Compiler(model, compiler.sample)
    return Engine(weaker) if weaker.policies.names == compiler.policies.names else engine


def all_feasible_among(engine: Engine, policies: np.ndarray, options: Options) -> np.ndarray:
    """The feasible rows, for a guarantee. One that left out a rival would be too strong."""
    found = screened_in_time(engine, policies, options)
    if found.is_undecided.any():
        raise TooLarge(f"{undecided_text(found)} Raise {keyword('time_limit')}, or pass policies=[...].")
    return policies[found.is_feasible]


def undecided_text(found: Screening) -> str:
    count, total = np.count_nonzero(found.is_undecided), len(found.is_undecided)
    return f"For {count:,} of {total:,} policies, time ran out before it was known whether they meet the constraints."
