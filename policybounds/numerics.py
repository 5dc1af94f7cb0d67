"""The tolerances and size limits that several modules rely on, each with its reason.

A number that steers one module alone is named at the top of that module. Those of the solvers are in `solvers/`.
"""

from policybounds.errors import TooLarge
from policybounds.runtime import check_time

# Numbers closer than this, relative to their size, differ by the rounding of a few operations.
ROUNDING = 4e-15
# A bound and a value that agree this nearly can be brought no closer in floating point.
LAST_DIGITS = 1e-14
# Rounding in long sums, in the solutions of small linear systems, and in what is left of a cancellation.
ACCUMULATED_ROUNDING = 1e-13
# A vertex or a piece of a region carries the rounding of all the combinations that made it.
VERTEX_ROUNDING = 1e-11
# Masses and reduced costs below this, relative to their natural size, are the solver's rounding.
NEGLIGIBLE = 1e-9
# Halving reaches a perfect fit only in the limit. A smaller share of a level is taken for none, and still allowed for.
NEAR_FIT = 1e-7
# Within this share of a goal's scale, a state counts as meeting the bound.
SHARP_GAP = 1e-6
# Below this ratio of difference to size, a solver's tolerance of 1e-9 could reach the fifth digit of an answer.
FINE = 1e-4
# Halving stops at this gap, relative to the size of the objective.
HALVING_GAP = 2e-4
# Numbers that spread over less than this share of their size have an offset.
OFFSET_SPREAD = 1e-2

# At each of these, a program takes a few gigabytes.
MAX_COLUMNS = 1_200_000
MAX_NONZEROS = 20_000_000
# Atoms that share one mass across the levels of an instrument cost less than a column each.
MAX_SHARED_ATOMS = 6_000_000
# Types that enter only through their patterns cost less again: an entry for each level.
MAX_TYPE_ENTRIES = 60_000_000
# A forecast of a size follows this many regions, whose growth foretells that of all within a few percent a step.
FORECAST_SAMPLE = 1000
# It refuses a model only if that passes the limit by more than the forecast's own error.
FORECAST_MARGIN = 1.3


def check_size(count: float, limit: int, what: str, statement: str) -> None:
    """Called wherever a program grows, which makes it the place to check the time too."""
    check_time()
    if count > limit:
        raise TooLarge(
            f'"{statement}" takes the program to {count:,.0f} {what} or more, past the limit of {limit:,}.\n'
            "Use fewer latents or values, coarsen the data with pb.bins, or put restrictive m.support statements first."
        )
