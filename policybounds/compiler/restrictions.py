"""Statements on the parameters alone, such as a >= 0, as limits of Θ.

A part's program holds on its closure. So as a mere moment, a >= 0 would leave the part a < 0 with states at a = 0 that
use regions which exist only beyond it.
"""

import numpy as np

from policybounds.compiler.arrays import summed
from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.passes import compile_program
from policybounds.compiler.plan import Plan, Request, Source
from policybounds.language.moments import Moment
from policybounds.numerics import LAST_DIGITS

# Every sign of a threshold is an LP on the cuts, so many of them would slow each program.
_MOST_CUTS = 200


def restricted_domain(source: Source, plan: Plan, domain: Domain) -> Domain:
    """With those that are affine, and bear on a parameter that moves thresholds. They stay moments as well."""
    restricted = domain
    for place in _bearing_on_thresholds(source):
        program = compile_program(source, plan, Request(domain, only=[place], with_support=False))
        moments, shares = program.moments, program.cells.shares
        if program.is_relaxation or program.weakened or len(restricted.cuts) + len(moments) > _MOST_CUTS:
            continue
        chance, entries, terms = moments.probabilities(shares), moments.entries, moments.parameter_entries
        # Each term is the same in all cells of its event, so its mean is that number but for rounding.
        by_cell = entries.values[:, 0] * shares[program.columns.cell[entries.column]] / chance[entries.event]
        forms = np.zeros((len(moments), 1 + len(domain.lower)))
        forms[:, 0] = np.bincount(entries.row, by_cell, len(moments)) - moments.high
        row, slot, slope = summed(terms.row, terms.slot, terms.value * shares[terms.cell] / chance[terms.event])
        forms[row, 1 + slot] = slope
        for form, is_equality in zip(-forms + 0.0, moments.low == moments.high, strict=True):
            restricted = _with_limit(restricted, form, is_equality)
    # A model that no θ meets is left for the fit to reject.
    is_empty = (restricted.lower > restricted.upper).any() or (restricted.cuts and not restricted.exists())
    return domain if is_empty else restricted


def _bearing_on_thresholds(source: Source) -> list[int]:
    """The places of those that involve such a parameter, or one that others of them tie to it."""
    involved = {
        place: frozenset().union(*(part.variables for part in statement.expressions()))
        for place, statement in enumerate(source.model.section("moment"))
        if isinstance(statement.body, Moment)
        and all(part.roles <= {"parameter"} for term in statement.body.mean.terms for part in term.expressions())
    }
    reached, places = set(source.compared), list[int]()
    while new := [place for place, own in involved.items() if place not in places and own & reached]:
        places += new
        reached.update(variable for place in new for variable in involved[place] if variable.role == "parameter")
    return sorted(places)


def _with_limit(domain: Domain, form: np.ndarray, is_equality: bool) -> Domain:
    """Where the form is zero, or at least zero."""
    slots = np.flatnonzero(form[1:])
    if not len(slots) or not np.isfinite(form).all():
        return domain
    if len(slots) > 1:
        return domain.with_cut(_rounded(form), "==" if is_equality else ">=")
    slope, lower, upper = form[1 + slots[0]], domain.lower[slots], domain.upper[slots]
    root = -form[0] / slope + 0.0
    # The moment must still hold somewhere, whatever the root's rounding. Signs take so little room for none.
    room = LAST_DIGITS * abs(root)
    if is_equality or slope > 0:
        lower = np.maximum(lower, root - room)
    if is_equality or slope < 0:
        upper = np.minimum(upper, root + room)
    return domain.with_ends(slots, lower, upper)


def _rounded(form: np.ndarray) -> np.ndarray:
    return np.array([float(f"{entry:.15g}") for entry in form])
