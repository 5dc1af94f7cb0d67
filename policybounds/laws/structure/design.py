"""The roles of a model's variables, and its sample as a table of levels by outcomes.

A *level* is a value of the columns in the law's `of=`. An *outcome* is a value of all other columns. A *stratum* is a
level with a value of the finite latents in `of=`, such as a fixed effect: within one, the shocks have their law.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.empty.scopes import FOR_A_LAW
from policybounds.compiler.empty.values.candidates import Candidates
from policybounds.compiler.sample.cells import is_continuous
from policybounds.compiler.sample.features import Features
from policybounds.data import Column, Sample
from policybounds.language.expressions import Expression, Variable
from policybounds.language.model import Model
from policybounds.language.moments import Independence, Moment
from policybounds.laws.unsuitable import Unsuitable

# Each combination of the discrete variables is evaluated by itself, at about a millisecond.
MAX_ASSIGNMENTS = 5000
_MAX_TABLE = 20_000_000

Assignment = Mapping[Variable, float]
"""A code for each of some discrete variables."""


class Design:
    """
    Attributes
    ----------
    mixed, hidden : the finite latents in `of=`; and the others, which may depend on the shocks in any way.
    outcomes : a row for each, with the codes of `endogenous`.
    level, outcome : of each of the sample's rows.
    masses : each row's weight. They add up to the effective number of observations.
    counts : the same by level and outcome.
    types : how many strata each level has. They are consecutive.
    """

    def __init__(self, compiler: Compiler) -> None:
        self.compiler, model, features = compiler, compiler.model, compiler.features
        self.statement = _only_law(model)
        body = model.section("moment")[self.statement].body
        self.law, self.shocks = body.law, body.variables
        self.conditions: tuple[Expression, ...] = body.of
        self.mixed: list[Variable] = [latent.payload for latent in body.of_latents]
        latents = _used(model, "latent")
        if strays := [latent.name for latent in latents if latent.bounds and latent not in self.shocks]:
            raise Unsuitable(f"the continuous latent {strays[0]} has no law")
        self.hidden = [latent for latent in latents if latent.values and latent not in self.mixed]
        self.endogenous = _endogenous(model, self.conditions)

        self.level, self.member = number_groups([features[column] for column in self.conditions], features.rows)
        self.outcomes, self.outcome = self._outcomes()
        self._type_codes = np.array(list(product(*map(features.codes, self.mixed))))
        self.types = len(self._type_codes)
        if len(self.member) * self.types * len(self.outcomes) > _MAX_TABLE:
            raise Unsuitable(f"its levels and outcomes make over {_MAX_TABLE:,} cells")
        masses = np.ones(features.rows) if features.masses is None else features.masses
        self.masses = masses * (features.effective_size / masses.sum())
        shape = len(self.member), len(self.outcomes)
        cell = np.ravel_multi_index((self.level, self.outcome), shape)
        self.counts: np.ndarray = np.bincount(cell, self.masses, prod(shape)).reshape(shape)
        self._strata = self._strata_sample()

    @property
    def strata(self) -> int:
        return self._strata.rows

    def features(self, assignment: Assignment, policy: np.ndarray | None = None) -> Features:
        """Evaluates, in each stratum, whatever involves no shock and no parameter."""
        columns = dict(self._strata.columns)
        for variable, code in assignment.items():
            own = columns.get(variable.name, Column(np.zeros(0)))
            # A user's function may index an array with a column.
            kind = own.values.dtype if float(code).is_integer() else float
            columns[variable.name] = replace(own, values=np.full(self.strata, code, dtype=kind))
        layout = self.compiler.policies
        for variable in layout.variables if policy is not None else ():
            assert policy is not None
            by = [self.by_stratum(self.compiler.features[column]) for column in variable.by]
            columns[variable.name] = Column(policy[layout.locate(self.compiler.model[variable.name], by, self.strata)])
        return Features(Model(), replace(self._strata, columns=columns))

    def by_stratum(self, by_row: np.ndarray) -> np.ndarray:
        """Something that is the same for all rows of a level."""
        return np.repeat(by_row[self.member], self.types)

    def assignments(self, variables: Sequence[Variable]) -> list[Assignment]:
        """Every combination of some finite variables."""
        codes = [self.compiler.features.codes(variable).tolist() for variable in variables]
        if prod(map(len, codes)) > MAX_ASSIGNMENTS:
            raise Unsuitable(f"its finite variables have over {MAX_ASSIGNMENTS:,} combinations")
        return [dict(zip(variables, own, strict=True)) for own in product(*codes)]

    def frame(self, level: np.ndarray, outcome: np.ndarray) -> pd.DataFrame:
        """Some cells, as users write them."""
        features, model = self.compiler.features, self.compiler.model
        columns = {str(c): features.show(c, features[c][self.member[level]].astype(float)) for c in self.conditions}
        for variable, codes in zip(self.endogenous, self.outcomes[outcome].T, strict=True):
            column = self.compiler.sample.columns[variable.name]
            shown = (
                [column.labels[code] for code in codes]
                if column.is_text
                else features.show(model[variable.name], codes)
            )
            columns[variable.name] = shown
        return pd.DataFrame(columns, index=range(len(level)))

    def _outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        model, features = self.compiler.model, self.compiler.features
        candidates, values = Candidates(model, features, FOR_A_LAW), []
        for variable in self.endogenous:
            if is_continuous(features, model[variable.name]):
                raise Unsuitable(f"{variable.name} is continuous, and not in the law's of=")
            if variable.only_where is not None:
                raise Unsuitable(f"{variable.name} may be missing")
            values.append(candidates.of(variable.name))
        if prod(map(len, values)) > MAX_ASSIGNMENTS:
            raise Unsuitable(f"the columns outside the law's of= have over {MAX_ASSIGNMENTS:,} combinations")
        outcome = np.zeros(features.rows, dtype=int)
        for variable, own in zip(self.endogenous, values, strict=True):
            codes = self.compiler.sample.columns[variable.name].values[features.kept]
            outcome = outcome * len(own) + np.searchsorted(own, codes)
        return np.array(list(product(*values))).reshape(prod(map(len, values)), len(values)), outcome

    def _strata_sample(self) -> Sample:
        model, features, sample = self.compiler.model, self.compiler.features, self.compiler.sample
        columns = {
            name: replace(column, values=self.by_stratum(column.values[features.kept]))
            for name, column in sample.columns.items()
        }
        for latent, codes in zip(self.mixed, self._type_codes.T, strict=True):
            columns[latent.name] = Column(np.tile(codes, len(self.member)))
        estimates = {}
        for node in inspection.nodes(inspection.expressions_of(model)):
            if node.op == "estimated" or (node.op == "bins" and node.variables & set(self.endogenous)):
                raise Unsuitable(f"{node} is estimated from the sample")
            if node.op == "bins":
                estimates[node.key] = self.by_stratum(features[node])
        index = pd.Index(self.by_stratum(np.asarray(features.index)))
        return Sample(columns, index, first_labels=features.labels, estimates=estimates)


def _only_law(model: Model) -> int:
    """Its place among the moments. The others may restrict parameters only."""
    moments = model.section("moment")
    laws = [k for k, s in enumerate(moments) if isinstance(s.body, Independence) and s.body.law]
    if not laws:
        raise Unsuitable("it has no law")
    for place, statement in enumerate(moments):
        is_a_limit = isinstance(statement.body, Moment) and not statement.body.mean.terms
        if place != laws[0] and not is_a_limit:
            raise Unsuitable(f'"{statement.name}" restricts the distribution too, beside the law')
    return laws[0]


def _used(model: Model, role: str) -> list[Variable]:
    used = frozenset().union(*(expression.variables for expression in inspection.expressions_of(model)))
    return [variable for variable in model.variables.values() if variable.role == role and variable in used]


def _endogenous(model: Model, conditions: Sequence[Expression]) -> list[Variable]:
    """The columns that the model reads other than through the expressions in `of=`."""
    known = {condition.key for condition in conditions}
    found, seen, stack = set(), set(), inspection.expressions_of(model)
    while stack:
        node = stack.pop()
        if node.key in known or node.key in seen:
            continue
        seen.add(node.key)
        if node.op == "variable" and node.payload.role == "observed":
            found.add(node.payload)
        stack.extend(node.args)
    for condition in conditions:
        if shared := condition.variables & found:
            raise Unsuitable(f"of= holds {condition}, but not {min(variable.name for variable in shared)} itself")
    for variable in model.variables.values():
        if any(column.variables & found for column in variable.by):
            raise Unsuitable(f"{variable.name} has levels of a column that is not in the law's of=")
    return [variable for variable in model.of_role("observed") if variable in found]
