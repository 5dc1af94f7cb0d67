"""Vertices and rays, against a search over all sets of active constraints in exact arithmetic."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

import policybounds as pb
from designs import large
from policybounds.compiler.geometry.polyhedra import circuits, vertices_and_rays

SIDES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, -1], [-1, 1]], dtype=float)


def corners(normals, limits):
    rows = [[Fraction(number) for number in (*normal, limit)] for normal, limit in zip(normals, limits, strict=True)]
    found = set()
    for (a, b, e), (c, d, f) in combinations(rows, 2):
        if determinant := a * d - b * c:
            x, y = (e * d - b * f) / determinant, (a * f - e * c) / determinant
            if all(p * x + q * y <= limit for p, q, limit in rows):
                found.add((float(x), float(y)))
    return np.array(sorted(found))


@pytest.mark.parametrize("top", 10.0 ** np.arange(1, 13))
@pytest.mark.parametrize("is_pinned", [False, True])
def test_no_corner_is_lost_at_any_ratio_of_limits(top, is_pinned):
    random = np.random.default_rng(0)
    for near, gap in random.uniform(0.1, 1, (10, 2)):
        limits = np.array([near if is_pinned else top, -near, top, top, gap, top])
        vertices = vertices_and_rays(SIDES, limits).vertices
        expected = corners(SIDES, limits)
        assert len(vertices) == len(expected)
        assert np.isclose(vertices[:, None], expected, rtol=1e-12, atol=0).all(axis=2).any(axis=0).all()


def test_a_half_plane_has_a_line_and_a_ray():
    found = vertices_and_rays(np.array([[1.0, 0.0]]), np.array([2.0]))
    assert found.vertices[:, 0].tolist() == [2]
    assert sorted(map(tuple, np.sign(found.rays))) == [(-1, 0), (0, -1), (0, 1)]


@pytest.mark.parametrize("seed", range(10))
def test_the_circuits_of_differences_are_those_of_any_directions(seed):
    points = np.vstack([np.eye(4), np.zeros(4)])
    lines = np.array([a - b for a, b in combinations(points, 2)])[np.random.default_rng(seed).permutation(10)[:7]]
    directions = np.vstack([lines, -lines])
    # Doubled, they are no longer differences, and have the same circuits.
    found, expected = (circuits(tuple(map(tuple, factor * directions))) for factor in (1, 2))
    assert sorted(map(tuple, found)) == sorted(map(tuple, expected / expected.max(axis=1, keepdims=True)))


@pytest.mark.parametrize(("goods", "vectors"), [(7, 30), (7, 100), (12, 5)])
def test_too_many_goods_are_refused_before_a_policy_cuts_their_regions(goods, vectors, monkeypatch):
    model, table, policy, _truth = large.demand(goods, vectors)
    monkeypatch.delattr("policybounds.compiler.passes.Outcomes")
    with pytest.raises(pb.TooLarge):
        pb.Problem(model, table, counts="n").bounds(policy)


def test_too_many_prices_are_refused_before_bins_cut_their_regions(monkeypatch):
    model, table, policy, _truth = large.demand(goods=4, vectors=250)
    monkeypatch.delattr("policybounds.compiler.geometry.partitions.Partition.meeting")
    with pytest.raises(pb.TooLarge):
        pb.Problem(model, table, counts="n").bounds(policy)
