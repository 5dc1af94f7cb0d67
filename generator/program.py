"""A case as a program that a user could have written. The checks run this very text."""

from typing import Any

import numpy as np

from generator import units
from generator.case import Case, Variable
from generator.expressions import Points, Settings, entry

IMPORTS = """\
from math import inf, nan

import numpy as np
import pandas as pd

import policybounds as pb
from policybounds import apply, implies, maximum, minimum, select, where
"""


def source(case: Case) -> str:
    """Python that defines the model `m`, its `data`, the `problem`, and some `policies`."""
    lines = [IMPORTS, f"far = {case.far}"]
    for name, unit in case.units_by_name.items():
        if name != units.SHARE:
            lines.append(f"{name} = lambda plain: ({unit.offset} + plain) * {unit.scale}")
    lines += ["", "m = pb.Model()"]
    lines += [_declaration(variable) for variable in case.variables.values()]
    lines += [f"m.support({condition})" for condition in case.support]
    lines += [f"m.moment({restriction.declaration()})" for restriction in case.restrictions]
    lines += [f"m.counterfactual_support({condition})" for condition in case.counterfactual_support]
    lines.append(f"m.objective({case.objective.text}, where={case.objective_where})")
    lines += ["", "data = pd.DataFrame({"]
    lines += [f"    {name!r}: {values.tolist()}," for name, values in _table(case).items()]
    lines.append("})")
    lines.append(f"policies = {[_policy(case, settings) for settings in case.policies]}")
    lines.append(f"problem = pb.Problem(m, data, {case.weighting}='n')")
    return "\n".join(lines)


def run(case: Case) -> dict[str, Any]:
    """The names that the case's program defines."""
    namespace: dict[str, Any] = {}
    exec(source(case), namespace)
    return namespace


def data_rows(case: Case) -> tuple[Points, np.ndarray]:
    """The distinct rows of the observed columns, and the number of each person's row."""
    people = case.people
    observed = [variable.name for variable in case.of_role("observed")]
    row = people.levels(observed)
    first = np.unique(row, return_index=True)[1]
    columns = {name: people.columns[name][first] for name in observed}
    shares = np.bincount(row, weights=people.shares)
    return Points(columns=columns, shares=shares, settings=people.settings, by=people.by), row


def _table(case: Case) -> dict[str, np.ndarray]:
    rows, row = data_rows(case)
    if case.has_a_row_for_each_person:
        rows = case.people
        row = np.arange(len(rows))
    table = {}
    for variable in case.of_role("observed"):
        values = rows.columns[variable.name]
        if variable.unit != units.SHARE:
            values = case.units_by_name[variable.unit].declared(values)
        if variable.only_where:
            values = np.where(rows.evaluate(variable.only_where), values, np.nan)
        table[variable.name] = values
    table["n"] = np.bincount(row, weights=case.weights)
    return table


def _declaration(variable: Variable) -> str:
    arguments = [repr(variable.name)]
    if variable.values is not None:
        values = [units.constant(repr(value), variable.unit) for value in variable.values]
        arguments.append(f"values=[{', '.join(values)}]")
    if variable.bounds is not None:
        ends = [units.constant(end, variable.unit) for end in variable.bounds]
        arguments.append(f"bounds=({', '.join(ends)})")
    if variable.by:
        arguments.append(f"by={variable.by}")
    if variable.only_where:
        arguments.append(f"only_where={variable.only_where}")
    return f"{variable.name} = m.{variable.role}({', '.join(arguments)})"


def _policy(case: Case, settings: Settings) -> dict[str, Any]:
    policy: dict[str, Any] = {}
    for variable in case.of_role("policy"):
        if variable.by:
            policy[variable.name] = {level: settings[entry(variable.name, level)] for level in case.levels(variable.by)}
        else:
            policy[variable.name] = settings[variable.name]
    return policy
