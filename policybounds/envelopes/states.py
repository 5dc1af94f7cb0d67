"""States as users see them: θ, masses on points of the latent space, and multipliers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.cells import has_many_values
from policybounds.compiler.compiler import Compiler
from policybounds.compiler.polyhedra import vertices_and_rays
from policybounds.envelopes.costs import Solution, State
from policybounds.envelopes.deferred import Deferred
from policybounds.report import Result, Summary

# An LP's optimum may lie on the boundary of an open set. Reported points move this far towards its middle.
_INWARDS = 1e-9


class ReachedState(Result):
    """A state that reaches one end of `attained`.

    Attributes
    ----------
    value : the objective in this state.
    """

    def __init__(self, solution: Solution, sign: int, compiler: Compiler) -> None:
        state = solution.state
        assert state is not None
        self.value = sign * solution.value + 0.0
        self._theta = Deferred(".theta", partial(_shown_theta, state, compiler))
        self._multipliers = Deferred(".multipliers", partial(_multipliers_frame, solution, compiler))
        self._masses = Deferred(
            ".masses", partial(atoms_frame, state, compiler, sign), is_carried=partial(_is_of_a_table, compiler)
        )

    @property
    def theta(self) -> dict[str, Any]:
        """The parameters: {name: value}, or {name: {level: value}}."""
        return self._theta()[0]

    @property
    def masses(self) -> pd.DataFrame:
        """One row an atom: the data, a value of each latent and counterfactual, the objective there, and its mass.

        A continuous latent's value is its mean over the atom, or any point where that makes no difference.
        """
        return self._masses()

    @property
    def multipliers(self) -> pd.DataFrame:
        """μλ for each moment, on the paper's scale: positive where the moment's upper end binds."""
        return self._multipliers()

    def to_frame(self) -> pd.DataFrame:
        return self.masses.copy()

    def summary(self) -> Summary:
        by_slot = self._theta()[1]
        notes = ("θ: " + ", ".join(f"{name} = {value:.4g}" for name, value in by_slot.items()),)
        shown = self.masses.copy() if self._masses.is_available else pd.DataFrame()
        for name, values in shown.select_dtypes(float).items():
            shown[name] = values.where(values.abs() > 10 * _INWARDS * values.abs().max(), 0.0)
        return Summary("State", (f"value {self.value:.4g}",), shown, notes if by_slot else ())


def _shown_theta(state: State, compiler: Compiler) -> tuple[dict[str, Any], dict[str, float]]:
    """θ by variable and level, and by the name of each slot."""
    theta, layout = theta_of(state, compiler), compiler.parameters
    return layout.show(theta), dict(zip(layout.names, theta.tolist(), strict=True))


def _multipliers_frame(solution: Solution, compiler: Compiler) -> pd.DataFrame:
    assert solution.state is not None
    program, found = solution.state.program, solution.multipliers
    moments = program.moments
    names = [compiler.moments[index].name for index in moments.statement]
    scaled = np.nan if found is None else found / moments.paper_scale(program.cells.shares)
    return pd.DataFrame({"statement": names, "moment": moments.level, "multiplier": scaled})


def _is_of_a_table(compiler: Compiler) -> bool:
    """Whether atoms stand for cells of a table. Those of a continuous column give away the values of some rows."""
    return not any(has_many_values(compiler.features, feature) for feature in compiler.features.all)


def theta_of(state: State, compiler: Compiler) -> np.ndarray:
    """The state's θ, with its thresholds strictly in their order."""
    program, theta = state.program, state.theta.copy()
    moving = np.flatnonzero(program.domain.free & compiler.parameters.mask(compiler.compared | compiler.boxed))
    if len(moving):
        used = [program.moments.parameter_entries.slot, *(payoff.low_parameters.slot for payoff in program.payoffs)]
        step = _INWARDS if np.isin(moving, np.concatenate(used)).any() else 1.0
        theta[moving] += step * (program.domain.interior(moving) - theta)[moving]
    return theta


def atoms_frame(state: State, compiler: Compiler, sign: int = 0) -> pd.DataFrame:
    """The atoms that have mass. With a sign, also the outcomes of the first payoff that were chosen."""
    program, features = state.program, compiler.features
    columns, cells, table = program.columns, program.cells, program.columns.table
    is_point = columns.is_point[state.column]
    keys = [columns.cell[state.column], columns.atom[state.column], *state.features[:, 1:].T, state.option]
    number, example = number_groups(keys, len(state.column))
    mass = np.bincount(number, state.mass * is_point, len(example))
    present = mass > 1e-13
    example, column = example[present], state.column[example[present]]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(number, state.mass * values, len(mass))[present] / mass[present]

    frame: dict[str, Any] = {}
    for feature in features.all:
        if feature.key in cells.position:
            frame[str(feature)] = state.features[example, 1 + cells.position[feature.key]]
        else:
            frame[str(feature)] = features.show(feature, cells.value(feature)[columns.cell[column]])
    theta = theta_of(state, compiler)
    symbols = np.column_stack([state.features, np.tile(theta[table.symbols.moving], (len(state.column), 1))])
    points = interior_points(state, example, symbols[example])
    finite = table.finite
    for latent in compiler.model.of_role("latent"):
        if latent.values:
            positions = finite[latent][columns.row[column]] if latent in finite else np.zeros(len(column), dtype=int)
            frame[latent.name] = [latent.values[max(position, 0)] for position in positions]
            continue
        k = table.space.latents.index(latent)
        frame[latent.name] = points[:, k]
        if k in columns.coordinates:
            chosen = mean((columns.coordinates[k][state.column] * symbols).sum(axis=1))
            is_needed = columns.of_rows(columns.needed[k])[column]
            frame[latent.name] = np.where(is_needed, chosen + _INWARDS * (points[:, k] - chosen), points[:, k])
    if sign and program.payoffs:
        payoff = program.payoffs[0]
        for variable, codes in payoff.outcomes.items():
            shown = dict(zip(features.codes(variable).tolist(), variable.values or (), strict=True))
            frame[variable.name] = [shown.get(code, code) for code in codes[state.option[example], column].tolist()]
        terms = payoff.low_parameters
        on_theta = np.bincount(terms.cell, terms.value * theta[terms.slot], len(cells))[columns.cell[column]]
        frame["objective"] = mean((payoff.low[state.option, state.column] * state.features).sum(axis=1)) + on_theta
    if columns.released.any():
        frame["released"] = columns.released[column]
    return pd.DataFrame({**frame, "mass": mass[present]})


def interior_points(state: State, entries: np.ndarray, symbols: np.ndarray) -> np.ndarray:
    """A point inside the region of each of some entries of a state."""
    columns = state.program.columns
    space, column = columns.table.space, state.column[entries]
    regions = columns.table.regions.take(columns.row[column])
    pieces = [
        p.pieces.take(piece[columns.atom[column]])
        for p, piece in zip(columns.atoms.partitions, columns.atoms.piece, strict=True)
    ]
    points = np.zeros((len(entries), len(space.latents)))
    for latents in dict.fromkeys(map(space.component, range(len(space.latents)))):
        known: dict[bytes, np.ndarray] = {}
        for row in range(len(entries)):
            normals, forms = map(
                np.concatenate, zip(*(part.halfspaces(row, latents) for part in (regions, *pieces)), strict=True)
            )
            limits = forms @ symbols[row]
            if (key := normals.tobytes() + limits.tobytes()) not in known:
                vertices, rays, _ = vertices_and_rays(normals, limits)
                known[key] = (
                    vertices.mean(axis=0) + rays.sum(axis=0) * (np.abs(vertices).max() or 1.0)
                    if len(vertices)
                    else np.nan * normals[0]
                )
            points[row, list(latents)] = known[key]
    return points
