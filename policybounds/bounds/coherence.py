"""Coherence (the paper's Remark 3.1): G* must not be empty in any state that fits the data."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from policybounds.compiler.compiler import Compiler
from policybounds.errors import ModelError
from policybounds.programs.costs import Cost, Solution
from policybounds.programs.goals import Goal
from policybounds.programs.minimiser import Minimiser
from policybounds.programs.states import atoms_frame, theta_of

# A smaller share of a cell without an outcome is taken for rounding.
LEAST_MASS = 1e-7


def check(minimiser: Minimiser, compiler: Compiler, policies: list[np.ndarray]) -> None:
    """Raise if some state of an exact program has no counterfactual outcome. There is a policy for each payoff."""
    program = minimiser.program
    for payoff, policy in zip(program.payoffs, policies, strict=True):
        empty = payoff.incoherent
        if program.is_relaxation or not empty.any():
            continue
        fitting = Minimiser(program, replace(minimiser.allowance, penalty=None), merges=False)
        most = fitting.minimise(Cost.minus_share_of_cell(program, empty))
        if most.state is not None and most.value < -LEAST_MASS:
            state = most.state._replace(mass=most.state.mass * empty[most.state.column])
            example = atoms_frame(state, compiler).nlargest(1, "mass").to_dict("records")[0]
            values = {**compiler.parameters.show(theta_of(state, compiler)), **example}
            shown = ", ".join(f"{k} = {v:.4g}" if isinstance(v, float) else f"{k} = {v}" for k, v in values.items())
            names = ", ".join(dict.fromkeys(f'"{s.name}"' for s in compiler.model.section("counterfactual support")))
            under = f"Under the policy {compiler.policies.show(policy)}, n" if len(policy) else "N"
            raise ModelError(
                f"{under}o counterfactual outcome satisfies {names} in this state, which fits the data:\n  {shown}\n"
                "The model is incoherent there, and dropping the state would let the policy shrink the identified set. "
                "Say what happens in it, or rule it out in the factual model."
            )


@dataclass(frozen=True)
class Checked:
    """A goal that first checks each exact program that it meets."""

    goal: Goal
    compiler: Compiler
    policies: list[np.ndarray]

    def __call__(self, minimiser: Minimiser) -> Solution:
        check(minimiser, self.compiler, self.policies)
        return self.goal(minimiser)


def doubt(minimiser: Minimiser) -> Solution:
    """Minus the most mass that may lack an outcome. Searching on it visits every exact program that could."""
    program = minimiser.program
    doubtful = np.logical_or.reduce([payoff.doubtful for payoff in program.payoffs])
    if not program.is_relaxation or not doubtful.any():
        return Solution(inf)
    return Solution(minimiser.minimise(Cost.minus_share_of_cell(program, doubtful)).bound)
