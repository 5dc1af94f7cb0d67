"""A generated case: a true population, and the description of a model that it satisfies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from generator import units
from generator.expressions import Points, Settings, Value, compares, entry, names_by_value
from generator.laws import Law
from generator.restrictions import Independence, Restriction

Option = TypeVar("Option")

# A restriction holds in the population if it does so up to the rounding of its sums.
ROUNDING = 1e-13


class Unsuitable(Exception):
    """A feature does not apply to this case, so another is drawn."""


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


@dataclass
class Variable:
    """A variable in plain units. It has `values` or `bounds`, unless it is observed. An end may be "far" or "-far"."""

    name: str
    role: str
    unit: str = units.SHARE
    values: Sequence[Value] | None = None
    bounds: tuple[Value, Value] | None = None
    by: str | None = None
    # For a continuous latent: expressions for the places where anything in the model may jump or bend.
    # For a continuous counterfactual: the ends of what a policy allows.
    knots: list[str] = field(default_factory=list)
    # For a continuous latent: whether the support pins it, so that it may have mass on a threshold.
    is_pinned: bool = False
    # For a parameter: the settings that the LP tries one by one. With none, it is a column of the LP.
    candidates: list[Settings] = field(default_factory=list)
    # For a parameter: the latents whose thresholds it shifts.
    moves: tuple[str, ...] = ()
    # For an observed variable: the condition outside which it is missing.
    only_where: str | None = None


@dataclass(frozen=True)
class Quantity:
    """An expression with its unit."""

    text: str
    unit: str = units.SHARE


@dataclass
class Case:
    """A population and a model, which the features fill in step by step."""

    seed: int
    random: np.random.Generator
    features: set[str] = field(default_factory=set)

    # The population: its columns, weights, and true parameters.
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    theta: Settings = field(default_factory=dict)
    outcome_kind: str = ""
    top: int = 1  # outcomes lie in [0, top]
    shocks: tuple[str, ...] = ()
    law: Law | None = None
    exogenous: list[str] = field(default_factory=list)  # latents that are jointly independent of z, given x

    # The model.
    variables: dict[str, Variable] = field(default_factory=dict)
    support: list[str] = field(default_factory=list)
    restrictions: list[Restriction] = field(default_factory=list)
    counterfactual_support: list[str] = field(default_factory=list)
    treated_at: Callable[[str], str] | None = None  # the condition for treatment at some value of the instrument
    equilibrium_at: Callable[[str, str, str], list[str]] | None = None  # the same for both players of a game
    objective: Quantity = Quantity("0")
    objective_where: str | None = None
    policies: list[Settings] = field(default_factory=lambda: [{}])

    # How it is handed over.
    units_by_name: dict[str, units.Unit] = field(default_factory=lambda: dict.fromkeys(units.NAMES, units.Unit()))
    far: float = np.inf
    weighting: str = "counts"
    has_a_row_for_each_person: bool = False

    inexact_because: list[str] = field(default_factory=list)

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.random.integers(len(options))]

    def pick_by_odds(self, odds: Mapping[Option, float]) -> Option:
        chances = np.array(list(odds.values())) / sum(odds.values())
        return list(odds)[self.random.choice(len(odds), p=chances)]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def use_one(self, odds: Mapping[Callable[..., Option], float], *arguments: Any) -> Option:
        """Apply one of some features, at random among those that suit the case."""
        remaining = dict(odds)
        while remaining:
            feature = self.pick_by_odds(remaining)
            earlier_features = set(self.features)
            try:
                result = feature(self, *arguments)
            except Unsuitable:
                self.features = earlier_features
                del remaining[feature]
            else:
                self.features.add(feature.__name__.replace("_", " "))
                return result
        raise Unsuitable

    def declare(self, variable: Variable) -> None:
        self.variables[variable.name] = variable

    def mark_inexact(self, reason: str) -> None:
        self.inexact_because.append(reason)

    def of_role(self, role: str) -> list[Variable]:
        return [variable for variable in self.variables.values() if variable.role == role]

    def levels(self, column: str) -> list[Value]:
        return np.unique(self.columns[column]).tolist()

    def entries(self, variable: Variable) -> list[str]:
        """The keys of a parameter or policy in the settings."""
        if variable.by is None:
            return [variable.name]
        return [entry(variable.name, level) for level in self.levels(variable.by)]

    @property
    def people(self) -> Points:
        by = {variable.name: variable.by for variable in self.variables.values() if variable.by}
        return Points(columns=self.columns, shares=self.weights / self.weights.sum(), settings=self.theta, by=by)

    def satisfies(self, restriction: Restriction) -> bool:
        people = self.people
        excess = restriction.rows(people) @ people.shares
        if restriction.is_equality:
            excess = np.abs(excess)
        return bool(excess.max() <= ROUNDING)

    def expressions(self) -> list[str]:
        texts = [*self.support, *self.counterfactual_support, self.objective.text, self.objective_where or "1"]
        for restriction in self.restrictions:
            texts += restriction.expressions()
        return texts

    def matters_by_value(self, name: str) -> bool:
        texts = self.expressions()
        for counterfactual in self.of_role("counterfactual"):
            texts += counterfactual.knots
        return any(name in names_by_value(text) for text in texts)

    def are_compared(self, latents: Sequence[str]) -> bool:
        return len(latents) > 1 and any(compares(text, latents) for text in self.expressions())

    def partly_independent(self, latents: Sequence[str]) -> list[Independence]:
        """The statements of independence that hold just one of these latents."""
        statements = [restriction for restriction in self.restrictions if isinstance(restriction, Independence)]
        return [statement for statement in statements if len(set(statement.latents) & set(latents)) == 1]
