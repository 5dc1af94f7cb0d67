"""Which statements hold the shares of what they condition on, and which may let them go."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from policybounds.compiler.inspection import conditions_of, supports_with_latents, terms_of
from policybounds.language.expressions import Variable
from policybounds.language.model import Model, Statement

# Each costs two fits a round, and a panel has a set of columns for every period.
_MOST_STEPS = 3


@dataclass(frozen=True)
class Conditioning:
    """Statements are by their places among the moments.

    Attributes
    ----------
    columns : those that each one conditions on.
    choices : those among them whose shares the model explains.
    linear : the statements that stay linear however their events' shares move, and so hold none.
    movable : the others whose shares a fit may move, if that brings it nearer to the sample.
    """

    columns: tuple[frozenset[Variable], ...]
    choices: frozenset[Variable]
    linear: tuple[int, ...]
    movable: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, missed: Collection[int]) -> "Conditioning":
        """`missed` are the moments without latents that may miss."""
        moments = model.section("moment")
        columns = conditioned_on(model)
        # One set of columns holds its shares at no cost: within its levels, the likelihood leaves them as they are.
        if len(set(columns)) <= 1:
            return cls(columns, choices=frozenset(), linear=(), movable=())
        # A moment on the data and the parameters alone keeps its sample value.
        free = [
            place
            for place, statement in enumerate(moments)
            if columns[place]
            and place not in missed
            and ("latent" in statement.roles or "parameter" not in statement.roles)
        ]
        are_several = len(set(filter(None, columns))) > 1
        linear = {place for place in free if are_several and _compares_one_mean(moments[place])}
        movable = tuple(place for place in free if place not in linear)
        explained, tied = possible_choices(model)
        return cls(columns, choices=frozenset(explained or tied), linear=tuple(sorted(linear)), movable=movable)

    def steps(self, strain: np.ndarray) -> list[tuple[int, ...]]:
        """For the columns of each statement that strains, the statements whose margins may move while those stay.

        One that strains too gives way only for a choice. An instrument's shares are no part of what the model explains.
        """
        straining = [place for place in np.argsort(-strain, kind="stable") if strain[place]]
        strained = {self.columns[place] for place in straining}

        def may_move(columns: frozenset[Variable], held: frozenset[Variable]) -> bool:
            return bool((columns - held) & self.choices if columns in strained else columns - held)

        steps = []
        for held in dict.fromkeys(self.columns[place] for place in straining):
            steps.append(tuple(place for place in self.movable if may_move(self.columns[place], held)))
        return list(dict.fromkeys(filter(None, steps)))[:_MOST_STEPS]


def conditioned_on(model: Model) -> tuple[frozenset[Variable], ...]:
    """By moment."""
    conditions = (conditions_of(statement)[0] for statement in model.section("moment"))
    return tuple(frozenset().union(*(column.variables for column in own)) for own in conditions)


def possible_choices(model: Model) -> tuple[list[Variable], list[Variable]]:
    """Of what is conditioned on: columns that the support equates with a function of latents, and others it ties."""
    supports = supports_with_latents(model)
    tied = {variable for body in supports for variable in body.variables if variable.role == "observed"}
    equations = [node for body in supports for node in body.walk(into_data=False) if node.op == "eq"]
    explained = {
        v for node in equations if not node.is_data for side in node.args if side.is_data for v in side.variables
    }
    in_order = sorted(tied & frozenset().union(*conditioned_on(model)), key=lambda variable: variable.name)
    return [v for v in in_order if v in explained], [v for v in in_order if v not in explained]


def _compares_one_mean(statement: Statement) -> bool:
    terms = terms_of(statement)
    events = {tuple(part.key for part in term.expressions()[1:]) for term in terms}
    return len(events) == 1 and "parameter" not in statement.roles and statement.body.mean.offset.op == "constant"
