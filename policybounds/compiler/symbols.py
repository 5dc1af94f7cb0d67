"""The symbols in thresholds, and the signs of affine forms in them.

A form is a row [constant, one slope for each continuous feature, one for each moving slot of θ]. Where a sign is not
settled, the compiler goes on with both answers, which can only widen the bounds, and notes the question: cells are
then split by it, or the search branches on it.
"""

from collections.abc import Iterable

import numpy as np

from policybounds.compiler.arrays import distinct_rows, product
from policybounds.compiler.cells import Cells
from policybounds.compiler.domain import Domain
from policybounds.compiler.slots import Slots
from policybounds.language.expressions import Expression, Variable


class NotAffine(Exception):
    """Some symbols are used in a way that is not affine. The compiler starts again without them as symbols.

    A feature then gets a cell for each value, and a parameter is enclosed in its interval.
    """

    def __init__(self, features: Iterable[Expression] = (), parameters: Iterable[Variable] = ()) -> None:
        self.features, self.parameters = {feature.key for feature in features}, set(parameters)


class Symbols:
    def __init__(self, cells: Cells, slots: Slots, domain: Domain, moving: np.ndarray) -> None:
        self.cells, self.slots, self.domain = cells, slots, domain
        self.moving = np.flatnonzero(moving)
        self.first_parameter = 1 + len(cells.continuous)
        self.width = self.first_parameter + len(self.moving)
        self.position = np.zeros(len(slots), dtype=int)
        self.position[self.moving] = np.arange(self.first_parameter, self.width)
        self.question: tuple[np.ndarray, bool] | None = None
        """The first form of θ whose sign was open, and whether its ties matter."""
        self.cell_splits: list[tuple[np.ndarray, np.ndarray]] = []

    def on_data(self, forms: np.ndarray) -> np.ndarray:
        return np.asarray(forms[..., 1 : self.first_parameter].any(axis=-1))

    def on_parameters(self, forms: np.ndarray) -> np.ndarray:
        return np.asarray(forms[..., self.first_parameter :].any(axis=-1))

    def parameters_in(self, forms: np.ndarray) -> set[Variable]:
        used = forms.reshape(-1, self.width)[:, self.first_parameter :].any(axis=0)
        return {self.slots.owner[slot] for slot in self.moving[used]}

    def range(self, forms: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.cells.range(forms[:, : self.first_parameter], cell)
        slopes = forms[:, self.first_parameter :]
        ends = product(slopes, self.domain.lower[self.moving]), product(slopes, self.domain.upper[self.moving])
        return low + np.minimum(*ends).sum(axis=1), high + np.maximum(*ends).sum(axis=1)

    def signs(self, forms: np.ndarray, cell: np.ndarray, ties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest sign of each form, over its cell's rows and the domain."""
        low = np.sign(forms[:, 0])
        if self.width == 1:
            return low, low
        high, on_data, on_parameters = low.copy(), self.on_data(forms), self.on_parameters(forms)
        if (rows := on_data & ~on_parameters).any():
            low[rows], high[rows] = self.cells.signs(forms[rows, : self.first_parameter], cell[rows])
        if (rows := on_data & on_parameters).any():
            low[rows], high[rows] = np.sign(self.range(forms[rows], cell[rows]))
        if (rows := on_parameters & ~on_data).any():
            asked = np.column_stack([ties[rows], forms[rows]])
            number, first = distinct_rows(asked)
            found = [self.domain.signs(self._of_theta(row[1:]), bool(row[0])) for row in asked[first]]
            low[rows], high[rows] = np.array(found)[number].T
        return low, high

    def note(self, forms: np.ndarray, cell: np.ndarray, ties: np.ndarray) -> None:
        """Record forms whose open signs mattered."""
        on_data, on_parameters = self.on_data(forms), self.on_parameters(forms)
        if (both := on_data & on_parameters).any():
            used = np.flatnonzero(forms[both, 1 : self.first_parameter].any(axis=0))
            raise NotAffine(self.cells.continuous[k] for k in used)
        if on_data.any():
            self.cell_splits.append((forms[on_data, : self.first_parameter], cell[on_data]))
        if self.question is None and on_parameters.any():
            first = on_parameters.argmax()
            self.question = self._of_theta(forms[first]), bool(ties[first])

    @property
    def is_settled(self) -> bool:
        return self.question is None and not self.cell_splits

    def _of_theta(self, form: np.ndarray) -> np.ndarray:
        full = np.zeros(1 + len(self.slots))
        full[0], full[1 + self.moving] = form[0], form[self.first_parameter :]
        return full + 0.0
