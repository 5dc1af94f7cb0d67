"""Which empty cells a fit, an interval and a guarantee each want."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from policybounds.language.expressions import Expression


@dataclass(frozen=True)
class Scope:
    """Which empty cells are wanted."""

    with_ends: bool
    """A column may be at the declared ends of a latent that it equals."""
    most_growth: float
    """Empty cells may be this many times the sample's distinct rows."""
    within_levels: bool = False
    """Copy a row of each level, whose conditioning and estimated columns stay. Otherwise sampling units stay apart."""
    keeps_ties: bool = False
    """A column that never varies within those levels stays as it is too."""
    keeps_to_blocks: bool = False
    """A continuous column stands at its ends within each block of linked levels, instead of in the whole sample."""
    thins_out: bool = False
    """Where several numeric columns have many values, they stand at their ends, as a continuous column does."""
    confines: bool = False
    """In an empty cell, latents keep to the range that the data show."""
    keeps_declared_ends: bool = False
    """They do so only towards an infinite end. A few people at a finite one would widen the population's set."""
    new_levels: bool = False
    """Levels of `given=` and `of=` may be empty too. Those of a `by=` never are: no policy says what happens there."""
    adds_to_seen_cells: bool = True
    """A cell with a continuous column gets rows at that column's ends in the sample, even if it has others."""
    at_ends: bool = False
    """Every numeric column stands at its ends, unless its values are levels."""
    is_drawn: bool = False
    """Only some combinations, drawn with a fixed seed, are tried."""
    keeps_to_range: bool = False
    """An amount keeps to the sample's range. A trace of mass at a far listed value would mend any mean, and move it."""
    beyond_continuous: bool = False
    """A continuous column stands at its least and greatest listed values too."""
    is_guaranteed: bool = False
    """Both sides of every threshold get a value, and a declared one whose cell cannot be found is an error."""
    thin: Sequence[Expression] = ()
    """A cell is not confined if the sample has its like at other values of these, and chance may have emptied it.
    Otherwise held-out rows would choose their own multipliers."""


FOR_A_FIT = Scope(
    with_ends=False,
    most_growth=4,
    within_levels=True,
    keeps_ties=True,
    keeps_to_blocks=True,
    thins_out=True,
    keeps_to_range=True,
    confines=True,
)
FOR_A_LAST_FIT = Scope(with_ends=True, most_growth=4, within_levels=True)
FOR_LARGE_SAMPLES = Scope(
    with_ends=False,
    most_growth=1,
    confines=True,
    keeps_declared_ends=True,
    adds_to_seen_cells=False,
    beyond_continuous=True,
)
FOR_A_LAW = Scope(with_ends=False, most_growth=inf)
FOR_A_GUARANTEE = Scope(with_ends=True, most_growth=inf, new_levels=True, is_guaranteed=True)
