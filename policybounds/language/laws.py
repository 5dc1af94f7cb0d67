"""Known distributions of continuous latents."""

from collections.abc import Sequence
from math import inf
from typing import Any

from policybounds.errors import ModelError
from policybounds.language.expressions import Expression, Variable, as_expressions


class Law:
    """The base of the laws. Arguments are numbers, or expressions of parameters."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments: tuple[Expression, ...] = as_expressions(arguments)
        for argument in self.arguments:
            if argument.roles - {"parameter"} or argument.kind != "number":
                raise ModelError(f"The arguments of {self} are numbers or parameters without by=, but got {argument}.")

    def support(self) -> tuple[float, float]:
        """An interval that the latents' bounds must cover."""
        return -inf, inf

    def check(self, latents: Sequence[Variable]) -> None:
        low, high = self.support()
        for latent in latents:
            if latent.bounds is None or latent.bounds[0] > low or latent.bounds[1] < high:
                raise ModelError(f"{self} needs {latent.name} to be continuous, with bounds=({low:g}, {high:g}).")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self.arguments))})"


class Uniform(Law):
    """Independent uniform laws on (a, b).

    Examples
    --------
    >>> Uniform(0, 1)
    Uniform(0, 1)
    """

    def __init__(self, a: Any = 0, b: Any = 1) -> None:
        super().__init__(a, b)
        (_, highest_start), (lowest_end, _) = map(_range, self.arguments)
        constant = all(argument.op == "constant" for argument in self.arguments)
        if constant and not -inf < highest_start < lowest_end < inf:
            raise ModelError(f"{self} needs finite a < b.")

    def support(self) -> tuple[float, float]:
        return _range(self.arguments[0])[1], _range(self.arguments[1])[0]


class Normal(Law):
    """Standard normal laws, with the same correlation between every pair."""

    def __init__(self, corr: Any = 0) -> None:
        super().__init__(corr)

    def check(self, latents: Sequence[Variable]) -> None:
        super().check(latents)
        corr = self.arguments[0]
        if corr.op not in ("constant", "variable"):
            raise ModelError(f"corr= takes a number or one parameter, but got {corr}.")
        low, high = _range(corr)
        floor = -1 if len(latents) <= 2 else 0
        if low < floor or high > 1:
            raise ModelError(f"With {len(latents)} latents, corr= must lie in [{floor}, 1], but {corr} does not.")


class Logistic(Law):
    """Independent standard logistic laws."""

    def __init__(self) -> None:
        super().__init__()


def _range(argument: Expression) -> tuple[float, float]:
    if argument.op == "constant":
        return argument.payload, argument.payload
    if argument.op == "variable":
        return argument.payload.bounds or (min(argument.payload.values), max(argument.payload.values))
    return -inf, inf
