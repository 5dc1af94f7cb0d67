"""How far regions reach in each direction, where their limits are plain numbers.

Arrays are by direction and region. An empty region shows as one that ends, along some line, before it starts.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from policybounds.compiler.geometry.polyhedra import as_differences
from policybounds.compiler.geometry.regions import Space

# Stands for infinity in matrix products, where zero times infinity must be zero.
_UNLIMITED = 1e250
# Work on about this many numbers stays in the processor's cache.
_CHUNK = 100_000


def reach_in(space: Space, latents: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    """The function from limits to reaches, on the directions of one component."""
    vectors = space.vectors(space.directions(latents))[:, latents]
    if (graph := as_differences(vectors)) is not None:
        return partial(_by_shortest_paths, graph.plus, graph.minus)
    circuits = space.circuits(2 * latents[0])[1]
    ways = []
    for direction in range(len(vectors)):
        # A circuit through the opposite direction is a way to add up limits to one on this direction.
        opposite = direction ^ 1
        through = circuits[circuits[:, opposite] > 0]
        weights = through / through[:, [opposite]]
        weights[:, opposite] = 0
        ways.append(weights)
    return partial(_by_circuits, ways)


def _by_shortest_paths(plus: np.ndarray, minus: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For limits on differences, u[plus] - u[minus], by the Floyd–Warshall algorithm."""
    latents = plus.max() + 1
    reach = np.empty(limits.shape)
    for chunk in _chunks(limits, latents**2):
        most = np.full((latents, latents, limits[:, chunk].shape[1]), np.inf)
        most[plus, minus] = limits[:, chunk]
        for via in range(latents):
            most[via, via] = 0
            np.minimum(most, most[:, via, None] + most[None, via], out=most)
        reach[:, chunk] = most[plus, minus]
    return reach


def _by_circuits(ways: list[np.ndarray], limits: np.ndarray) -> np.ndarray:
    limits = np.minimum(limits, _UNLIMITED)
    reach = np.empty(limits.shape)
    for chunk in _chunks(limits, max(map(len, ways))):
        for direction, weights in enumerate(ways):
            reach[direction, chunk] = (weights @ limits[:, chunk]).min(axis=0)
    return np.where(reach > np.sqrt(_UNLIMITED), np.inf, reach)


def _chunks(limits: np.ndarray, numbers_a_region: int) -> list[slice]:
    step = max(1, _CHUNK // numbers_a_region)
    return [slice(start, start + step) for start in range(0, limits.shape[1], step)]
