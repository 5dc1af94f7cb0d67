"""Linear programs and their solutions, in terms that no back end owns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

# How far a point may miss a row, relative to the row's size, unless the program asks for less.
USUAL_TOLERANCE = 1e-7


@dataclass(frozen=True)
class LinearProgram:
    """row_lower <= matrix @ x <= row_upper and lower <= x <= upper. The cost comes with each solve."""

    matrix: sparse.csc_array
    row_lower: np.ndarray
    row_upper: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    units: np.ndarray | None = None
    """Each column's natural size, where that is not 1. Back ends scale by it, so that units change nothing."""
    integer: np.ndarray | None = None
    tolerance: float = USUAL_TOLERANCE
    """How far a point may miss a row, relative to the row's size."""


@dataclass(frozen=True)
class Outcome:
    """What a solve found. A point is reported only after it was checked against the constraints."""

    status: Literal["optimal", "infeasible", "unbounded", "stopped"]
    x: np.ndarray | None = None
    """For an unbounded program, a point some way along a ray that was checked too."""
    duals: np.ndarray | None = None
    """Row multipliers y, with reduced costs c - Aᵀy. For an infeasible program, a Farkas ray if there is one."""
    bound: float = -np.inf
    """The solver's lower bound on the minimum."""


@dataclass(frozen=True)
class NamedProgram:
    """A program with its objective, for a modelling language."""

    program: LinearProgram
    cost: np.ndarray
    maximise: bool
    variables: dict[str, tuple[np.ndarray, list[str] | None]]
    """For each name: its columns, and labels for them if they have any. Every column has one name."""
