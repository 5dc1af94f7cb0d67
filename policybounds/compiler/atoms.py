"""Atoms: the table's rows, each joined with the pieces that independence and laws are stated on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import sparse

from policybounds.compiler import laws
from policybounds.compiler.arrays import count_matches, distinct_rows, matches, number_groups
from policybounds.compiler.evaluation.evaluator import Evaluator
from policybounds.compiler.geometry.partitions import Partition, Thresholds
from policybounds.compiler.geometry.regions import Regions
from policybounds.compiler.geometry.symbols import NotAffine
from policybounds.compiler.sample.cells import FEWEST_VALUES, is_continuous
from policybounds.compiler.scales import least_gap
from policybounds.compiler.types.corners import Patterns
from policybounds.compiler.types.families import Refiner
from policybounds.language.expressions import Variable
from policybounds.language.model import Statement
from policybounds.numerics import MAX_COLUMNS, MAX_SHARED_ATOMS, MAX_TYPE_ENTRIES, VERTEX_ROUNDING, check_size

_TYPES_OF_BINS = 100
_TYPES_OF_GRID = 400
_FEWEST_PIECES, _MOST_PIECES = 3, 64
# The grids of latents that are compared with each other cross, in every atom. They coarsen to make about this many.
_ATOMS_OF_GRIDS = 100_000
_MOST_POINT_MASSES = 40
# Refining by families drops slivers, so real pieces must be far wider than those.
_LEAST_GAP_OF_FAMILIES = 1000 * VERTEX_ROUNDING
# With more atoms than this, types that act alike at a level share their atoms there.
_MOST_ATOMS_OF_TYPES = 5000
# With fewer regions times circuits than this, a policy cuts them all within a second, and a refusal can wait for that.
_FORECAST_FROM = 100_000


@dataclass
class Atoms:
    row: np.ndarray
    partitions: list[Partition] = field(default_factory=list)
    piece: list[np.ndarray] = field(default_factory=list)
    """For each partition, each atom's piece."""
    binned: set[str] = field(default_factory=set)
    weakened: set[str] = field(default_factory=set)
    patterns: Patterns | None = None
    pattern: np.ndarray = field(default_factory=lambda: np.arange(0))
    """If there are patterns, each atom's. The atom then stands for all types that have it."""
    listed_types: Partition | None = None
    """Their pieces of the latent space, if they are listed."""


class Route(NamedTuple):
    """How the statements about some latents, which comparisons tie together, are imposed."""

    statements: list[Statement]
    is_binned: bool
    by_value: bool
    is_whole: bool
    """On one partition of all those latents. Otherwise each has a grid."""
    by_families: bool


class AtomBuilder:
    """Finds the atoms of a table whose expressions have all been evaluated.

    Parameters
    ----------
    statements : the independence statements and laws.
    by_value : the continuous latents whose values matter, not only their regions. Binned ones are added.
    factual : the regions that G⁻ and the moments alone made, which the table's first rows descend from.
    evaluated : every array by row that the program will be made from.
    allows_patterns : whether atoms may stand for several types.
    cut_by_theta : the latents that a free parameter may cut.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        statements: Sequence[Statement],
        by_value: set[int],
        factual: Regions,
        evaluated: Callable[[], list[np.ndarray]],
        allows_patterns: bool,
        cut_by_theta: frozenset[Variable],
    ) -> None:
        self._evaluated, self._allows_patterns, self._cut_by_theta = evaluated, allows_patterns, cut_by_theta
        self.evaluator, self.table, self.space = evaluator, evaluator.table, evaluator.table.space
        self.statements, self.by_value, self.factual = statements, by_value, factual
        self.atoms = Atoms(np.arange(0))
        # Cells that no statement links may be partitioned apart, which keeps the thresholds of one from the others.
        scopes = [s.body.of if s.body.law else s.body.given for s in statements]
        shared = [c for c in (scopes or [()])[0] if all(c.key in {other.key for other in scope} for scope in scopes)]
        self.block_of_cell = evaluator.cells.levels(shared)[0]
        self.blocks = int(self.block_of_cell.max()) + 1

    def run(self) -> Atoms:
        table, atoms = self.table, self.atoms
        for statement in self.statements:
            table.statement = statement.name
            for latent in statement.body.variables:
                if latent.values:
                    table.expand(latent, None)
        plans = {component: self._plan(component) for component in self._components()}
        atoms.row = np.arange(len(table))
        for partition in (partition for plan in plans.values() for partition in plan or ()):
            self._join(partition, *partition.meeting(table.regions, self.block_of_cell[table.cell]))
        by_families = [component for component, plan in plans.items() if plan is None]
        for component in by_families:
            # A row can stand in for its kind only if no later component reads its limits.
            kind = self._kinds(component) if component == by_families[-1] else np.arange(len(table))
            self._join_families(component, kind)
        return atoms

    def forecast(self) -> None:
        """Refuse a table that would have too many atoms even if no policy cut it. It is left as it is."""
        table = self.table
        for component in self._components():
            if len(table) * len(self.space.circuits(2 * component[0])[1]) < _FORECAST_FROM:
                continue
            route = self._route(component)
            if route.by_families:
                refiner = Refiner(table.regions, table.regions, np.arange(len(table)), component, table.statement)
                refiner.forecast(*self._levels(component))
            elif route.is_whole and route.by_value:
                thresholds = self._thresholds(component, route, finest=_MOST_PIECES)
                thresholds.forecast(table.regions, self.block_of_cell, table.check_size)

    def _components(self) -> list[tuple[int, ...]]:
        """Of the continuous latents that some statement is about."""
        stated = sorted({k for statement in self.statements for k in self._continuous(statement)})
        return list(dict.fromkeys(map(self.space.component, stated)))

    def _levels(self, component: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's level in the statements about some latents, and each level's block."""
        bodies = [statement.body for statement in self._touching(component)]
        level, member = self.evaluator.cells.levels([column for body in bodies for column in (*body.given, *body.of)])
        return level[self.table.cell], self.block_of_cell[member]

    def _join(self, partition: Partition, number: np.ndarray, region: np.ndarray, piece: np.ndarray) -> None:
        """Split the atoms by a partition. Each row has a number, and pairs (that number, piece) say what it meets."""
        atoms = self.atoms
        check_size(count_matches(number[atoms.row], region), MAX_SHARED_ATOMS, "atoms", partition.statement)
        atom, pair = matches(number[atoms.row], region)
        atoms.row = atoms.row[atom]
        atoms.piece = [*(earlier[atom] for earlier in atoms.piece), piece[pair]]
        atoms.partitions.append(partition)

    def _join_families(self, component: tuple[int, ...], kind: np.ndarray) -> None:
        """Split the atoms by the common refinement of all levels' regions. One row stands for each kind."""
        table, name = self.table, self._touching(component)[0].name
        ancestors = self.factual.take(table.align(np.arange(len(self.factual))))
        refiner = Refiner(table.regions, ancestors, kind, component, name)
        found = refiner.refinement(*self._levels(component))
        partition = Partition(
            component, self.space.directions(component), found.pieces, found.block, name, is_nested=True
        )
        pattern, kind_of_pair = found.pattern_kinds
        row = number_groups([kind], len(kind))[1][kind_of_pair]
        entries = sum(members.nnz for members in found.members)
        if self._allows_patterns and self._has_one_statement(component) and entries > _MOST_ATOMS_OF_TYPES:
            self.atoms.row, self.atoms.pattern = row, pattern
            self.atoms.patterns, self.atoms.listed_types = found.patterns, partition
            return
        check_size(entries, MAX_SHARED_ATOMS, "atoms", name)
        members = sparse.block_diag(found.members, format="coo")
        check_size(count_matches(pattern, members.row), MAX_SHARED_ATOMS, "atoms", name)
        pair, entry = matches(pattern, members.row)
        self._join(partition, np.arange(len(table)), row[pair], members.col[entry].astype(int))

    def _kinds(self, component: tuple[int, ...]) -> np.ndarray:
        """The same number for rows that differ in nothing but their limits on some latents."""
        table = self.table
        table.regions.widen()
        others = np.delete(np.arange(table.regions.limit.shape[1]), self.space.directions(component))
        keys = [table.cell, table.released, *table.finite.values(), *self._evaluated()]
        keys += [*table.regions.limit[:, others, 0].T, *table.regions.closed[:, others].T]
        return number_groups([np.nan_to_num(table.align(key)) for key in keys if np.ndim(key)], len(table))[0]

    def _touching(self, component: tuple[int, ...]) -> list[Statement]:
        return [statement for statement in self.statements if self._continuous(statement) & set(component)]

    def _continuous(self, statement: Statement) -> set[int]:
        return {self.space.latents.index(latent) for latent in statement.body.variables if latent.bounds}

    def _route(self, component: tuple[int, ...]) -> Route:
        table, space, symbols = self.table, self.space, self.table.symbols
        touching = self._touching(component)
        table.statement = touching[0].name
        table.regions.widen()
        limits = table.regions.limit[:, space.directions(component)]
        is_binned = bool(symbols.on_data(limits).any())
        if is_binned and self._can_list_types(component):
            raise NotAffine(features=self.evaluator.cells.continuous)
        is_binned |= any(self._is_crowded(latent) for latent in component)
        # Bins say little of how latents compare with each other, unless the means within them do.
        with_means = len(component) > 1 or any(statement.body.plain_bins is None for statement in touching)
        by_value = (is_binned and with_means) or bool(self.by_value & set(component))
        # Pieces decide the comparisons only if each statement covers all these latents, and a law knows boxes only.
        covers_all = all(not s.body.law and self._continuous(s) >= set(component) for s in touching)
        by_families = (
            covers_all
            and len(component) > 1
            and not by_value
            and symbols.width == 1
            and not space.pinned[list(component)].any()
            and least_gap(limits[:, :, 0]) > _LEAST_GAP_OF_FAMILIES
        )
        return Route(touching, is_binned, by_value, is_whole=covers_all or len(component) == 1, by_families=by_families)

    def _plan(self, component: tuple[int, ...]) -> list[Partition] | None:
        """Partitions for latents that comparisons tie together; or None if they are to be refined by families."""
        table, route = self.table, self._route(component)
        names = {statement.name for statement in route.statements}
        if route.is_binned:
            self.by_value.update(component if route.by_value else ())
            self.atoms.binned |= names
        if not route.is_whole or (route.by_value and len(route.statements) > 1):
            self.atoms.weakened |= names
        if route.by_families:
            return None

        stated = sorted(set(component) & set().union(*map(self._continuous, route.statements)))
        finest = _MOST_PIECES
        if not route.is_whole:
            finest = min(finest, int((_ATOMS_OF_GRIDS / max(len(self.factual), 1)) ** (1 / max(len(stated), 1))))
        plans = []
        for latents in [component] if route.is_whole else [(latent,) for latent in stated]:
            thresholds = self._thresholds(latents, route, finest)
            cuts_rows = route.is_binned or route.by_value or not route.is_whole
            on_data = thresholds.forecast(table.regions, self.block_of_cell, table.check_size) if cuts_rows else 0.0
            plans.append(Partition.whole(self.space, latents, self.blocks, table.statement).cut(thresholds))
            if cuts_rows:
                plans[-1].forecast(table.regions, on_data)
                thresholds.apply(self.blocks, lambda: self.block_of_cell[table.cell], table.cut)
        return plans

    def _thresholds(self, latents: tuple[int, ...], route: Route, finest: int) -> Thresholds:
        touching, is_binned, needs_grid = route.statements, route.is_binned, not route.is_whole
        table, space, symbols = self.table, self.space, self.table.symbols
        declared = space.whole(np.zeros(1, dtype=int))
        found = Thresholds.of(table.regions, self.block_of_cell[table.cell], space.directions(latents), declared)
        from_data = found.take(symbols.on_data(found.limit))
        found = found.take(~symbols.on_data(found.limit))
        crowded = [latent for latent in latents if self._is_crowded(latent)]
        from_data = from_data.joined(found.take(np.isin(found.line, crowded) & ~symbols.on_parameters(found.limit)))
        found = found.take(~np.isin(found.line, crowded))
        if any(space.latents[latent] in self._cut_by_theta for latent in latents):
            # No sample is independent at every threshold, so bins that moved with θ would rule it out by chance.
            found = found.take(~np.isin(found.line, from_data.line))
        count = max(len(self._continuous(statement)) for statement in touching)
        extra: list[tuple[int, np.ndarray]] = []
        if is_binned:
            bins = max(s.body.bins or 0 for s in touching) or max(2, min(10, int(_TYPES_OF_BINS ** (1 / count) + 0.5)))
            if not route.by_value:
                bins = min(bins, *(statement.body.plain_bins for statement in touching))
            extra += [
                (line, self._bin_edges(line, from_data.limit[from_data.line == line], bins))
                for line in set(from_data.line.tolist())
            ]
        for latent in latents:
            pieces = max(_FEWEST_PIECES, min(finest, int(_TYPES_OF_GRID ** (1 / count))))
            with_law = [s.body.law for s in touching if s.body.law and latent in self._continuous(s)]
            for law in with_law:
                fine = needs_grid or (latent in self.by_value and not is_binned)
                extra.append((latent, laws.grid(law, self.evaluator.ranges(law.arguments), pieces if fine else 1)))
            if (
                needs_grid
                and not with_law
                and not is_binned
                and np.isfinite(bounds := np.array(space.range(space.latents[latent]))).all()
            ):
                extra.append((latent, np.linspace(bounds[0], bounds[-1], pieces + 1)[1:-1]))
        for line, points in extra:
            found = found.joined(Thresholds.at(points, line, self.blocks, symbols.width))
        return found

    def _can_list_types(self, component: tuple[int, ...]) -> bool:
        """Whether thresholds with many values are only the levels' own, as a market's prices are, and few enough."""
        cells, body = self.evaluator.cells, self.statements[0].body
        if not (self._allows_patterns and self._has_one_statement(component)) or len(component) == 1:
            return False
        if body.law or body.bins or self.by_value & set(component) or self.space.pinned[list(component)].any():
            return False
        if not np.array_equal(*cells.extent):
            return False
        levels = np.bincount(self.block_of_cell[cells.levels((*body.given, *body.of))[1]]).tolist()
        # So many regions are made by one hyperplane a level, and one for the policy.
        types = [comb(count + 1 + len(component), len(component)) for count in levels]
        return sum(types) <= MAX_COLUMNS and np.dot(types, levels) <= MAX_TYPE_ENTRIES

    def _has_one_statement(self, component: tuple[int, ...]) -> bool:
        """Whether independence is stated once, of these latents and no others."""
        latents = {self.space.latents[latent] for latent in component}
        return len(self.statements) == 1 and set(self.statements[0].body.variables) == latents

    def _is_crowded(self, latent: int) -> bool:
        """Whether a latent is pinned to as many values as a continuous column has, though that is no symbol."""
        if not self.space.pinned[latent]:
            return False
        limit = self.table.regions.limit[:, 2 * latent, 0]
        block = self.block_of_cell[self.table.cell]
        point_masses = np.bincount(block[number_groups([block, limit], len(limit))[1]])
        if point_masses.max(initial=0) > _MOST_POINT_MASSES:
            return True
        # A small sample's continuous column has fewer values, and must get its bins however it is read.
        cells = self.evaluator.cells
        has_many = len(np.unique(limit)) >= FEWEST_VALUES
        return has_many and any(is_continuous(cells.features, feature) for feature in cells.discrete)

    def _bin_edges(self, line: int, limits: np.ndarray, bins: int) -> np.ndarray:
        """Quantiles of the thresholds that the data set along one line. All programs of a problem share them."""
        cells, symbols = self.evaluator.cells, self.table.symbols
        key = "bin edges", self.space.lines[line].tobytes(), bins
        if key not in symbols.memory:
            forms = limits[symbols.on_data(limits), : symbols.first_parameter]
            edges = [] if len(forms) else [np.quantile(limits[:, 0], np.arange(1, bins) / bins, method="inverted_cdf")]
            # Forms that differ by a constant alone would give nearly the same edges again.
            number, first = distinct_rows(forms[:, 1:]) if len(forms) else (forms, np.arange(0))
            for group, member in enumerate(first):
                values = np.column_stack([cells.features[f] for f in cells.continuous]) @ forms[member, 1:]
                edges.append(cells.features.quantiles(values, bins) + np.median(forms[number == group, 0]))
            symbols.memory[key] = np.unique(np.concatenate(edges))
        return symbols.memory[key]
