"""Columns: atoms at the vertices and along the rays of their regions, for the latents whose values matter.

Everything is affine on an atom, so any distribution on it has the means of some masses on its vertices, plus rays.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from policybounds.compiler.arrays import count_matches, matches, product, snapped, summed
from policybounds.compiler.atoms import Atoms
from policybounds.compiler.evaluation.affine import HUGE, Affine
from policybounds.compiler.evaluation.table import Table
from policybounds.compiler.geometry.partitions import distinct_regions
from policybounds.compiler.geometry.polyhedra import vertices_and_rays
from policybounds.compiler.geometry.regions import Regions
from policybounds.compiler.geometry.symbols import NotAffine
from policybounds.compiler.program import ParameterTerms
from policybounds.numerics import ACCUMULATED_ROUNDING, MAX_COLUMNS, MAX_NONZEROS, check_size

NO_PARAMETERS = ParameterTerms(np.arange(0), np.arange(0), np.zeros(0))


class Columns:
    """The program's columns, in order of their cells.

    Parameters
    ----------
    needed : for each latent whose value matters, the table's rows in which it does.
    """

    def __init__(self, table: Table, atoms: Atoms, needed: dict[int, np.ndarray]) -> None:
        self.table, self.atoms, self.needed = table, atoms, dict[int, np.ndarray]()
        atom = np.arange(len(atoms.row))
        chosen: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}
        ray_atoms, first_ray = list[np.ndarray](), {}
        kinds: dict[tuple[int, ...], np.ndarray] = {}
        for component in dict.fromkeys(map(table.space.component, sorted(needed))):
            rows: np.ndarray = np.logical_or.reduce([table.full(needed.get(latent, False)) for latent in component])
            self.needed.update(dict.fromkeys(component, rows))
            regions, region = table.regions, atoms.row
            for partition, piece in zip(atoms.partitions, atoms.piece, strict=True):
                # Atoms that are whole pieces take the pieces' generators, so that equal corners get equal numbers.
                is_whole = table.symbols.is_settled and partition.statement not in atoms.binned
                if is_whole and partition.latents == component and len(component) > 1:
                    regions, region, rows = partition.pieces, piece, np.ones(len(partition.pieces), dtype=bool)
            number, owner, kind, vectors = _generators(regions, component, rows)
            number, is_ray = number[region], kind >= 2
            if len(component) == 1 or regions is not table.regions:
                kinds[component] = kind if len(component) == 1 else np.arange(len(kind))
            points, rays = np.flatnonzero(~is_ray), np.flatnonzero(is_ray)
            check_size(count_matches(number[atom], owner[points]), MAX_COLUMNS, "columns", table.statement)
            column, point = matches(number[atom], owner[points])
            atom, chosen = atom[column], {key: (v, index[column]) for key, (v, index) in chosen.items()}
            chosen[component] = vectors, points[point]
            ray_atom, ray = matches(number, owner[rays])
            first_ray[component] = sum(map(len, ray_atoms)), rays[ray]
            ray_atoms.append(ray_atom)
        count, atom = len(atom), np.concatenate([atom, *ray_atoms])
        order = np.argsort(table.cell[atoms.row[atom]], kind="stable")
        self.atom, self.is_point = atom[order], order < count
        self.row = atoms.row[self.atom]
        self.cell, self.released = table.cell[self.row], table.released[self.row]
        check_size(
            len(order) * len(self.needed) * table.symbols.width, 4 * MAX_NONZEROS, "coordinates", table.statement
        )
        self.coordinates: dict[int, np.ndarray] = {}
        """For each needed latent, its value in each column as a form in the symbols."""
        self.corners: dict[int, np.ndarray] = {}
        """For needed latents: which generator each column is, the same for atoms with the same region; or -1."""
        for component, (vectors, index) in chosen.items():
            start, rays = first_ray[component]
            full = np.zeros((len(order), *vectors.shape[1:]))
            full[:count], full[count + start : count + start + len(rays)] = vectors[index], vectors[rays]
            self.coordinates.update({latent: full[order, k] for k, latent in enumerate(component)})
            if component in kinds:
                kind = np.full(len(order), -1)
                kind[:count], kind[count + start : count + start + len(rays)] = (
                    kinds[component][index],
                    kinds[component][rays],
                )
                self.corners.update(dict.fromkeys(component, kind[order]))

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each cell's columns start, and where the last one's end."""
        return np.searchsorted(self.cell, np.arange(len(self.table.symbols.cells) + 1))

    def of_rows(self, array: np.ndarray | bool | float) -> np.ndarray:
        return self.table.full(array)[self.row]

    def extremes(self, values: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the points among some entries of realised values: the lowest and highest value on their cell's rows."""
        entries = np.nonzero(chosen & self.is_point)
        forms = values[entries]
        if forms.shape[1] == 1:
            return forms[:, 0], forms[:, 0]
        return self.table.symbols.cells.range(forms, self.cell[entries[-1]])

    def realise(self, affines: Sequence[Affine], valid: np.ndarray, highest: bool) -> tuple[np.ndarray, ParameterTerms]:
        """Affine functions on the columns: values by function, column and feature, and their common part in θ.

        That part is exact only if it is the same for all of a cell's valid entries. Otherwise mass multiplies θ.
        """
        symbols = self.table.symbols
        check_size(len(affines) * len(self) * symbols.first_parameter, 4 * MAX_NONZEROS, "values", self.table.statement)
        values = np.zeros((len(affines), len(self), symbols.first_parameter))
        found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        for index, affine in enumerate(affines):
            values[index, :, 0] = np.where(self.is_point, self.of_rows(affine.constant), 0.0)
            parts: list[tuple[np.ndarray, np.ndarray]] = []
            for symbol, slope in affine.slopes.items():
                slope = self.of_rows(slope)
                if symbol.kind == "latent" and symbol.number in self.coordinates:
                    forms = slope[:, None] * self.coordinates[symbol.number]
                    on_data, on_theta = forms[:, : symbols.first_parameter], forms[:, symbols.first_parameter :]
                    values[index] = snapped(values[index] + on_data, np.abs(on_data), ACCUMULATED_ROUNDING)
                    parts += [(np.full(len(self), slot), on_theta[:, k]) for k, slot in enumerate(symbols.moving)]
                elif symbol.kind == "feature":
                    own = slope * self.is_point
                    values[index, :, 1 + symbol.number] = snapped(
                        values[index, :, 1 + symbol.number] + own, np.abs(own)
                    )
                elif symbol.kind == "parameter":
                    parts.append((self.table.slots(symbol)[self.row], slope * self.is_point))
                elif symbol == HUGE:
                    values[index, :, 0] += product(slope * self.is_point, np.inf)
            for slots, slope in parts:
                live = np.flatnonzero((slope != 0) & valid[index])
                found.append((index * len(self) + live, slots[live], slope[live]))
        values[~valid] = 0
        if not any(len(part[0]) for part in found):
            return values, NO_PARAMETERS
        entry, slot, slope = summed(*map(np.concatenate, zip(*found, strict=True)))
        entry, slot, slope = entry[slope != 0], slot[slope != 0], slope[slope != 0]
        matrix = sparse.csr_array((slope, (entry, slot)), shape=(valid.size, len(symbols.slots)))
        carrying = np.flatnonzero((valid & self.is_point).ravel())
        cell = self.cell[carrying % len(self)]
        example = np.full(len(symbols.cells), -1)
        example[cell] = carrying
        difference = abs(matrix[carrying] - matrix[example[cell]]) - 1e-12 * abs(matrix[carrying])
        varying = {*difference.indices[difference.data > 0], *slot[~self.is_point[entry % len(self)]]}
        if not varying:
            common = matrix[example[example >= 0]].tocoo()
            return values, ParameterTerms(np.flatnonzero(example >= 0)[common.row], common.col, common.data)
        if symbols.is_settled:
            raise NotAffine(parameters={symbols.slots.owner[slot] for slot in varying})
        # An open comparison may be the only cause, and it goes away with branching.
        ends = product(slope, symbols.domain.lower[slot]), product(slope, symbols.domain.upper[slot])
        extreme = np.bincount(entry, (np.maximum if highest else np.minimum)(*ends), minlength=valid.size)
        values[:, :, 0] += extreme.reshape(valid.shape)
        return values, NO_PARAMETERS


def _generators(regions: Regions, latents: tuple[int, ...], needed: np.ndarray) -> tuple[np.ndarray, ...]:
    """The vertices and rays of regions. A region that is not needed gets the one vertex zero.

    Returns a number for each region; and for each generator its region's number, its kind, and its coordinates as
    forms. Kinds 0 and 1 are a lower and an upper vertex; 2 and 3 are rays.
    """
    symbols, directions = regions.space.symbols, regions.space.directions(latents)
    is_ray: np.ndarray
    if len(latents) == 1:
        high, low = regions.limit[:, directions[0]], -regions.limit[:, directions[1]]
        has_low, has_high = needed & np.isfinite(low[:, 0]), needed & np.isfinite(high[:, 0])
        # A whole line may start anywhere. Beside the other regions' ends, it adds no offset of its own.
        start = np.concatenate([low[has_low], high[has_high]])
        start = start[~symbols.on_parameters(start)]
        start = np.eye(1, symbols.width) * symbols.range(start[:1], regions.cell[:1])[0].sum()
        low = np.where(has_low[:, None], low, np.where(needed[:, None], start, 0.0))
        high = np.where(has_high[:, None], high, 0.0)
        step = np.broadcast_to(np.eye(1, symbols.width), low.shape)
        present = [
            has_low | ~has_high,
            has_high & (~has_low | (low != high).any(axis=1)),
            needed & ~has_low,
            needed & ~has_high,
        ]
        kind, owner = np.nonzero(present)
        number, is_ray, vectors = (
            np.arange(len(regions)),
            kind >= 2,
            np.stack([low, high, -step, step])[kind, owner, None],
        )
    else:
        number, first = distinct_regions(regions, directions, needed)
        zero = np.zeros((1, len(latents), symbols.width)), np.zeros(1, dtype=bool)
        found = [_enumerate(regions, row, latents) if needed[row] else zero for row in first]
        owner = np.repeat(np.arange(len(first)), [len(part[1]) for part in found])
        vectors, is_ray = (np.concatenate([empty[:0], *(part[k] for part in found)]) for k, empty in enumerate(zero))
        kind = 2 * is_ray
    # Rays are as long as the points are spread, so that the units of the latents cancel.
    ends = [vectors[~is_ray, :, 0].ravel()]
    for k, extent in enumerate(np.concatenate(symbols.cells.extent).T):
        if vectors[:, :, 1 + k].any():
            ends.append(extent)
    spreads = [np.ptp(part[part != 0]) for part in ends if part.any()]
    vectors[is_ray] *= max(spreads, default=0) or np.abs(np.concatenate(ends)).max(initial=0) or 1.0
    return number, owner, kind, vectors


def _enumerate(regions: Regions, row: int, latents: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """One polyhedron's generators, found at its cell's mean and then checked to hold for all values of the symbols."""
    symbols, cell = regions.space.symbols, regions.cell[row]
    normals, limits = regions.halfspaces(row, latents)
    if moved := symbols.parameters_in(limits):
        raise NotAffine(parameters=moved)
    here = np.concatenate([[1], symbols.cells.means[cell], np.zeros(len(symbols.moving))])
    points, rays, active = vertices_and_rays(normals, limits @ here)
    forms = points[:, :, None] * np.eye(1, symbols.width)
    if symbols.on_data(limits).any():
        for k, own in enumerate(active):
            inverse = np.linalg.pinv(normals[own])
            inverse = snapped(inverse, np.abs(inverse).max(initial=0), ACCUMULATED_ROUNDING)
            forms[k] = snapped(inverse @ limits[own], np.abs(inverse) @ np.abs(limits[own]), ACCUMULATED_ROUNDING)
        size = np.abs(limits) + np.abs(normals) @ np.abs(forms)
        room = snapped(limits - normals @ forms, size, ACCUMULATED_ROUNDING).reshape(-1, symbols.width)
        asked = room, np.full(len(room), cell), np.zeros(len(room), dtype=bool)
        low, high = symbols.signs(*asked)
        symbols.note(*(part[(low < 0) & (low != high)] for part in asked))
    return np.concatenate([forms, rays[:, :, None] * np.eye(1, symbols.width)]), np.arange(
        len(points) + len(rays)
    ) >= len(points)
