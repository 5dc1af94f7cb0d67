"""How bounds are asked for."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from numbers import Real

from policybounds.errors import ModelError, keyword
from policybounds.runtime import Runtime

SIGNS = (1, -1)
"""Each end is a minimum: of the objective for the lower one, and of its negative for the upper."""


@dataclass(frozen=True)
class Options:
    """See `Problem.bounds`."""

    tolerance: float | None = None
    penalty: float | None = None
    multipliers: str = "continuous"
    solver: str | None = None
    runtime: Runtime = field(default_factory=Runtime)
    equal_misses: bool = False
    """See `Fit.with_equal_misses`."""
    misfit_remarks: tuple[str, ...] | None = None
    """What the test of a gross misfit has to say. Until it has been run, such a misfit raises `UntestedMisfit`."""

    def __post_init__(self) -> None:
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and 1 <= self.tolerance < inf):
            raise ModelError(
                f"{keyword('tolerance')} multiplies the least misfit, so it must be 1 or more, "
                f"but is {self.tolerance!r}."
            )
        if self.penalty is not None and not (isinstance(self.penalty, Real) and 0 <= self.penalty < inf):
            raise ModelError(f"{keyword('penalty')} must be a finite number, 0 or more, but is {self.penalty!r}.")
        if self.multipliers not in ("continuous", "binary"):
            raise ModelError(f'multipliers= is "continuous" or "binary", but got {self.multipliers!r}.')
        if self.multipliers == "binary" and (self.penalty is None or self.solver is not None):
            raise ModelError('multipliers="binary" needs penalty=, and the default solver.')
        if self.penalty is not None and self.tolerance is not None:
            raise ModelError(
                f"Give {keyword('penalty')} or {keyword('tolerance')}, not both: each is a way to let the moments fail."
            )
