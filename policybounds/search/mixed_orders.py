"""What a solution that mixes orders of the thresholds says about where to cut Θ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from policybounds.compiler.geometry.domain import Domain
from policybounds.compiler.types.orders import Orders
from policybounds.programs.costs import State


@dataclass(frozen=True)
class MixedOrders:
    """
    Attributes
    ----------
    needing : by hyperplane and side, the solution's mass that exists only there.
    first_types : those that the parts' programs had best start from.
    """

    orders: Orders
    domain: Domain
    needing: np.ndarray
    first_types: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, state: State | None) -> MixedOrders | None:
        """None unless it is the state of a program by orders."""
        if state is None or (orders := state.program.orders) is None:
            return None
        (numbers, weights), program = state.types[0], state.program
        responses = program.combined_types.responses(numbers[weights > 0])
        needing = orders.masses_needing(responses, weights[weights > 0])
        return cls(orders=orders, domain=program.domain, needing=needing, first_types=(numbers[weights > 0],))

    def best_cut(self) -> tuple[np.ndarray, bool]:
        """As a branching hyperplane. No mass sits on a threshold, so ties do not matter."""
        form = self.orders.best_cut(self.orders.allowed(self.domain), self.needing)
        assert form is not None
        return form, False

    def common_order(self) -> Domain | None:
        """A part of Θ on which the solution is a state of the model, if there is one."""
        return self.orders.common_order(self.domain, self.needing)
