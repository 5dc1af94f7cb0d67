"""Samples drawn from a model at given parameters, with a stated selection among its equilibria."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from policybounds.bounds.policies import PolicySpace, slot_values
from policybounds.compiler import inspection
from policybounds.compiler.empty.values.declared import declared_values
from policybounds.compiler.laws import frozen_law
from policybounds.compiler.sample.cells import Cells
from policybounds.compiler.sample.features import Features
from policybounds.compiler.sample.slots import Slots, reads_elsewhere
from policybounds.data import Column, Need, Sample, load
from policybounds.data.frames import as_frame
from policybounds.errors import DataError, ModelError, TooLarge, did_you_mean
from policybounds.language.expressions import Expression, Variable, conjuncts
from policybounds.language.laws import Law, Logistic, Normal, Uniform
from policybounds.language.model import Model, Statement
from policybounds.language.moments import Independence, Moment
from policybounds.language.operators import CONDITIONS
from policybounds.numerics import NEGLIGIBLE

SELECTIONS = ("random", "first", "last")
# Each combination of the outcomes' values is tried on every row.
MAX_COMBINATIONS = 4096


def simulated(model: Model, theta: Any, data: Any, seed: int, selection: str, policy: Any) -> pd.DataFrame:
    if selection not in SELECTIONS:
        raise ModelError(f"There is no selection {selection!r}. {did_you_mean(selection, SELECTIONS)}")
    frame, random = as_frame(data), np.random.default_rng(seed)
    laws = [s.body for s in model.section("moment") if isinstance(s.body, Independence) and s.body.law]
    support = model.section("support")
    outcomes = [v for v in _read_by(support, model) if v.role == "observed" and v.name not in frame.columns]
    if not outcomes and policy is None:
        raise DataError("data has every column that the support reads, so there is none to draw. Drop the outcomes.")
    later = [] if policy is None else [*model.section("counterfactual support"), *model.section("objective")]
    rows = _Rows(model, _given(model, frame, [*support, *later], outcomes, laws))
    rows.set_parameters(theta)
    for body in laws:
        rows.draw(body, random)
    rows.solve(support, outcomes, selection, random)
    drawn = {variable.name: rows.shown(variable) for variable in outcomes}
    if policy is not None:
        rows.set_policy(policy)
        counterfactuals = [variable for variable in _read_by(later, model) if variable.role == "counterfactual"]
        rows.solve(model.section("counterfactual support"), counterfactuals, selection, random)
        drawn |= {variable.name: rows.shown(variable) for variable in counterfactuals}
        if model.section("objective"):
            drawn["objective"] = rows.objective()
        if taken := [name for name in drawn if name in frame.columns]:
            raise DataError(f'data has a column "{taken[0]}" already, which the policy\'s results would replace.')
    return frame.assign(**drawn)


class _Rows:
    """A sample that gains a column for each variable as it gets its values."""

    def __init__(self, model: Model, sample: Sample) -> None:
        self._model, self._sample = model, sample
        self._nodes = inspection.nodes(inspection.expressions_of(model), into_data=False)
        for node in self._nodes:
            if node.op == "spline" or reads_elsewhere(node):
                raise ModelError(f"simulate reads each parameter and policy at the row's own level, and so not {node}.")
        labels = [label for column in sample.columns.values() for label in column.labels.values()]
        labels += [value for v in model.variables.values() for value in v.values or () if isinstance(value, str)]
        labels += [node.payload for node in self._nodes if node.op == "constant" and node.kind == "text"]
        self._sample = replace(sample, first_labels=tuple(dict.fromkeys(labels)))

    def set_parameters(self, theta: Any) -> None:
        layout = self._layout("parameter")
        values = self._model.fixed | slot_values(layout, theta)
        if missing := [name for name in layout.names if name not in values]:
            raise ModelError(
                f'theta does not set "{missing[0]}". Give every parameter: {", ".join(layout.names[:12])}.'
            )
        self._set_by_level(layout, np.array([values[name] for name in layout.names]))
        for statement in self._model.section("moment"):
            if isinstance(statement.body, Moment) and not statement.body.mean.terms:
                excess = self._features()[statement.body.mean.offset]
                if (np.abs(excess) if statement.body.equality else excess).max() > NEGLIGIBLE:
                    raise ModelError(f'theta breaks "{statement.name}": {statement.body}.')

    def set_policy(self, policy: Any) -> None:
        layout = self._layout("policy")
        self._set_by_level(layout, PolicySpace(layout).parse(policy))

    def draw(self, body: Independence, random: np.random.Generator) -> None:
        assert body.law is not None
        arguments = [float(self._features()[argument][0]) for argument in body.law.arguments]
        shocks = _shocks(body.law, arguments, (self._sample.rows, len(body.latents)), random)
        for latent, values in zip(body.variables, shocks.T, strict=True):
            if latent.name in self._sample.columns:
                raise ModelError(f"{latent.name} has two laws, so it cannot be drawn. Keep one.")
            self._set(latent, Column(values))

    def solve(
        self, statements: Sequence[Statement], unknowns: Sequence[Variable], selection: str, random: np.random.Generator
    ) -> None:
        """Give the unknowns values that meet the statements. Those that an equation defines follow from the others."""
        conditions = [part for statement in statements for part in conjuncts(statement.body)]
        searched, defined = _definitions(conditions, unknowns)
        options = [self._values_of(variable) for variable in searched]
        if prod(map(len, options)) > MAX_COMBINATIONS:
            raise TooLarge(f"The outcomes have {prod(map(len, options)):,} combinations, past {MAX_COMBINATIONS:,}.")
        count = np.zeros(self._sample.rows)
        chosen = {variable: np.zeros(self._sample.rows) for variable in unknowns}
        for combination in product(*options):
            for variable, code in zip(searched, combination, strict=True):
                self._set_codes(variable, np.full(self._sample.rows, code))
            for variable, expression in defined:
                self._set_codes(variable, self._features()[expression].astype(float))
            features = self._features()
            holds = np.logical_and.reduce([np.ones(len(count), dtype=bool), *map(features.truth, conditions)])
            for variable, _expression in defined:
                holds &= self._is_allowed(variable, features)
            count += holds
            # Replacing the kept one with a chance of one in the count so far makes each equally likely.
            takes = {"first": count == 1, "last": holds, "random": random.random(len(count)) * count < 1}[selection]
            for variable, values in chosen.items():
                np.copyto(values, features[self._model[variable.name]], where=holds & takes)
        if not count.all():
            names = ", ".join(dict.fromkeys(f'"{statement.name}"' for statement in statements))
            self._features().fail(count == 0, f"have no equilibrium at these parameters: no outcome meets {names}.")
        for variable, values in chosen.items():
            self._set_codes(variable, values)

    def shown(self, variable: Variable) -> np.ndarray:
        features, node = self._features(), self._model[variable.name]
        codes = features[node].astype(float)
        if features.is_text(node):
            return features.decode(node, codes)
        if variable.only_where is not None and not (is_present := features.truth(variable.only_where)).all():
            return np.where(is_present, codes, np.nan)
        return codes.astype(np.int64) if (codes == np.round(codes)).all() else codes

    def objective(self) -> np.ndarray:
        """NaN outside the event that it conditions on."""
        features, target = self._features(), self._model.target
        values = features[target.integrand].astype(float)
        return values if target.where is None else np.where(features.truth(target.where), values, np.nan)

    def _features(self) -> Features:
        return Features(Model(), self._sample)

    def _layout(self, role: Any) -> Slots:
        variables = self._model.of_role(role)
        for variable in variables:
            if lacking := [
                v.name for column in variable.by for v in column.variables if v.name not in self._sample.columns
            ]:
                raise DataError(
                    f"{variable.name} has a value for each level of {lacking[0]}, so data needs that column."
                )
        features = self._features()
        levels = [features[column] for variable in variables for column in variable.by]
        return Slots(variables, [], Cells(features, [], keys=levels or [np.zeros(features.rows, dtype=int)]))

    def _set_by_level(self, layout: Slots, vector: np.ndarray) -> None:
        features = layout.features
        for variable in layout.variables:
            levels = [features[column].astype(float) for column in variable.by]
            self._set(variable, Column(vector[layout.locate(self._model[variable.name], levels, features.rows)]))

    def _set(self, variable: Variable, column: Column) -> None:
        self._sample = replace(self._sample, columns={**self._sample.columns, variable.name: column})

    def _set_codes(self, variable: Variable, codes: np.ndarray) -> None:
        labels = self._sample.first_labels
        first = self._features().code(labels[0]) if labels else np.inf
        if variable.role == "observed" and codes[0] >= first:
            self._set(variable, Column(codes - first, dict(enumerate(labels)), is_text=True))
        else:
            self._set(variable, Column(codes))

    def _values_of(self, variable: Variable) -> list[float]:
        features = self._features()
        values: Any = variable.values
        if variable.role == "observed":
            values = declared_values(self._model, self._model[variable.name], features=None, with_ends=False)
        if not values:
            remedy = "Give it as a column of data" if variable.role == "observed" else "Give it values="
            raise ModelError(
                f"The model neither lists the values of {variable.name} nor says what it equals. {remedy}."
            )
        return sorted(features.code(value) for value in values)

    def _is_allowed(self, variable: Variable, features: Features) -> np.ndarray | bool:
        values = features[self._model[variable.name]]
        if variable.values:
            return np.isin(values, features.codes(variable))
        return variable.bounds is None or (variable.bounds[0] <= values) & (values <= variable.bounds[1])


def _read_by(statements: Sequence[Statement], model: Model) -> list[Variable]:
    used = frozenset().union(*(part.variables for statement in statements for part in statement.expressions()))
    return [variable for variable in model.variables.values() if variable in used]


def _given(
    model: Model,
    frame: pd.DataFrame,
    statements: Sequence[Statement],
    outcomes: Sequence[Variable],
    laws: Sequence[Independence],
) -> Sample:
    """The observed columns that are no outcomes, and the latents that have no law."""
    with_law = {latent for body in laws for latent in body.variables}
    by = {
        v for own in model.variables.values() for column in own.by for v in column.variables if v.name in frame.columns
    }
    if taken := sorted(latent.name for latent in with_law if latent.name in frame.columns):
        raise DataError(f"{taken[0]} is drawn from its law, but data has a column of that name too. Drop the column.")
    needs = {}
    for variable in dict.fromkeys([*_read_by(statements, model), *by]):
        if variable.role == "latent" and variable not in with_law and variable.name not in frame.columns:
            raise DataError(f"The latent {variable.name} has no law, and data has no column of that name. Give it one.")
        if variable.role in ("observed", "latent") and variable not in with_law and variable not in outcomes:
            needs[variable.name] = Need(numeric=variable.kind == "number")
    if not len(frame):
        raise DataError("data has no rows. Give one for each unit to draw.")
    sample = load(frame, needs) if needs else Sample({}, frame.index)
    features = Features(Model(), sample)
    for name in needs:
        variable, values = model.variables[name], features[model[name]]
        is_outside = variable.values and ~np.isin(values, features.codes(variable))
        if variable.bounds:
            is_outside = (values < variable.bounds[0]) | (values > variable.bounds[1])
        if np.any(is_outside):
            features.fail(np.asarray(is_outside), f"give {name} a value that its declaration does not allow.")
    return sample


def _definitions(
    conditions: Sequence[Expression], unknowns: Sequence[Variable]
) -> tuple[list[Variable], list[tuple[Variable, Expression]]]:
    """The unknowns to search over; and in order, those that equal an expression of the rest, with that expression."""
    equations = [
        (left.payload, right)
        for condition in conditions
        if condition.op == "eq"
        for left, right in (condition.args, condition.args[::-1])
        if left.op == "variable" and left.payload in unknowns and right.op not in CONDITIONS
    ]
    searched = [variable for variable in unknowns if all(variable is not own for own, _ in equations)]
    defined: list[tuple[Variable, Expression]] = []
    while waiting := [v for v in unknowns if v not in searched and all(v is not own for own, _ in defined)]:
        ready = [(own, right) for own, right in equations if own in waiting and not right.variables & set(waiting)]
        if ready:
            defined.append(ready[0])
        else:
            searched.append(waiting[0])
    return [variable for variable in unknowns if variable in searched], defined


def _shocks(law: Law, arguments: Sequence[float], shape: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    if isinstance(law, Normal):
        corr, mean, scale = arguments
        matrix = law.matrix(shape[1])
        matrix = np.where(np.eye(shape[1], dtype=bool), 1.0, corr) if matrix is None else matrix
        return mean + scale * random.multivariate_normal(np.zeros(shape[1]), matrix, shape[0], method="eigh")
    if isinstance(law, Uniform):
        if not arguments[0] < arguments[1]:
            raise ModelError(f"At theta, {law} is from {arguments[0]:g} to {arguments[1]:g}, which holds no number.")
        return random.uniform(arguments[0], arguments[1], shape)
    return random.logistic(size=shape) if isinstance(law, Logistic) else frozen_law(law).rvs(shape, random_state=random)
