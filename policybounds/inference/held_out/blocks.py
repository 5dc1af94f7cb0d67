"""The sample in blocks. Each is scored under multipliers that were chosen on the block before it."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from policybounds.compiler.sample.features import Features
from policybounds.inference.noise.levels import Levels

# With three in a circle, no two choose for each other, so their errors are uncorrelated. More would lack more levels.
BLOCKS = 3
# With fewer clusters in a block, its multipliers would rest on too few.
_FEWEST_CLUSTERS = 5 * BLOCKS
# Where parting the groups would leave blocks without some levels, two groups a block have to do.
_FEWEST_GROUPS = 2 * BLOCKS


@dataclass(frozen=True, eq=False)
class Blocks:
    """
    Attributes
    ----------
    counts : by block and row, its observations.
    has_all_cells : whether the cells that nobody is in are listed too.
    """

    levels: Levels
    counts: np.ndarray
    has_all_cells: bool

    @classmethod
    def of(cls, levels: Levels, seed: int, has_all_cells: bool) -> Blocks | None:
        """None if the sample has too few clusters to be divided."""
        random, clusters = np.random.default_rng([seed, _fingerprint(levels.features)]), levels.features.sample.clusters
        if clusters is None:
            return cls(levels, _by_observation(levels, random), has_all_cells)
        if clusters.max() + 1 < _FEWEST_CLUSTERS:
            return None
        return cls(levels, _by_cluster(levels, clusters, random), has_all_cells)


def _fingerprint(features: Features) -> int:
    """Rows are sorted by their values, so one stream of random numbers would split all samples alike, and bias them.

    It goes by ranks, so that units change nothing.
    """
    ranks = [np.unique(column.values, return_inverse=True)[1] for column in features.sample.columns.values()]
    return zlib.crc32(np.array([features.observations, *ranks], dtype=np.int64).tobytes())


def _by_observation(levels: Levels, random: np.random.Generator) -> np.ndarray:
    """Each level is dealt out evenly. A small family in which some level cannot reach every block stays together."""
    sizes, family = levels.observations.astype(np.int64), levels.family
    turn = (np.arange(BLOCKS)[:, None] + random.integers(BLOCKS, size=len(sizes))) % BLOCKS
    wanted = sizes // BLOCKS + (turn < sizes % BLOCKS)
    is_small = np.bincount(family, sizes) <= sizes.sum() / _FEWEST_CLUSTERS
    stays_together = (is_small & (np.bincount(family, sizes < BLOCKS) > 0))[family]
    block = (random.permutation(len(is_small)) % BLOCKS)[family]
    wanted[:, stays_together] = (sizes * (np.arange(BLOCKS)[:, None] == block))[:, stays_together]

    left = levels.features.observations.astype(np.int64)
    counts = np.zeros((BLOCKS, len(left)))
    by_level = np.split(np.argsort(levels.of_row, kind="stable"), np.cumsum(np.bincount(levels.of_row))[:-1])
    for level, rows in enumerate(by_level):
        for own, size in zip(counts, wanted[:, level], strict=True):
            drawn = random.multivariate_hypergeometric(left[rows], size)
            own[rows] = drawn
            left[rows] -= drawn
    return counts


def _by_cluster(levels: Levels, clusters: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Clusters that a family compares stay together, as matched pairs must, if there are enough such groups.

    Otherwise each level's clusters are dealt out evenly.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import

    seen, count = levels.features.is_seen, clusters.max() + 1
    places = clusters[seen], levels.family[levels.of_row[seen]]
    meets = sparse.csr_array((np.ones(len(places[0])), places))
    groups, group = connected_components(meets @ meets.T, directed=False)
    level = np.zeros(count, dtype=int)
    level[clusters[seen]] = levels.of_row[seen]
    is_dealt_evenly = np.bincount(level)[level].min() >= BLOCKS
    if groups >= (_FEWEST_CLUSTERS if is_dealt_evenly else _FEWEST_GROUPS):
        block = (random.permutation(groups) % BLOCKS)[group][clusters]
    else:
        block = (np.argsort(np.lexsort((random.random(count), level))) % BLOCKS)[clusters]
    return levels.features.observations * (np.arange(BLOCKS)[:, None] == block)
