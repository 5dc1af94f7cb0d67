"""Generators of polyhedral cones, by Motzkin's double description method."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from policybounds.compiler.scales import least_gap
from policybounds.errors import TooLarge
from policybounds.numerics import ROUNDING, VERTEX_ROUNDING
from policybounds.runtime import check_time

_MAX_RAYS = 20_000
# A vertex's rounding grows as differences shrink beside the largest number. Down to this ratio it stays tolerable.
_LEAST_FLOAT_GAP = 1e-3


class Generators(NamedTuple):
    """A polyhedron is the convex hull of its vertices plus the cone of its rays. A line counts as two rays."""

    vertices: np.ndarray
    rays: np.ndarray
    active: np.ndarray
    """By vertex and constraint: whether it holds with equality there."""


class Cone(NamedTuple):
    """A cone's extreme rays, and a basis of the lines that it holds."""

    rays: np.ndarray
    lines: np.ndarray
    tight: np.ndarray
    """By ray and constraint: whether it holds with equality there."""


class Differences(NamedTuple):
    """Directions u[plus] - u[minus]."""

    plus: np.ndarray
    minus: np.ndarray


def vertices_and_rays(normals: np.ndarray, limits: np.ndarray) -> Generators:
    """The generators of {u: normals @ u <= limits}."""
    # A power of two divides without rounding.
    size = 2 ** np.ceil(np.log2(np.abs(limits).max(initial=0) or 1.0))
    # Starting from the box would make all its corners, only for the comparisons to cut them off.
    order = np.argsort(-np.count_nonzero(normals, axis=1), kind="stable")
    constraints = np.vstack([-np.eye(1, 1 + normals.shape[1]), np.column_stack([-limits / size, normals])[order]])
    if min(least_gap(limits), least_gap(normals)) < _LEAST_FLOAT_GAP:
        # A near vertex is found as a mixture of far ones, which floating point would lose.
        constraints = np.vectorize(Fraction, otypes=[object])(constraints)
    rays, lines, tight = cone_generators(constraints)
    is_vertex = rays[:, 0] > 0
    return Generators(
        vertices=size * (rays[is_vertex, 1:] / rays[is_vertex, :1]).astype(float),
        rays=np.vstack([rays[~is_vertex], lines, -lines])[:, 1:].astype(float),
        active=tight[is_vertex, 1:][:, np.argsort(order)],
    )


def cone_generators(constraints: np.ndarray, equalities: int = 0) -> Cone:
    """Of {x: constraints @ x <= 0}, in floats or in fractions. The last `equalities` rows are equal."""
    size = constraints.shape[1]
    lines = np.eye(size, dtype=constraints.dtype)
    rays, tight = lines[:0], np.zeros((0, 0), dtype=bool)
    for done, row in enumerate(constraints):
        on_rays, on_lines = _dot(rays, row), _dot(lines, row)
        if on_lines.any():
            pivot = np.abs(on_lines).argmax()
            step = lines[pivot] / on_lines[pivot]
            lines = np.delete(_combine(lines, -on_lines[:, None] * step), pivot, axis=0)
            rays = np.vstack([_combine(rays, -on_rays[:, None] * step), -step])
            tight = np.vstack([tight, np.ones(done, dtype=bool)])
            on_rays = np.append(np.zeros(len(on_rays)), -1)
        else:
            outside, inside = _adjacent_pairs(tight, on_rays, size - len(lines))
            joined = _combine(rays[inside] * on_rays[outside, None], -rays[outside] * on_rays[inside, None])
            rays = np.vstack([rays, joined / np.abs(joined).max(axis=1, keepdims=True, initial=0)])
            tight = np.vstack([tight, tight[inside] & tight[outside]])
            on_rays = np.append(on_rays, np.zeros(len(joined)))
        kept = on_rays == 0 if done >= len(constraints) - equalities else on_rays <= 0
        rays, tight = rays[kept], np.column_stack([tight, on_rays == 0])[kept]
    return Cone(rays, lines, tight)


@lru_cache(maxsize=256)
def circuits(directions: tuple[tuple[float, ...], ...]) -> np.ndarray:
    """The minimal w >= 0 with w @ directions = 0. {u: directions @ u < b} is non-empty iff all have w @ b > 0."""
    matrix = np.array(directions)
    if (graph := as_differences(matrix)) is not None:
        return _cycles(graph)
    return cone_generators(np.vstack([-np.eye(len(matrix)), matrix.T]), equalities=matrix.shape[1]).rays


def as_differences(directions: np.ndarray) -> Differences | None:
    """With one more coordinate that is always zero, a limit on one coordinate is a limit on a difference too."""
    padded = np.column_stack([directions, -directions.sum(axis=1)])
    if np.isin(padded, (-1, 0, 1)).all() and (np.abs(padded).sum(axis=1) == 2).all():
        return Differences(plus=padded.argmax(axis=1), minus=padded.argmin(axis=1))
    return None


def _cycles(graph: Differences) -> np.ndarray:
    """The circuits of differences are the cycles of their graph. Each is found from its lowest coordinate."""
    edges, nodes = np.eye(len(graph.plus), dtype=bool), np.eye(graph.plus.max() + 1, dtype=bool)
    start = end = np.arange(len(nodes))
    used, visited, found = np.zeros((len(nodes), len(edges)), dtype=bool), nodes, []
    while len(start):
        path, edge = np.nonzero(end[:, None] == graph.plus)
        reached = graph.minus[edge]
        closes = reached == start[path]
        found.append(used[path[closes]] | edges[edge[closes]])
        _check(sum(map(len, found)))
        goes_on = (reached > start[path]) & ~visited[path, reached]
        path, edge = path[goes_on], edge[goes_on]
        _check(len(path) / len(nodes))
        start, end = start[path], graph.minus[edge]
        used, visited = used[path] | edges[edge], visited[path] | nodes[end]
    return np.vstack(found).astype(float)


def _adjacent_pairs(tight: np.ndarray, side: np.ndarray, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The rays on opposite sides of a constraint that span an edge: no third ray is tight wherever both are."""
    outside, inside = np.flatnonzero(side > 0), np.flatnonzero(side < 0)
    _check(len(outside) * len(inside) / 2000)
    flags = tight.astype(np.float32)
    first, second = np.nonzero(flags[outside] @ flags[inside].T >= dimension - 2)
    outside, inside = outside[first], inside[second]
    _check(len(outside) * len(tight) / 200_000)
    adjacent = np.zeros(len(outside), dtype=bool)
    for start in range(0, len(outside), 1000):
        check_time()
        part = slice(start, start + 1000)
        shared = flags[outside[part]] * flags[inside[part]]
        adjacent[part] = (shared @ flags.T == shared.sum(axis=1, keepdims=True)).sum(axis=1) == 2
    _check(adjacent.sum())
    return outside[adjacent], inside[adjacent]


def _check(work: float) -> None:
    check_time()
    if work > _MAX_RAYS:
        raise TooLarge("The comparisons tie too many continuous latents together. Use fewer, or give them values=.")


def _dot(generators: np.ndarray, row: np.ndarray) -> np.ndarray:
    values = generators @ row
    # Fractions add no rounding to that of the constraints themselves.
    tolerance = ROUNDING if row.dtype == object else VERTEX_ROUNDING
    return np.where(np.abs(values) <= tolerance * (np.abs(generators) @ np.abs(row)), 0 * values, values)


def _combine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + b if a.dtype == object else np.where(np.abs(a + b) <= VERTEX_ROUNDING * np.abs(a), 0.0, a + b)
