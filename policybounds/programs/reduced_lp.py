"""The LP that goes to the solver: the constraints on groups of rows, made smaller by exact reductions.

Its variables are, before reduction: a mass for each column in each group of its cell, and then the auxiliary ones. Its
rows are the groups' shares, and then the constraints.
"""

from dataclasses import replace
from math import inf

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import matches, number_groups, snapped
from policybounds.compiler.program import Program
from policybounds.numerics import ACCUMULATED_ROUNDING, MAX_COLUMNS, check_size
from policybounds.programs.constraints import Constraints, Triplets
from policybounds.programs.grouping.groups import Groups
from policybounds.programs.grouping.moving_groups import MovingGroups
from policybounds.programs.merges import Merges
from policybounds.solvers.hulls import Hull
from policybounds.solvers.linear import USUAL_TOLERANCE, LinearProgram

# A mass in a group rarer than this is measured against the group, or the solver's tolerance would be a real part of it.
_RARE = 1e-3
# But not against less than this share of the rarest event in a moment, or the solver would drop its entries.
_LEAST_UNIT = 1e-9
# In a fine program, a state may miss a moment by this share of the differences that matter.
_FINE_TOLERANCE = 1e-6


class ReducedLP:
    """
    Parameters
    ----------
    dead : the columns that must not be used.
    merges : whether costs follow the payoffs, so that `Merges` applies.

    Attributes
    ----------
    group, column : of each mass variable.
    reduced : the LP itself.
    """

    def __init__(
        self, program: Program, constraints: Constraints, groups: Groups | MovingGroups, dead: np.ndarray, merges: bool
    ) -> None:
        columns, self.constraints, self.first_row = program.columns, constraints, len(groups.cell)
        row, column, value = constraints.centred_masses
        if len(groups.cell) == len(program.cells):
            self.group, self.column = columns.cell, np.arange(len(columns))
        else:
            self.group, self.column = matches(groups.cell, columns.cell)
            entry, column = matches(column, self.column)
            row, value = row[entry], value[entry]
        self.features, count = groups.features[self.group], len(self.column)
        is_point = columns.is_point[self.column]
        value = value * np.column_stack([np.ones(count), groups.centred_means[self.group]])[column]
        value = snapped(value.sum(axis=1), np.abs(value).sum(axis=1), ACCUMULATED_ROUNDING)
        points, auxiliary = np.flatnonzero(is_point), constraints.auxiliary
        parts = [
            (self.group[points], points, 1.0),
            (self.first_row + row, column, value),
            (self.first_row + auxiliary.row, count + auxiliary.column, auxiliary.value),
        ]
        sizes = groups.shares
        if isinstance(groups, MovingGroups):
            portion = groups.shares / np.bincount(groups.stratum, groups.shares)[groups.stratum]
            parts.append((np.arange(len(portion)), count + constraints.moves.start + groups.stratum, -portion))
            sizes = np.maximum(sizes, program.cells.sizes.min())
        self._matrix = Triplets.stack(parts)
        low, high = (np.concatenate([groups.shares, end]) for end in (constraints.low, constraints.high))
        lower = np.concatenate([np.zeros(count), constraints.lower])
        upper = np.concatenate([np.where(dead[self.column], 0, inf), constraints.upper])
        self.units = self._units(is_point, sizes[self.group], low, high, program)
        if isinstance(groups, MovingGroups):
            self.units[count:][constraints.moves] = np.minimum(np.bincount(groups.stratum, sizes) / _RARE, 1)

        self._share_masses(program, len(low))
        self._rows = np.ones(len(low), dtype=bool)
        self._rows[self._shared.row] = False
        own = np.ones(len(lower), dtype=bool)
        own[self._shared.column] = False
        check_size(own.sum(), MAX_COLUMNS, "columns", columns.table.statement)
        self._place, self._factor = np.cumsum(own) - 1, np.ones(len(own))
        self._place[self._shared.column] = self._place[self._pools]
        self._factor[self._shared.column] = 1 / self._shared.value
        row, column, value = (part[self._rows[self._matrix.row]] for part in self._matrix)
        shape = int(self._rows.sum()), int(own.sum())
        value, places = value * self._factor[column], ((np.cumsum(self._rows) - 1)[row], self._place[column])
        # One pass adds up the entries in the real part, and their sizes, which tell what cancelled, in the imaginary.
        sums = sparse.csc_array((value + 1j * np.abs(value), places), shape=shape)
        reduced = sparse.csc_array(
            (snapped(sums.data.real, sums.data.imag, ACCUMULATED_ROUNDING), sums.indices, sums.indptr), shape=shape
        )
        barred = np.flatnonzero(upper[self._shared.column] == 0)
        self._barred = barred[number_groups([self._pools[barred]], len(barred))[1]]
        upper[self._pools[barred]] = 0
        self.reduced = LinearProgram(
            matrix=reduced,
            row_lower=low[self._rows],
            row_upper=high[self._rows],
            lower=lower[own],
            upper=upper[own],
            units=self.units[own],
            tolerance=_FINE_TOLERANCE * program.fineness if program.is_fine else USUAL_TOLERANCE,
        )
        self._width, self._merges = shape[1], None
        if merges and is_point.all() and not program.cells.continuous:
            source = self.column[own[:count]]
            is_type_row = np.zeros(len(low), dtype=bool)
            is_type_row[self._type_rows] = True
            self._merges = Merges.of(
                self.reduced,
                is_type_row[self._rows],
                len(source),
                lambda a, b: _pay_alike(program, source[a], source[b]),
            )
            self.reduced = self._merges.program if self._merges else self.reduced
        pools = self.places(slice(constraints.slots, None))
        hulls = tuple(Hull(pools[group.patterns], group.types) for group in program.moments.types)
        self.reduced = replace(self.reduced, hulls=hulls)

    def places(self, auxiliary: slice) -> np.ndarray:
        """Where some auxiliary variables stand among the reduced LP's."""
        places = self._place[len(self.column) :][auxiliary]
        return np.cumsum(self._merges.own)[places] - 1 if self._merges else places

    def cost(self, masses: np.ndarray, auxiliary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A cost on all variables, and the same on the reduced LP's."""
        full = np.concatenate([masses, auxiliary])
        return full, self._merges.cost(self._shared_cost(full)) if self._merges else self._shared_cost(full)

    def costs(self, on_masses: sparse.csr_array) -> sparse.csr_array:
        """The same on the reduced LP's variables, for many costs at once, one a row. They must follow the payoffs."""
        masses = np.arange(len(self.column))
        places = masses, self._place[masses]
        shared = on_masses @ sparse.csr_array((self._factor[masses], places), shape=(len(masses), self._width))
        return self._merges.costs(shared) if self._merges else shared

    def _shared_cost(self, full: np.ndarray) -> np.ndarray:
        return np.bincount(self._place, full * self._factor, self._width)

    def primal(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The masses and the auxiliary variables."""
        x = self._merges.primal(x) if self._merges else x
        full, count = x[self._place] * self._factor, len(self.column)
        return full[:count], full[count:]

    def duals(self, reduced: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """The constraints' multipliers. That of an eliminated row makes its mass exactly worth its cost."""
        duals = np.zeros(len(self._rows))
        duals[self._rows] = self._merges.duals(reduced, self._shared_cost(cost)) if self._merges else reduced
        row, column, value = self._matrix
        priced = np.bincount(column, duals[row] * value, len(cost))
        duals[self._shared.row] = (cost - priced)[self._shared.column] / self._shared.value
        if len(self._barred):
            # A type whose only atom at some level is dead has no mass. That level's row takes up all its price.
            priced = np.bincount(column, duals[row] * value, len(cost))
            duals[self._shared.row[self._barred]] -= (cost - priced)[self._pools[self._barred]]
        return duals[self.first_row : self.first_row + len(self.constraints)]

    def _share_masses(self, program: Program, rows: int) -> None:
        """Where a type has one atom at a level, that atom's mass is a multiple of the type's, and needs no variable."""
        moments, (row, column, value) = program.moments, self._matrix
        pool = np.full(rows, -1)
        is_mass = moments.is_type_mass() & ~self.constraints.soft
        pool[self.first_row : self.first_row + len(moments)] = np.where(is_mass, moments.pool, -1)
        self._type_rows = np.flatnonzero(pool >= 0)
        alone = np.flatnonzero(
            (pool[row] >= 0) & (np.bincount(row, minlength=rows)[row] == 2) & (column < len(self.column))
        )
        alone = alone[number_groups([column[alone]], len(alone))[1]]
        self._shared = Triplets(row[alone], column[alone], value[alone])
        self._pools = len(self.column) + self.constraints.slots + pool[row[alone]]

    def _units(
        self, is_point: np.ndarray, shares: np.ndarray, low: np.ndarray, high: np.ndarray, program: Program
    ) -> np.ndarray:
        """Each variable's natural size: about its most for a mass, and otherwise what it takes to matter in a row."""
        count, moments = len(is_point), program.moments
        row, column, value = self._matrix
        units = np.full(count + len(self.constraints.lower), inf)
        least = _LEAST_UNIT * moments.probabilities(program.cells.shares).min(initial=1)
        units[:count] = np.where(is_point, np.clip(shares / _RARE, least, 1), inf)
        first_pool = count + self.constraints.slots
        units[first_pool + np.flatnonzero(moments.pool_is_mass)] = 1
        if shares.min(initial=1) < _RARE:
            # A type is no more common than the groups that can hold it, at any level.
            on_points = np.flatnonzero(column < count)
            on_points = on_points[is_point[column[on_points]]]
            most = np.bincount(row[on_points], value[on_points] * units[column[on_points]], len(low))
            pooled = np.flatnonzero(moments.is_type_mass())
            pooled = pooled[most[self.first_row + pooled] > 0]
            np.minimum.at(units, first_pool + moments.pool[pooled], most[self.first_row + pooled])
        size = np.maximum(*(np.where(np.isfinite(end), np.abs(end), 0) for end in (low, high)))
        is_miss = np.zeros(len(units), dtype=bool)
        is_miss[count:][self.constraints.moves] = True
        # A moment without masses or ends gets its size from θ, which other rows have sized, and passes it to its miss.
        for is_wanted in (np.ones(len(units), dtype=bool), is_miss):
            is_sized = np.isfinite(units)[column]
            np.maximum.at(size, row[is_sized], np.abs(value[is_sized]) * units[column[is_sized]])
            other = is_wanted[column] & ~is_sized & (size[row] > 0) & (value != 0)
            np.minimum.at(units, column[other], size[row[other]] / np.abs(value[other]))
        default = np.ones(len(units))
        default[count : count + self.constraints.slots] = program.domain.units
        return np.where(np.isfinite(units), units, default)


def _pay_alike(program: Program, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether pairs of columns have the same payoffs, under any mixture of the scenarios too."""
    coarse = program.coarse_cell[program.columns.cell]
    alike = coarse[a] == coarse[b]
    for payoff in program.payoffs:
        for values in (
            payoff.low[:, :, 0],
            payoff.high[:, :, 0],
            payoff.possible,
            payoff.counted,
            payoff.doubtful[None],
        ):
            if values is not None:
                alike &= (values[:, a] == values[:, b]).all(axis=0)
    return alike
