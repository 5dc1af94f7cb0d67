"""The sample that a model needs, from a user's table."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from policybounds.compiler.inspection import expressions_of, needs
from policybounds.compiler.sample.features import Features
from policybounds.data import Column, Need, Sample, load
from policybounds.errors import DataError, ModelError, keyword
from policybounds.language.model import Model

# What a column reads as where it is missing.
MISSING = 0
_NONRESPONSE = (
    "To bound over whatever they might be, use pb.models.missing_outcome or pb.models.lee_bounds, or declare the "
    "column with m.observed_with_gaps."
)


def read(
    model: Model,
    data: Any,
    missing: str,
    may_have_gaps: Collection[str] = (),
    more: Collection[str] = (),
    **roles: str | None,
) -> Sample:
    """`roles` name the columns of counts, weights, clusters, units and periods, as `load` takes them.

    The variables in `may_have_gaps` keep their missing values, and `more` names further columns of numbers.
    """
    check_gaps_are_guarded(model)
    used = needs(model)
    used |= {name: replace(used[name], allow_missing=True) for name in may_have_gaps}
    remedy = _NONRESPONSE
    if roles.get("unit") is not None:
        remedy = f"A unit without a row for a period has missing values there. {remedy}"
    wanted = _columns_to_load(model, used) | dict.fromkeys(more, Need(numeric=True))
    sample = load(data, wanted, missing=missing, gap_remedy=remedy, **roles)

    columns = {name: sample.columns[name] for name in more}
    for name in used:
        if (marked := model.variables[name].marks) is None:
            columns[name] = sample.columns[name]
        else:
            columns[name] = Column((~np.isnan(sample.columns[marked].values)).astype(np.int8))
    return _with_gaps_filled(model, replace(sample, columns=columns), missing)


def check_gaps_are_guarded(model: Model) -> None:
    """The objective must have the condition itself, whatever the support has."""
    objective = [part for statement in model.section("objective") for part in statement.expressions()]
    for user, expressions in (("model", expressions_of(model)), ("objective", objective)):
        stated = frozenset().union(*(expression.variables for expression in expressions))
        for variable in model.of_role("observed"):
            if variable.marks and variable not in stated and model.variables[variable.marks] in stated:
                raise ModelError(
                    f"The {user} uses {variable.marks} but never {variable.name}, so a gap would count as a value of "
                    "0. Use it under the condition that m.observed_with_gaps returns, as in pb.implies(responded, ...) "
                    "or where=responded; or use the latent that it reports."
                )


def _columns_to_load(model: Model, used: dict[str, Need]) -> dict[str, Need]:
    """Those that are used; and those that are read only for their gaps, or to see that the data have their period."""
    read_names = {model.variables[name].marks or name for name in used}
    panel_columns = {model.variables[name].column for name in read_names} - {None}
    marked, loaded = {model.variables[name].marks for name in used}, {}
    for variable in model.of_role("observed"):
        if variable.name in read_names or variable.column in panel_columns:
            need = used.get(variable.name, Need(allow_missing=True, allow_infinite=True))
            reads_gaps = variable.name in marked
            loaded[variable.name] = replace(need, column=variable.column, period=variable.period, reads_gaps=reads_gaps)
    return loaded


def _with_gaps_filled(model: Model, sample: Sample, missing: str) -> Sample:
    """A column declared with `only_where=` may be missing where that condition fails, and reads as `MISSING`."""
    columns = dict(sample.columns)
    lacking = np.zeros(sample.rows, dtype=bool)
    for name, column in sample.columns.items():
        condition = model.variables[name].only_where if name in model.variables else None
        if condition is not None and (gaps := np.isnan(column.values)).any():
            features = Features(Model(), replace(sample, counts=None, weights=None))
            lacking |= gaps & features.truth(condition)
            if lacking.any() and missing != "drop":
                remedy = f"Fill them in, or pass {keyword('missing', 'drop')}."
                features.fail(lacking, f"lack {name} although {condition} holds. {remedy}")
            columns[name] = replace(column, values=np.where(gaps, MISSING, column.values))
    if not lacking.any():
        return replace(sample, columns=columns)
    kept = (~lacking).astype(np.int64)
    if sample.counts is not None:
        kept *= sample.counts
    sample = replace(sample, columns=columns, counts=kept, dropped=sample.dropped + int(lacking.sum()))
    if not np.any(sample.masses()):
        raise DataError("No rows are left once those with missing values are dropped.")
    return sample
