"""How much of the sample a fit may change. Each attempt is made only if those before it have no fit.

A fit keeps the shares of what the statements condition on. But some of that may be a choice, whose share the model
restricts: without defiers, take-up cannot fall in the instrument, even if another statement conditions on both.
"""

from typing import NamedTuple

from policybounds.bounds.fitting.conditioning import conditioned_on, possible_choices
from policybounds.compiler import inspection
from policybounds.language.expressions import Variable
from policybounds.language.model import Model

# Each costs two fits, and a panel has a column for every period.
_MOST_FREED_ALONE = 3


class Attempt(NamedTuple):
    """
    Attributes
    ----------
    statements : the places of those whose levels and events may change their shares, as far as the model needs.
    columns : the levels of a `by=` that reads one of these may too.
    is_generous : every column may vary, as far as its declared ends. What multiplies a parameter may then move too.
    """

    statements: tuple[int, ...] = ()
    columns: frozenset[Variable] = frozenset()
    is_generous: bool = False


def attempts_for(model: Model) -> list[Attempt]:
    moments, conditions = model.section("moment"), conditioned_on(model)
    explained, tied = possible_choices(model)
    choices = [*explained, *tied]
    freeing = []
    for columns in map(frozenset, [*([choice] for choice in choices[:_MOST_FREED_ALONE]), choices]):
        statements = tuple(place for place, own in enumerate(conditions) if own & columns)
        # If every statement were freed, next to nothing would be left to move the shares.
        if 0 < len(statements) < len(moments):
            freeing.append(Attempt(statements, columns))
    means = tuple(place for place, statement in enumerate(moments) if inspection.terms_of(statement))
    generous = [attempt._replace(is_generous=True) for attempt in (*freeing[:1], Attempt(statements=means))]
    return list(dict.fromkeys([Attempt(), *freeing, *generous]))
