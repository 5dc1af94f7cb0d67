"""The values that columns could have in rows that the sample lacks."""

from functools import cached_property

import numpy as np

from policybounds.compiler import inspection
from policybounds.compiler.arrays import number_groups
from policybounds.compiler.empty.scopes import Scope
from policybounds.compiler.empty.values.combinations import is_listed, unknowns_in
from policybounds.compiler.empty.values.declared import OTHER, declared_values, is_named, other_outcomes
from policybounds.compiler.empty.values.ties import Ties
from policybounds.compiler.empty.values.unreached import reaching_values
from policybounds.compiler.sample.cells import is_continuous
from policybounds.compiler.sample.features import Features
from policybounds.errors import DataError, ModelError
from policybounds.language.expressions import Expression
from policybounds.language.model import Model
from policybounds.language.operators import CONDITIONS


class Candidates:
    """The values that columns may take in a row that was not seen, in the sample's own codes."""

    def __init__(self, model: Model, features: Features, scope: Scope) -> None:
        self._model, self._features, self._scope = model, features, scope
        self._declared_by_name: dict[str, np.ndarray] = {}

    def of(self, name: str) -> np.ndarray:
        """A continuous column stands at its least and greatest values."""
        column, node, scope = self._features.sample.columns[name], self._model[name], self._scope
        shown, varies = self._shown(name), is_continuous(self._features, node)
        if self._has_levels(node):
            return shown
        if varies and not scope.with_ends:
            listed = self._declared(name) if scope.beyond_continuous else shown
            return np.union1d(shown, [listed.min(initial=shown[0]), listed.max(initial=shown[-1])])
        values = np.union1d(shown, [*self._declared(name), *self._reaching(name)])
        if scope.keeps_to_range and len(shown) > 1 and not column.is_text and node.key not in self._named:
            return values[(shown[0] <= values) & (values <= shown[-1])]
        if len(values) > 1:
            return values
        if column.is_text:
            return np.union1d(values, self._other_label(name))
        return np.union1d(values, other_outcomes(self._model, node, values[0]))

    def is_outcome(self, name: str) -> bool:
        """Whether the model itself gives it values."""
        node = self._model[name]
        return bool(declared_values(self._model, node, self._features, with_ends=False)) or self._ties.is_reported(node)

    def _shown(self, name: str) -> np.ndarray:
        features, node, condition = self._features, self._model[name], self._model.variables[name].only_where
        values = features.sample.columns[name].values[features.kept].astype(float)
        # What such a column reads as where it is missing is no value of its own.
        is_real = np.ones(len(values), dtype=bool) if condition is None else features.truth(condition)
        values = values[is_real]
        if not is_continuous(features, node):
            return np.unique(values)
        own = [f for f in features.all if f.variables == node.variables and not is_continuous(features, f)]
        kind, member = number_groups([features[f][is_real] for f in own], len(values))
        low, high = values[member], values[member]
        np.minimum.at(low, kind, values)
        np.maximum.at(high, kind, values)
        return np.union1d(low, high)

    def _declared(self, name: str) -> np.ndarray:
        if name not in self._declared_by_name:
            self._declared_by_name[name] = self._from_declarations(name)
        return self._declared_by_name[name]

    def _from_declarations(self, name: str) -> np.ndarray:
        column, node = self._features.sample.columns[name], self._model[name]
        by_label = {label: code for code, label in column.labels.items()}
        codes = []
        for value in declared_values(self._model, node, self._features, self._scope.with_ends):
            if value in by_label:
                codes.append(by_label[value])
            elif not isinstance(value, str) and not column.is_text:
                codes.append(value)
        return np.append(codes, self._ties.values(node))

    def _reaching(self, name: str) -> np.ndarray:
        column, features = self._features.sample.columns[name], self._features
        try:
            found = reaching_values(self._model, features, self._model[name], known=self._known, tried=self._tried)
        except (DataError, ModelError):  # the support has no value at some that were tried, so only the solved count
            return np.zeros(0)
        if not column.is_text:
            return found
        return np.array([code for code, label in column.labels.items() if features.code(label) in found])

    def _known(self, column: Expression) -> np.ndarray:
        """As features, in which labels have other codes than in the sample."""
        shown = np.unique(self._features[column]).astype(float)
        if column.op != "variable" or self._has_levels(column):
            return shown
        return np.union1d(shown, self._as_features(column, self._declared(column.payload.name)))

    def _tried(self, column: Expression) -> np.ndarray:
        """What solving gives, the latents' own values, and one that nothing names."""
        if column.op != "variable" or self._has_levels(column):
            return np.zeros(0)
        if self._features.is_text(column):
            return self._as_features(column, self._other_label(column.payload.name))
        supports = [own for own in inspection.supports_with_latents(self._model) if column.payload in own.variables]
        latents = [own for own in unknowns_in(supports).values() if is_listed(own) and own.kind == "number"]
        listed = [value for latent in latents for value in latent.payload.values]
        return np.array([*self._ties_of_any.values(column), *listed, self._known(column).max() + 1])

    def _as_features(self, column: Expression, codes: np.ndarray) -> np.ndarray:
        own = self._features.sample.columns[column.payload.name]
        return np.array([self._features.code(own.labels[code]) for code in codes]) if own.is_text else codes

    def _other_label(self, name: str) -> np.ndarray:
        return np.array([code for code, label in self._features.sample.columns[name].labels.items() if label == OTHER])

    def _has_levels(self, column: Expression) -> bool:
        """Whether it keeps to the sample's values, since each has a moment or a parameter of its own."""
        levels = self._levels
        if self._scope.new_levels and not is_continuous(self._features, column):
            variables = self._model.variables.values()
            levels = [level for variable in variables for level in variable.by if level.key == column.key]
        return any(column.variables <= level.variables for level in levels)

    @cached_property
    def _named(self) -> set[bytes]:
        """The columns whose numbers are names of categories."""
        supports = self._model.without()
        supports.statements = self._model.section("support")
        columns = (self._model[name] for name in self._features.sample.columns)
        return {column.key for column in columns if is_named(supports, self._features, column)}

    @cached_property
    def _ties(self) -> Ties:
        return Ties(self._model, self._features, self._scope, categories=self._named | self._in_levels)

    @cached_property
    def _ties_of_any(self) -> Ties:
        return Ties(self._model, self._features, self._scope, categories=self._in_levels)

    @cached_property
    def _levels(self) -> list[Expression]:
        """A condition, as in `given=y > 0`, leaves its columns free on either side."""
        return [level for level, _place in inspection.groupings(self._model) if level.op not in CONDITIONS]

    @cached_property
    def _in_levels(self) -> set[bytes]:
        return {self._model[variable.name].key for level in self._levels for variable in level.variables}
