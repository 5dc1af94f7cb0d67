"""Assertions that the property tests share."""

import pytest

TOLERANCE = 1e-6


def assert_ends(found, expected):
    assert (found.lower, found.upper) == pytest.approx(tuple(expected), abs=TOLERANCE), f"{found}\n{expected}"


def assert_sharp(found, expected, status="sharp"):
    assert_ends(found, expected)
    assert found.attained == pytest.approx(tuple(expected), abs=TOLERANCE), f"{found}\n{expected}"
    assert found.status == status, str(found)


def assert_within(inner, outer):
    assert outer[0] - TOLERANCE <= inner[0] and inner[1] <= outer[1] + TOLERANCE, f"{inner} is not in {outer}"
