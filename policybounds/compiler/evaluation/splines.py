"""Function-valued parameters, in a B-spline basis: their values, their integrals and their shapes."""

from __future__ import annotations

from math import comb
from typing import TYPE_CHECKING

import numpy as np

from policybounds.compiler.arrays import MAX_NONZEROS, check_size, distinct_rows, snapped
from policybounds.errors import ModelError
from policybounds.language.curves import Shape

if TYPE_CHECKING:
    from policybounds.compiler.evaluation.evaluator import Evaluator

# The change to the Bernstein basis loses digits as the degree grows, and steps between its coefficients lose more.
_CONVERSION_ROUNDING = 1e-11
_STEP_ROUNDING = 1e-9


def basis(breaks: np.ndarray, degree: int, points: np.ndarray, integrated: bool) -> np.ndarray:
    """By point and basis function: the function there, or its integral from 0. `breaks` run from 0 to 1."""
    from scipy.interpolate import BSpline  # slow to import

    knots = np.pad(breaks, degree, mode="edge")
    functions = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
    distinct, number = np.unique(points, return_inverse=True)
    # A point may miss its own knot by rounding, which must not tie in the next piece.
    nearest = breaks[np.searchsorted((breaks[:-1] + breaks[1:]) / 2, distinct)]
    distinct = np.where(np.abs(distinct - nearest) < 1e-11, nearest, distinct)
    return (functions.antiderivative() if integrated else functions)(distinct)[number]


def shape_polynomials(shape: Shape, evaluator: Evaluator) -> list[np.ndarray]:
    """Polynomials on [0, 1] that must not be negative, as Bernstein coefficients by [constant, slots of θ]."""
    slots, functions = evaluator.symbols.slots, [function for _, function in shape.curve.terms]
    breaks = np.unique(np.concatenate([slots.breaks[function] for function in functions]))
    degree = max(function.degree or 0 for function in functions)
    nodes = (1 - np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    to_bernstein = np.linalg.inv(bernstein(degree, nodes))
    # By row of data, piece between two breaks, coefficient and slot.
    values = _forms(shape, evaluator, breaks[:-1, None] + np.diff(breaks)[:, None] * nodes)
    pieces = snapped(to_bernstein @ values, np.abs(to_bernstein) @ np.abs(values), _CONVERSION_ROUNDING)
    jumps = np.zeros((0, 1, values.shape[-1]))
    if shape.rising:
        jumps = snapped(pieces[:, 1:, 0] - pieces[:, :-1, -1], np.abs(pieces[:, 1:, 0]), _STEP_ROUNDING)
        jumps = jumps.reshape(-1, 1, values.shape[-1])
        pieces = snapped(np.diff(pieces, axis=2), np.abs(pieces[:, :, 1:]), _STEP_ROUNDING)
    count = pieces.shape[2] if shape.pointwise and pieces.shape[2] > 2 else 1
    found = []
    for stack in (pieces.reshape(-1, count, values.shape[-1]), jumps):
        flat = stack.reshape(len(stack), stack.shape[1] * stack.shape[2])
        found += [stack[k] for k in distinct_rows(flat)[1] if flat[k].any()]
    return found


def bernstein(degree: int, points: np.ndarray) -> np.ndarray:
    """By point and basis polynomial."""
    k, t = np.arange(degree + 1), points[:, None]
    return np.array([comb(degree, j) for j in k]) * t**k * (1 - t) ** (degree - k)


def _forms(shape: Shape, evaluator: Evaluator, points: np.ndarray) -> np.ndarray:
    """The curve at some points, as forms in θ, for each distinct row of the data that it uses."""
    table, cells, width = evaluator.table, evaluator.cells, 1 + len(evaluator.symbols.slots)
    columns = [node for node in shape.curve(0).walk(into_data=False) if node.is_data]
    evaluator.make_discrete(columns)
    rows = np.unique(cells.levels(columns)[0][table.cell], return_index=True)[1]
    check_size(len(rows) * points.size * width, 2 * MAX_NONZEROS, "coefficients", table.statement)
    forms = np.zeros((len(rows), points.size, width))
    for k, point in enumerate(points.ravel()):
        if not (value := evaluator.value(shape.curve(point))).is_exact:
            raise ModelError(f'"{table.statement}" restricts a curve whose parameters enter the model nonlinearly.')
        forms[:, k, 0] = table.full(value.low.constant)[rows]
        for symbol, slope in value.low.slopes.items():
            forms[np.arange(len(rows)), k, 1 + table.slots(symbol)[rows]] += table.full(slope)[rows]
    return forms.reshape(len(rows), *points.shape, width)
