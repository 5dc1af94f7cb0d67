"""Assertions that the property tests share."""

import numpy as np
import pytest

TOLERANCE = 1e-6


def assert_ends(found, expected):
    assert (found.lower, found.upper) == pytest.approx(tuple(expected), abs=TOLERANCE), f"{found}\n{expected}"


def assert_sharp(found, expected, status="sharp"):
    assert_ends(found, expected)
    assert found.attained == pytest.approx(tuple(expected), abs=TOLERANCE), f"{found}\n{expected}"
    assert found.status == status, str(found)


def assert_agrees(found, expected, may_be_outer, status="sharp"):
    """Sharp; or, where that is allowed, wider with no state claimed."""
    if may_be_outer and np.isnan(found.attained).all():
        assert_within(expected, (found.lower, found.upper))
        assert found.status != "sharp"
    else:
        assert_sharp(found, expected, status)


def assert_within(inner, outer):
    assert outer[0] - TOLERANCE <= inner[0] and inner[1] <= outer[1] + TOLERANCE, f"{inner} is not in {outer}"
