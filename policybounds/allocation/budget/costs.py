"""The two arms of a budget problem, and their costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from policybounds.errors import DataError, ModelError
from policybounds.learning.arms import Arms, known_values
from policybounds.learning.study import Study

_CONTROL_LABELS = {"control", "untreated", "placebo", "none", "no", "false"}


@dataclass(frozen=True, eq=False)
class Costs:
    known: list | None
    """A number or a column's name for each arm; None where costs are estimated."""
    target: np.ndarray
    """Rows by arms, or a vector of what each row spent under the arm it received."""
    note: str

    @classmethod
    def of(cls, cost: Any, study: Study, order: list[int]) -> "Costs":
        # A covariate is fixed before treatment, so it can only be a price.
        is_price = isinstance(cost, str) and (cost in study.encoder.levels or study.received is None)
        if isinstance(cost, str) and not is_price:
            return cls(None, study.column(cost), f'Costs are estimated from "{cost}", as spent under the arm received.')
        if is_price or isinstance(cost, Real):
            cost = {study.arms.labels[order[0]]: 0, study.arms.labels[order[1]]: cost}
        if not isinstance(cost, Mapping):
            raise ModelError(f"cost= takes a number, a column's name or {{arm: number or column}}, not {cost!r}.")
        known = study.arms.ordered(cost, "cost")
        listed = " and ".join(f"{known[arm]!r} under arm {study.arms.labels[arm]!r}" for arm in order)
        return cls(known, known_values(known, study.sample, "cost")[study.rows], f"Costs are {listed}.")


def control_then_treated(arms: Arms, control: Any) -> list[int]:
    if len(arms) != 2:
        raise DataError(
            f"A budget curve needs two arms, and there are {len(arms)}: {list(arms.labels)}. "
            "Keep two, or see lagrangian_dual() for more."
        )
    numbers = pd.to_numeric(pd.Series([1 * label for label in arms.labels]), errors="coerce")
    named = [str(label).casefold() in _CONTROL_LABELS for label in arms.labels]
    if control is not None:
        first = arms.position(control, "control")
    elif numbers.notna().all():
        first = int(numbers.argmin())
    elif sum(named) == 1:
        first = named.index(True)
    else:
        raise ModelError(f"Say which of {arms.labels[0]!r} and {arms.labels[1]!r} is untreated, with control=.")
    return [first, 1 - first]
