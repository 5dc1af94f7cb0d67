"""How many independent observations show a distribution, if only the smallest of the compared levels does."""

from math import inf

import numpy as np

from policybounds.compiler.arrays import number_groups
from policybounds.compiler.compiler import Compiler
from policybounds.inference.noise.levels import Levels


def effective_size(compiler: Compiler, inside: np.ndarray) -> float:
    """Among the rows that are `inside` some event."""
    features, clusters = compiler.features, compiler.sample.clusters
    observations = features.observations * inside
    if not observations.any():
        return 0.0
    every = Levels.of_moments(compiler)
    masses = observations if features.masses is None else features.masses * inside
    # The people whom a sample misses tend to be those who weigh most.
    heaviest = (masses[inside] / observations[inside]).max()
    evenness = min(1.0, float(masses.sum() / heaviest / observations.sum()))
    sizes = [evenness * _in_rows(levels, observations) for levels in every]
    if clusters is not None:
        sizes += [_in_clusters(levels, masses, clusters[features.kept]) for levels in every]
    return min(sizes)


def _in_rows(levels: Levels, observations: np.ndarray) -> float:
    by_level = np.bincount(levels.of_row, observations, len(levels))
    smallest = np.full(levels.family.max() + 1, inf)
    np.minimum.at(smallest, levels.family[by_level > 0], by_level[by_level > 0])
    shares = np.bincount(levels.family, by_level) / observations.sum()
    return 1 / float((shares**2 / smallest).sum())


def _in_clusters(levels: Levels, masses: np.ndarray, clusters: np.ndarray) -> float:
    """One over the most that a cluster can count for: in each family, its share of the level in which it has most."""
    by_level = np.bincount(levels.of_row, masses, len(levels))
    family_share = np.bincount(levels.family, by_level) / masses.sum()
    cluster = number_groups([clusters], len(clusters))[0]

    part, member = number_groups([cluster, levels.of_row], len(cluster))
    level, owner = levels.of_row[member], cluster[member]
    share_of_level = np.bincount(part, masses) / np.where(by_level > 0, by_level, 1)[level]
    counts_for = share_of_level * family_share[levels.family[level]]

    in_family, first = number_groups([owner, levels.family[level]], len(owner))
    most = np.zeros(len(first))
    np.maximum.at(most, in_family, counts_for)
    return 1 / float(np.bincount(owner[first], most).max())
