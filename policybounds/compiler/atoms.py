"""Atoms: the table's rows, each joined with the pieces that independence and laws are stated on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from policybounds.compiler import laws
from policybounds.compiler.arrays import (
    MAX_SHARED_ATOMS,
    check_size,
    count_matches,
    distinct_rows,
    matches,
    number_groups,
)
from policybounds.compiler.evaluation.evaluator import Evaluator
from policybounds.compiler.geometry.partitions import Partition, Thresholds, distinct_regions
from policybounds.compiler.geometry.regions import Regions
from policybounds.compiler.scales import least_gap
from policybounds.language.model import Statement

_TYPES_OF_BINS = 100
_TYPES_OF_GRID = 400
_FEWEST_PIECES, _MOST_PIECES = 3, 64
# The grids of latents that are compared with each other cross, in every atom. They coarsen to make about this many.
_ATOMS_OF_GRIDS = 100_000
_MOST_POINT_MASSES = 40
# Refining by families takes pieces thinner than 1e-11 of the largest limit for slivers, so real ones must be far wider.
_LEAST_GAP_OF_FAMILIES = 1e-8


@dataclass
class Atoms:
    row: np.ndarray
    partitions: list[Partition] = field(default_factory=list)
    piece: list[np.ndarray] = field(default_factory=list)
    """For each partition, each atom's piece."""
    binned: set[str] = field(default_factory=set)
    weakened: set[str] = field(default_factory=set)


class AtomBuilder:
    """Finds the atoms of a table whose expressions have all been evaluated.

    Parameters
    ----------
    statements : the independence statements and laws.
    by_value : the continuous latents whose values matter, not only their regions. Binned ones are added.
    factual : the regions that G⁻ and the moments alone made, which the table's first rows descend from.
    """

    def __init__(
        self, evaluator: Evaluator, statements: Sequence[Statement], by_value: set[int], factual: Regions
    ) -> None:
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
        stated = sorted({k for statement in self.statements for k in self._continuous(statement)})
        plans = [
            plan for component in dict.fromkeys(map(self.space.component, stated)) for plan in self._plan(component)
        ]
        atoms.row = np.arange(len(table))
        for partition, nested in plans:
            block = self.block_of_cell[table.cell] * (not nested)
            number, region, piece = partition.meeting(table.regions, block, nested)
            check_size(count_matches(number[atoms.row], region), MAX_SHARED_ATOMS, "atoms", partition.statement)
            atom, pair = matches(number[atoms.row], region)
            atoms.row, atoms.piece = atoms.row[atom], [*(earlier[atom] for earlier in atoms.piece), piece[pair]]
            atoms.partitions.append(partition)
        return atoms

    def _continuous(self, statement: Statement) -> set[int]:
        return {self.space.latents.index(latent) for latent in statement.body.variables if latent.bounds}

    def _plan(self, component: tuple[int, ...]) -> list[tuple[Partition, bool]]:
        """Partitions for latents that comparisons tie together, each with whether it was refined by families."""
        table, space, symbols = self.table, self.space, self.table.symbols
        touching = [statement for statement in self.statements if self._continuous(statement) & set(component)]
        names = {statement.name for statement in touching}
        table.statement = touching[0].name
        table.regions.widen()
        is_binned = bool(symbols.on_data(table.regions.limit[:, space.directions(component)]).any())
        is_binned |= any(self._is_crowded(latent) for latent in component)
        if is_binned:
            self.by_value.update(component)
            self.atoms.binned |= names
        by_value = bool(self.by_value & set(component))
        # Pieces decide the comparisons only if each statement covers all these latents, and a law knows boxes only.
        is_whole = len(component) == 1 or all(
            not s.body.law and self._continuous(s) >= set(component) for s in touching
        )
        if not is_whole or (by_value and len(touching) > 1):
            self.atoms.weakened |= names
        if (
            is_whole
            and len(component) > 1
            and not by_value
            and symbols.width == 1
            and not space.pinned[list(component)].any()
            and least_gap(table.regions.limit[:, space.directions(component), 0]) > _LEAST_GAP_OF_FAMILIES
        ):
            return [(self._by_families(component, touching), True)]

        stated = sorted(set(component) & set().union(*map(self._continuous, touching)))
        finest = _MOST_PIECES
        if not is_whole:
            finest = min(finest, int((_ATOMS_OF_GRIDS / max(len(self.factual), 1)) ** (1 / max(len(stated), 1))))
        plans = []
        for latents in [component] if is_whole else [(latent,) for latent in stated]:
            thresholds = self._thresholds(latents, touching, is_binned, needs_grid=not is_whole, finest=finest)
            if by_value or not is_whole:
                thresholds.apply(self.blocks, lambda: self.block_of_cell[table.cell], table.cut)
            plans.append((Partition.whole(space, latents, self.blocks, table.statement).cut(thresholds), False))
        return plans

    def _thresholds(
        self, latents: tuple[int, ...], touching: list[Statement], is_binned: bool, needs_grid: bool, finest: int
    ) -> Thresholds:
        table, space, symbols = self.table, self.space, self.table.symbols
        declared = space.whole(np.zeros(1, dtype=int))
        found = Thresholds.of(table.regions, self.block_of_cell[table.cell], space.directions(latents), declared)
        from_data = found.take(symbols.on_data(found.limit))
        found = found.take(~symbols.on_data(found.limit))
        crowded = [latent for latent in latents if self._is_crowded(latent)]
        from_data = from_data.joined(found.take(np.isin(found.line, crowded) & ~symbols.on_parameters(found.limit)))
        found = found.take(~np.isin(found.line, crowded))
        count = max(len(self._continuous(statement)) for statement in touching)
        extra: list[tuple[int, np.ndarray]] = []
        if is_binned:
            bins = max(s.body.bins or 0 for s in touching) or max(2, min(10, int(_TYPES_OF_BINS ** (1 / count) + 0.5)))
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

    def _is_crowded(self, latent: int) -> bool:
        """Whether a latent is pinned to as many values as a continuous column has, though that is no symbol."""
        if not self.space.pinned[latent]:
            return False
        limit = self.table.regions.limit[:, 2 * latent, 0]
        block = self.block_of_cell[self.table.cell]
        return bool(
            np.bincount(block[number_groups([block, limit], len(limit))[1]]).max(initial=0) > _MOST_POINT_MASSES
        )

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

    def _by_families(self, component: tuple[int, ...], touching: list[Statement]) -> Partition:
        """The common refinement of each level's factual regions, then cut wherever a policy cut them."""
        table, factual = self.table, self.factual
        partition = Partition.whole(self.space, component, 1, table.statement)
        columns = [column for statement in touching for column in (*statement.body.of, *statement.body.given)]
        level = self.evaluator.cells.levels(columns)[0][factual.cell]
        first = distinct_regions(factual, partition.directions, level)[1]
        for family in np.unique(level):
            partition.refine(factual.take(first[level[first] == family]))
        ancestors = factual.take(table.align(np.arange(len(factual))))
        return partition.cut(
            Thresholds.of(table.regions, np.zeros(len(table), dtype=int), partition.directions, ancestors)
        )
