"""Function-valued parameters, in a B-spline basis: their values, their integrals and their shapes."""

from __future__ import annotations

from math import comb
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from policybounds.compiler.arrays import number_groups, rank_within, snapped
from policybounds.errors import ModelError
from policybounds.language.curves import Shape
from policybounds.numerics import ACCUMULATED_ROUNDING, MAX_NONZEROS, check_size

if TYPE_CHECKING:
    from policybounds.compiler.evaluation.evaluator import Evaluator

# The change to the Bernstein basis loses digits as the degree grows, and steps between its coefficients lose more.
_CONVERSION_ROUNDING = 1e-11
_STEP_ROUNDING = 1e-9


class Polynomial(NamedTuple):
    """A polynomial on [0, 1] that is affine in a few slots of θ."""

    slots: np.ndarray
    coefficients: np.ndarray
    """In the Bernstein basis, each as a constant and then a slope for each of the slots."""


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


def shape_polynomials(shape: Shape, evaluator: Evaluator) -> list[Polynomial]:
    """Those that must not be negative."""
    slots, functions = evaluator.symbols.slots, [function for _, function in shape.curve.terms]
    breaks = np.unique(np.concatenate([slots.breaks[function] for function in functions]))
    degree = max(function.degree or 0 for function in functions)
    nodes = (1 - np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    # By row of data, piece between two breaks, coefficient and slot.
    row_slots, values = _forms(shape, evaluator, breaks[:-1, None] + np.diff(breaks)[:, None] * nodes)
    pieces = _interpolated(nodes, values)
    rows, width = len(values), values.shape[-1]
    jumps = np.zeros((rows, 0, width))
    if shape.rising:
        jumps = snapped(pieces[:, 1:, 0] - pieces[:, :-1, -1], np.abs(pieces[:, 1:, 0]), _STEP_ROUNDING)
        pieces = snapped(np.diff(pieces, axis=2), np.abs(pieces[:, :, 1:]), _STEP_ROUNDING)
    # A line is nonnegative if its two coefficients are, so each of those is a constant polynomial of its own.
    count = pieces.shape[2] if shape.pointwise and pieces.shape[2] > 2 else 1
    found: dict[tuple[bytes, bytes], Polynomial] = {}
    for stack, length in ((pieces, count), (jumps, 1)):
        for own_slots, own in zip(row_slots, stack, strict=True):
            for coefficients in own.reshape(-1, length, width):
                is_used = coefficients[:, 1:].any(axis=0)
                if is_used.any() or coefficients[:, 0].any():
                    polynomial = Polynomial(own_slots[is_used], coefficients[:, np.append(True, is_used)] + 0.0)
                    found.setdefault((polynomial.slots.tobytes(), polynomial.coefficients.tobytes()), polynomial)
    return list(found.values())


def bernstein(degree: int, points: np.ndarray) -> np.ndarray:
    """By point and basis polynomial."""
    k, t = np.arange(degree + 1), points[:, None]
    return np.array([comb(degree, j) for j in k]) * t**k * (1 - t) ** (degree - k)


def _interpolated(nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The Bernstein coefficients of polynomials with these values, which run along the last axis but one.

    At a high degree each coefficient is inexact, but their errors cancel in the curve. Setting only some of them to
    zero would undo that, so they are tidied only where the curve stays as it is.
    """
    to_values = bernstein(len(nodes) - 1, nodes)
    coefficients = np.linalg.solve(to_values, values)
    tidy = snapped(coefficients, np.abs(np.linalg.inv(to_values)) @ np.abs(values), _CONVERSION_ROUNDING)
    change = np.abs(to_values @ tidy - values).max(axis=-2, keepdims=True)
    is_same = change <= ACCUMULATED_ROUNDING * np.abs(values).max(axis=-2, keepdims=True)
    return np.where(is_same, tidy, coefficients)


def _forms(shape: Shape, evaluator: Evaluator, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct row of the data that a curve uses: the slots that it reads, and its values at some points.

    A value is a constant and then a slope for each of the row's own slots, so its size does not grow with the levels.
    """
    table, cells = evaluator.table, evaluator.cells
    columns = [node for node in shape.curve(0).walk(into_data=False) if node.is_data]
    evaluator.make_discrete(columns)
    rows = np.unique(cells.levels(columns)[0][table.cell], return_index=True)[1]
    constants = np.zeros((len(rows), points.size))
    readings = []
    for k, point in enumerate(points.ravel()):
        if not (value := evaluator.value(shape.curve(point))).is_exact:
            raise ModelError(f'"{table.statement}" restricts a curve whose parameters enter the model nonlinearly.')
        constants[:, k] = table.full(value.low.constant)[rows]
        for symbol, slope in value.low.slopes.items():
            readings.append(
                np.broadcast_arrays(np.arange(len(rows)), k, table.slots(symbol)[rows], table.full(slope)[rows])
            )
    if not readings:
        return np.zeros((len(rows), 0), dtype=int), constants.reshape(len(rows), *points.shape, 1)
    row, point, slot, slope = map(np.concatenate, zip(*readings, strict=True))

    pair, example = number_groups([row, slot], len(row))
    place = rank_within(row[example])
    width = place.max() + 1
    check_size(len(rows) * points.size * width, 2 * MAX_NONZEROS, "coefficients", table.statement)
    row_slots = np.zeros((len(rows), width), dtype=int)
    row_slots[row[example], place] = slot[example]
    forms = np.zeros((len(rows), points.size, 1 + width))
    forms[:, :, 0] = constants
    np.add.at(forms, (row, point, 1 + place[pair]), slope)
    return row_slots, forms.reshape(len(rows), *points.shape, 1 + width)
