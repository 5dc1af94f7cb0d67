"""Vertices and rays, against a search over all sets of active constraints in exact arithmetic."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from policybounds.compiler.geometry.polyhedra import vertices_and_rays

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
