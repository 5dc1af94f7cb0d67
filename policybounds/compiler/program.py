"""What the compiler makes: columns, moment rows and payoffs. Cell shares enter only when numbers are asked for.

A column is an atom at one vertex of its region (a *point*, which carries mass) or along one of its rays. With x >= 0
on the columns, the points of cell c adding up to its share p_c, and θ in the domain, moment row r reads

    low_r <= Σ entries value·x_column / P(event) + Σ parameter entries value·p_cell·θ_slot / P(event) - q_pool <= high_r

where q_pool, for rows that have a pool, is one free number that they share. Where types of the latents are many, the
pools are instead the masses of their patterns. Values are affine in the continuous features: their last axis holds a
constant and a slope for each.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.plan import Plan
from policybounds.compiler.sample.cells import Cells
from policybounds.compiler.types.corners import CombinedTypes, TypeGroup
from policybounds.language.expressions import Variable
from policybounds.language.moments import Term
from policybounds.numerics import FINE

if TYPE_CHECKING:
    from policybounds.compiler.columns import Columns
    from policybounds.compiler.evaluation.splines import Polynomial
    from policybounds.compiler.types.orders import Orders

# A column takes about as much memory as this many rows do in their cells.
_ROWS_A_COLUMN = 4


@dataclass(frozen=True, eq=False)
class Query:
    """A mean to bound under one policy. The policy gives both ends of each slot; they differ only for a range."""

    term: Term
    policy: tuple[np.ndarray, np.ndarray]
    name: str
    check_coherence: bool = True
    """Apply G* even if the mean does not involve a counterfactual."""

    @cached_property
    def key(self) -> bytes:
        parts = [expression.key for expression in self.term.expressions()]
        return b"".join([*parts, *(end.tobytes() for end in self.policy), bytes([self.check_coherence])])


class Entries(NamedTuple):
    row: np.ndarray
    column: np.ndarray
    event: np.ndarray
    values: np.ndarray


class ParameterEntries(NamedTuple):
    row: np.ndarray
    cell: np.ndarray
    event: np.ndarray
    slot: np.ndarray
    value: np.ndarray


class ParameterTerms(NamedTuple):
    """value·θ_slot, for every unit of a cell."""

    cell: np.ndarray
    slot: np.ndarray
    value: np.ndarray


@dataclass(frozen=True)
class Moments:
    low: np.ndarray
    high: np.ndarray
    statement: np.ndarray
    """Each row's place among the model's moment statements."""
    level: np.ndarray
    """Each row's number within its statement. For compared means it is the same in every program of a problem."""
    pool: np.ndarray
    """Each row's pool, or -1."""
    pool_is_mass: np.ndarray
    """Whether each pool's number is a probability. Otherwise it is a first moment."""
    entries: Entries
    parameter_entries: ParameterEntries
    event_cells: tuple[np.ndarray, np.ndarray]
    """Pairs (event, cell). Every event has a cell."""
    row_events: tuple[np.ndarray, np.ndarray]
    """Pairs (row, event): the distinct events that each row conditions on. A pooled row's own level comes first."""
    types: tuple[TypeGroup, ...] = ()
    """If there are any, each pool is a pattern."""

    def __len__(self) -> int:
        return len(self.low)

    def probabilities(self, shares: np.ndarray) -> np.ndarray:
        event, cell = self.event_cells
        return np.bincount(event, shares[cell])

    def paper_scale(self, shares: np.ndarray) -> np.ndarray:
        """What turns each row into the paper's unconditional moment: the product of its events' probabilities."""
        row, event = self.row_events
        return np.exp(np.bincount(row, np.log(self.probabilities(shares)[event]), minlength=len(self)))

    def is_type_mass(self) -> np.ndarray:
        """By row: whether its pool is the mass of a type."""
        return np.asarray(np.append(self.pool_is_mass, False)[self.pool])

    def own_event(self) -> np.ndarray:
        """Each row's first event."""
        row, event = self.row_events
        own = np.zeros(len(self), dtype=int)
        own[row[::-1]] = event[::-1]
        return own


@dataclass(frozen=True)
class Payoff:
    """A query's integrand, by option and column. An option is one choice of the counterfactuals."""

    low: np.ndarray
    """By option, column and feature. Zero outside the conditioning event."""
    high: np.ndarray
    """The same array as `low`, unless θ or the policy is a range."""
    low_parameters: ParameterTerms
    high_parameters: ParameterTerms
    possible: np.ndarray
    """By option and column: whether G* may allow it. Every column has one."""
    certain: np.ndarray
    counted: np.ndarray | None
    """By option and column: whether it lies in a latent conditioning event, which makes the mean a ratio."""
    event_cells: np.ndarray | None
    """The cells of an observed conditioning event."""
    incoherent: np.ndarray
    """The columns in which G* is surely empty."""
    doubtful: np.ndarray
    """The columns in which it may be."""
    outcomes: dict[Variable, np.ndarray]
    """The counterfactuals' values by option and column, where they are plain numbers."""


@dataclass(frozen=True)
class Program:
    plan: Plan
    domain: Domain
    columns: Columns
    moments: Moments
    payoffs: tuple[Payoff, ...]
    shapes: tuple[Polynomial, ...]
    """Those that must not be negative on [0, 1]."""
    ends_from_shapes: tuple[np.ndarray, np.ndarray]
    """The least and the most that each slot of θ can be under them alone."""
    coarse_cell: np.ndarray
    """Cells that only G⁻ tells apart share a number."""
    unexplained: dict[int, str]
    """The cells that no latent value explains, with the statement that ruled out the last one."""
    branching_hyperplane: tuple[np.ndarray, bool] | None
    """A form of θ whose sign is open and matters, and whether its ties do. The program is then a relaxation."""
    open_slots: np.ndarray
    """The slots of θ that were read as intervals. If there are any, the program is a relaxation."""
    binned: tuple[str, ...]
    """The statements that hold on bins of a continuous outcome."""
    weakened: tuple[str, ...]
    """The statements of which only some consequences are imposed."""
    opaque: tuple[str, ...]
    """The uses of `pb.apply` whose function could not take intervals."""
    fineness: float
    """The differences that matter in a moment or a payoff, as a share of its size."""
    orders: Orders | None = None
    """If its types mix the orders of thresholds: what each needs of θ. It then serves any part of the domain."""

    def within(self, domain: Domain) -> Program | None:
        """A program by orders, on a part of its domain. None if that has only one order."""
        assert self.orders is not None
        allowed = self.orders.allowed(domain)
        hyperplane = self.orders.best_cut(allowed, needing=np.zeros(allowed.shape))
        if hyperplane is None:
            return None
        group = self.moments.types[0]._replace(types=self.combined_types.keeping(self.orders.alive(allowed)))
        return replace(
            self,
            domain=domain,
            moments=replace(self.moments, types=(group,)),
            branching_hyperplane=(hyperplane, False),
            fineness=min(self.fineness, domain.fineness),
        )

    @property
    def combined_types(self) -> CombinedTypes:
        """Those of a program by orders."""
        types = self.moments.types[0].types
        assert isinstance(types, CombinedTypes)
        return types

    @property
    def cells(self) -> Cells:
        return self.plan.cells

    @property
    def size(self) -> int:
        """What its memory goes by: its columns and types, and the rows of any cells that were cut for it."""
        rows = self.cells.features.rows if self.plan.cuts else 0
        return len(self.columns) + sum(group.types.size for group in self.moments.types) + rows // _ROWS_A_COLUMN

    @property
    def is_fine(self) -> bool:
        """Whether a solver's usual tolerance could hide those differences."""
        return self.fineness < FINE

    @property
    def is_relaxation(self) -> bool:
        return self.branching_hyperplane is not None or len(self.open_slots) > 0
