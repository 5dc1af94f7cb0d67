"""What keeps its share of the sample while a fit moves the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from policybounds.bounds.fitting.attempts import Attempt
from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.program import Program
from policybounds.compiler.sample.features import Features
from policybounds.language.expressions import Expression
from policybounds.language.model import Model
from policybounds.language.moments import Independence


@dataclass(frozen=True)
class Margins:
    """
    Attributes
    ----------
    member : a row of each stratum.
    never_held : the places of the statements that need none.
    keeps_slopes : whether what multiplies a parameter keeps its shares too.
    """

    model: Model
    program: Program
    member: np.ndarray
    never_held: tuple[int, ...]
    keeps_slopes: bool

    def but(self, freed: Attempt) -> tuple[np.ndarray, ...]:
        """For each margin that is left, each stratum's level, or -1."""
        program, cells = self.program, self.program.cells
        freed = freed._replace(statements=(*freed.statements, *self.never_held))
        margins = _conditioned_on(self.model, cells.features, self.member, freed)
        if not self.keeps_slopes or not len(program.moments.parameter_entries.cell):
            return margins
        return _without_implied([*margins, _same_slopes(program, freed)[cells.of_row[self.member]]])


def _conditioned_on(model: Model, features: Features, rows: np.ndarray, freed: Attempt) -> tuple[np.ndarray, ...]:
    """Each statement has its own margin: joint levels may be single cells."""
    events: list[tuple[Sequence[Expression], Expression | None]] = [((), None)]
    if freed.statements:
        shared = inspection.unlinked_columns(model)
        events.append(([column for column in shared if not column.variables & freed.columns], None))
    for variable in model.variables.values():
        if not any(column.variables & freed.columns for column in variable.by):
            events.append((variable.by, None))
    for place, statement in enumerate(model.section("moment")):
        if place in freed.statements:
            continue
        if isinstance(statement.body, Independence):
            events.append(((*statement.body.given, *statement.body.of), None))
        events += [(term.given, term.where) for term in inspection.terms_of(statement)]
    distinct = {
        (*(c.key for c in given), None if where is None else where.key): (given, where) for given, where in events
    }

    margins: list[np.ndarray] = []
    for given, where in distinct.values():
        level = number_groups([features[column][rows] for column in given], len(rows))[0]
        is_inside = np.ones(len(rows), dtype=bool) if where is None else features.truth(where)[rows]
        # Events that do not overlap, such as d == 0 and d == 1, are levels of one margin.
        for margin in margins:
            if (margin[is_inside] < 0).all():
                margin[is_inside] = margin.max() + 1 + level[is_inside]
                break
        else:
            margins.append(np.where(is_inside, level, -1))
    return _without_implied(margins)


def _without_implied(margins: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """A margin that a finer one implies would only link blocks of the LP that are otherwise solved apart."""
    kept = list(margins)
    for margin in margins:
        others = [other for other in kept if other is not margin]
        if any(_refines(other, margin) for other in others):
            kept = others
    return tuple(kept)


def _refines(fine: np.ndarray, coarse: np.ndarray) -> bool:
    is_covered = (fine[coarse >= 0] >= 0).all()
    pairs = number_groups([fine, coarse], len(fine))[1]
    return bool(is_covered) and len(pairs) == len(np.unique(fine))


def _same_slopes(program: Program, freed: Attempt) -> np.ndarray:
    """The same number for cells that multiply the parameters alike. Keeping their shares keeps the moments linear."""
    terms = program.moments.parameter_entries
    # Equal random combinations mean equal slopes.
    random = np.random.default_rng(0)
    marks = random.random(len(program.moments))[terms.row] * random.random(len(program.domain.lower))[terms.slot]
    marks *= ~np.isin(program.moments.statement[terms.row], freed.statements)
    return number_groups([np.bincount(terms.cell, marks * terms.value, len(program.cells))], len(program.cells))[0]
