"""How much of the sample one more unit could be, if it were of a kind that the sample lacks."""

import numpy as np

from policybounds.compiler.arrays import is_absent, number_groups
from policybounds.compiler.empty.ranges import marks_empty_cells
from policybounds.compiler.sample.cells import Cells
from policybounds.compiler.sample.features import Features
from policybounds.inference.noise.levels import Levels


def missed_shares(cells: Cells, piece: np.ndarray, levels: Levels, share: np.ndarray) -> np.ndarray:
    """By row. A piece may be empty because its people weigh most, or because they come by the cluster.

    `share` is that of one observation of each row.
    """
    features, clusters = cells.features, cells.features.sample.clusters
    heaviest = np.full(features.rows, share[features.is_seen].max())
    if clusters is None:
        return heaviest
    typical = typical_clusters(features, levels.of_row, share)
    # Nothing shows how a value that nobody in an arm has is spread. A new combination is spread as the others are.
    part = np.where(_has_a_new_value(cells, piece, levels), 1.0, _clumping(cells, levels))
    return np.maximum(heaviest, part * typical[levels.of_row])


class Clumps:
    """The rows of one cluster at one level. Arrays are by row that somebody is in."""

    def __init__(self, level: np.ndarray, cluster: np.ndarray, masses: np.ndarray) -> None:
        self._level, self._masses = number_groups([level], len(level))[0], masses
        self._clump = number_groups([level, cluster], len(level))[0]

    def weight_of_a_far_value(self, influence: np.ndarray) -> float:
        """What the farthest row must weigh to pull as hard as any clump does, as when a firm cuts all wages."""
        means = np.bincount(self._level, self._masses * influence) / np.bincount(self._level, self._masses)
        within = influence - means[self._level]
        farthest = np.abs(within).max()
        return float(np.abs(np.bincount(self._clump, self._masses * within)).max() / farthest) if farthest else 0.0


def typical_clusters(features: Features, group: np.ndarray, share: np.ndarray) -> np.ndarray:
    """For each group of rows: the weight of the cluster that its average person is in, or its own if that is less."""
    clusters, count = features.sample.clusters, group.max() + 1
    assert clusters is not None
    masses = (features.observations * share)[features.is_seen]
    cluster, group = clusters[features.is_seen], group[features.is_seen]
    by_group = np.bincount(group, masses, count)
    own_cluster = np.bincount(group, masses * np.bincount(cluster, masses)[cluster], count)
    return np.minimum(own_cluster / np.where(by_group > 0, by_group, 1), by_group)


def _has_a_new_value(cells: Cells, piece: np.ndarray, levels: Levels) -> np.ndarray:
    """By row: whether it lies beyond a program's threshold, or has a discrete value that nobody in its arm has."""
    features = cells.features
    is_new = cells.is_seen[cells.of_row] & is_absent([piece], features.is_seen)
    for values in (features[feature] for feature in cells.discrete if not marks_empty_cells(feature)):
        is_new |= is_absent([levels.arm_of_row, values], features.is_seen)
    return np.asarray(is_new)


def _clumping(cells: Cells, levels: Levels) -> float:
    """The correlation, within clusters, of the cells of people at one level. It is 1 if the sample cannot tell."""
    features, clusters = cells.features, cells.features.sample.clusters
    assert clusters is not None

    def pairs(*keys: np.ndarray) -> float:
        sizes = np.bincount(number_groups(keys, features.rows)[0], features.observations)
        return float(sizes @ (sizes - 1))

    neighbours = pairs(levels.of_row, clusters)
    strangers = pairs(levels.of_row) - neighbours
    alike_neighbours = pairs(cells.of_row, clusters)
    alike_strangers = pairs(cells.of_row) - alike_neighbours
    if not neighbours or alike_strangers == strangers:
        return 1.0
    by_chance = alike_strangers / strangers
    return (alike_neighbours / neighbours - by_chance) / (1 - by_chance)
