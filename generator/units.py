"""Offsets and scales. All are dyadic or whole, so that the population stays exact in floating point."""

from dataclasses import dataclass

import numpy as np

# A level moves with its offset, and a gap between two levels does not.
LEVEL, GAP = "level", "gap"  # of outcomes
INDEX, INDEX_GAP = "index", "index_gap"  # of the shocks that decide the treatment
SHARE = "share"  # probabilities, and whatever else has no unit
NAMES = (LEVEL, GAP, INDEX, INDEX_GAP, SHARE)
UNIT_OF_DIFFERENCES = {LEVEL: GAP, GAP: GAP, INDEX: INDEX_GAP, INDEX_GAP: INDEX_GAP, SHARE: SHARE}

OFFSETS = (1e9, -1e9, 2.0**20)
TINY_SCALES = (2.0**-30, 2.0**-17)
HUGE_SCALES = (2.0**30, 2.0**17)


@dataclass(frozen=True)
class Unit:
    """A plain value v is declared as (offset + v) * scale."""

    offset: float = 0.0
    scale: float = 1.0

    def declared(self, plain: np.ndarray) -> np.ndarray:
        return (self.offset + plain) * self.scale

    def plain(self, declared: float) -> float:
        return declared / self.scale - self.offset


def constant(value: float | str, unit: str) -> str:
    """The text of a plain number in a unit. The value may itself be text, such as "-far"."""
    if unit == SHARE:
        return str(value)
    return f"{unit}({value})"
