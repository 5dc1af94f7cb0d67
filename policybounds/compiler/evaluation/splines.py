"""Function-valued parameters, in a B-spline basis: their values, their integrals and their shapes."""

from __future__ import annotations

from collections.abc import Sequence
from math import comb
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from policybounds.compiler.arrays import snapped
from policybounds.errors import ModelError
from policybounds.language.curves import Shape
from policybounds.language.expressions import Expression, Variable
from policybounds.numerics import ACCUMULATED_ROUNDING, MAX_NONZEROS, check_size

if TYPE_CHECKING:
    from policybounds.compiler.evaluation.evaluator import Evaluator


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
    row_slots, pieces, jumps = _pieces(shape, evaluator)
    width = pieces.shape[-1]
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


def implied_ends(shapes: Sequence[Shape], evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray]:
    """Limits on the coefficients of the functions that some shapes keep between two numbers.

    For any knots, those of a spline of order k are at most k·2ᵏ times its largest value (Scherer and Shadrin 1999).
    """
    table, layout = evaluator.table, evaluator.symbols.slots
    least, most = np.full(len(layout), -np.inf), np.full(len(layout), np.inf)
    for shape in shapes:
        offset = evaluator.value(shape.curve.offset).low
        if shape.rising or len(shape.curve.terms) > 1 or offset.slopes:
            continue
        ((factor, function),) = shape.curve.terms
        weight = table.full(evaluator.value(factor).low.constant)
        limit = -table.full(offset.constant) / weight
        first = _first_slots(function, evaluator)
        np.maximum.at(least, first[weight > 0], limit[weight > 0])
        np.minimum.at(most, first[weight < 0], limit[weight < 0])
    lower, upper = np.full(len(layout), -np.inf), np.full(len(layout), np.inf)
    for slot in np.flatnonzero(np.isfinite(least) & np.isfinite(most)):
        function = layout.owner[slot]
        order, own = (function.degree or 0) + 1, slice(slot, slot + layout.width(function))
        middle, half = (least[slot] + most[slot]) / 2, abs(most[slot] - least[slot]) / 2
        lower[own], upper[own] = middle - order * 2**order * half, middle + order * 2**order * half
    return lower, upper


def bernstein(degree: int, points: np.ndarray) -> np.ndarray:
    """By point and basis polynomial."""
    k, t = np.arange(degree + 1), points[:, None]
    return np.array([comb(degree, j) for j in k]) * t**k * (1 - t) ** (degree - k)


def bernstein_pieces(breaks: np.ndarray, degree: int, pieces: np.ndarray) -> np.ndarray:
    """By piece between some points that include the breaks, Bernstein coefficient, and basis function.

    A coefficient is the spline's blossom at its piece's ends. De Boor's rule finds that by convex combinations, so
    it is exact to rounding however short the piece or high the degree.
    """
    knots = np.pad(breaks, degree, mode="edge")
    first = np.searchsorted(breaks, pieces[:-1], side="right") - 1
    order = np.arange(degree + 1)
    # By piece, coefficient, control point, and basis function from the first that is not zero on the piece.
    weights = np.tile(np.eye(degree + 1), (len(first), degree + 1, 1, 1))
    for step in range(1, degree + 1):
        at = np.where(order >= step, pieces[1:, None], pieces[:-1, None])[:, :, None]
        control = first[:, None, None] + order[step:]
        start, stop = knots[control], knots[control + degree + 1 - step]
        share = ((at - start) / (stop - start))[..., None]
        weights = (1 - share) * weights[:, :, :-1] + share * weights[:, :, 1:]
    coefficients = np.zeros((len(first), degree + 1, len(breaks) - 1 + degree))
    np.put_along_axis(coefficients, first[:, None, None] + order, weights[:, :, 0], axis=2)
    return coefficients


def _slope_pieces(breaks: np.ndarray, degree: int, pieces: np.ndarray) -> np.ndarray:
    """As `bernstein_pieces` for the slope, times each piece's length over the degree. `degree` is at least 1."""
    knots = np.pad(breaks, degree, mode="edge")
    steps = (
        np.diff(np.eye(len(breaks) - 1 + degree), axis=0) / (knots[degree + 1 : -1] - knots[1 : -degree - 1])[:, None]
    )
    lower = bernstein_pieces(breaks, degree - 1, pieces) * np.diff(pieces)[:, None, None]
    return np.asarray(snapped(lower @ steps, lower @ np.abs(steps), ACCUMULATED_ROUNDING))


def _elevated(coefficients: np.ndarray, degree: int) -> np.ndarray:
    """The same polynomials, by piece, coefficient and basis function, in the Bernstein basis of a higher degree."""
    for count in range(coefficients.shape[1], degree + 1):
        padded = np.pad(coefficients, ((0, 0), (1, 1), (0, 0)))
        share = (np.arange(count + 1) / count)[:, None]
        coefficients = share * padded[:, :-1] + (1 - share) * padded[:, 1:]
    return coefficients


def _pieces(shape: Shape, evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each distinct row of the data that a curve uses: the slots that it reads, and what must not be negative.

    That is the Bernstein coefficients by piece, and the jumps between pieces. Each is a constant and then a slope for
    each of the row's own slots, so its size does not grow with the levels.
    """
    table, layout, curve = evaluator.table, evaluator.symbols.slots, shape.curve
    columns = [node for node in curve(0).walk(into_data=False) if node.is_data]
    evaluator.make_discrete(columns)
    rows = np.unique(evaluator.cells.levels(columns)[0][table.cell], return_index=True)[1]
    breaks = np.unique(np.concatenate([layout.breaks[function] for _, function in curve.terms]))
    highest = max(function.degree or 0 for _, function in curve.terms)
    degree = max(highest - shape.rising, 0)
    offset = evaluator.value(curve.offset)
    if not offset.is_exact or any(function in evaluator.boxed for _, function in curve.terms):
        raise ModelError(f'"{table.statement}" restricts a curve whose parameters enter the model nonlinearly.')
    width = sum(layout.width(function) for _, function in curve.terms) + len(offset.low.slopes)
    check_size(len(rows) * len(breaks) * (degree + 1) * width, 2 * MAX_NONZEROS, "coefficients", table.statement)

    def by_row(values: Any) -> np.ndarray:
        return table.full(values)[rows]

    # Each term has its slots by row, its weight by row, and its basis by piece, coefficient and slot.
    terms, is_jumping = [], []
    for weight, function in curve.terms:
        own, own_degree = layout.breaks[function], function.degree or 0
        if shape.rising and own_degree:
            on_pieces = _slope_pieces(own, own_degree, breaks) * own_degree / highest
        else:
            on_pieces = bernstein_pieces(own, own_degree, breaks)
        slots = _first_slots(function, evaluator)[rows, None] + np.arange(layout.width(function))
        terms.append((slots, by_row(evaluator.value(weight).low.constant), _elevated(on_pieces, degree)))
        is_jumping += [shape.rising and not own_degree] * layout.width(function)
    level = np.ones((len(breaks) - 1, degree + 1, 1)) * (not shape.rising)
    for symbol, slope in offset.low.slopes.items():
        terms.append((by_row(table.slots(symbol))[:, None], by_row(slope), level))
        is_jumping.append(False)

    row_slots = np.hstack([slots for slots, _, _ in terms])
    slopes = np.concatenate([weight[:, None, None, None] * on_pieces for _, weight, on_pieces in terms], axis=3)
    # Splines of a higher degree than zero are continuous.
    jumps = np.diff(slopes[:, :, 0], axis=1) * is_jumping
    constants = by_row(offset.low.constant)[:, None, None, None] * level
    pieces = np.concatenate([constants, slopes * np.logical_not(is_jumping)], axis=3)
    jumps = np.pad(jumps, ((0, 0), (0, 0), (1, 0)))
    _join_repeated_slots(row_slots, [pieces, jumps])
    return row_slots, pieces, jumps


def _first_slots(function: Variable, evaluator: Evaluator) -> np.ndarray:
    """By row of the table: where its level's coefficients start."""
    table = evaluator.table
    levels = [table.full(evaluator.value(column).low.constant) for column in function.by]
    return evaluator.symbols.slots.locate(Expression("variable", function.by, function), levels, len(table))


def _join_repeated_slots(row_slots: np.ndarray, stacks: list[np.ndarray]) -> None:
    """Where a curve reads a slot twice, as in f + x·f, its first place gets the sum, which may cancel."""
    _, first, number = np.unique(row_slots, axis=1, return_index=True, return_inverse=True)
    for place in np.flatnonzero(first[number] != np.arange(len(number))):
        for stack in stacks:
            kept, repeated = stack[..., 1 + first[number[place]]], stack[..., 1 + place]
            kept[:] = snapped(kept + repeated, np.abs(kept), ACCUMULATED_ROUNDING)
            repeated[:] = 0
