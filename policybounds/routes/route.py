"""What `Problem` asks of a route, and how any call is run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from policybounds.bounds.engine import Engine
from policybounds.bounds.options import Options
from policybounds.errors import TooLarge, keyword
from policybounds.journal import Journal
from policybounds.runtime import OutOfTime

if TYPE_CHECKING:
    from policybounds.covariates.choice import TreeChoice
    from policybounds.decisions.choice.rules import Choice
    from policybounds.decisions.guarantees.results import RegretBound
    from policybounds.inference.intervals import ConfidenceBands, ConfidenceInterval, Request
    from policybounds.objectives.subgroups import Subgroups
    from policybounds.results.bounds import Bounds, Envelopes

Policy = Mapping[Any, Any]
Policies = Iterable[Policy] | None
Returned = TypeVar("Returned")


class Route(ABC):
    """One model on one sample. Every route has the six calls below. Any other starts from `engine_for`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._journal = Journal()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_journal": Journal()}

    @property
    def n(self) -> float:
        return self._engine.compiler.sample.n

    def resuming(self) -> AbstractContextManager[None]:
        """Within it, a call goes on from what earlier ones left unfinished."""
        return self._journal.call()

    def answer(self, call: Callable[[Options], Returned], options: Options) -> Returned:
        """A call's result, within its time. What it leaves unfinished is kept for the next."""
        try:
            with self.resuming(), options.runtime.enforced():
                return self._attempt(call, options)
        except OutOfTime:
            if options.runtime.is_interrupted:
                raise KeyboardInterrupt from None
            raise TooLarge(
                f"Time ran out before this call had any answer. Raise {keyword('time_limit')}, or call it again."
            ) from None

    def _attempt(self, call: Callable[[Options], Returned], options: Options) -> Returned:
        return call(options)

    @abstractmethod
    def engine_for(self, call: str) -> Engine:
        """The engine of the model as it was declared; or a refusal of the call by this name."""

    @abstractmethod
    def bounds(self, policy: Policy | None, by: str | None, options: Options) -> Bounds | Subgroups: ...

    @abstractmethod
    def envelopes(self, policies: Policies, options: Options) -> Envelopes: ...

    @abstractmethod
    def interval(self, policy: Policy | None, by: str | None, request: Request) -> ConfidenceInterval | Subgroups: ...

    @abstractmethod
    def bands(self, policies: Policies, request: Request) -> ConfidenceBands: ...

    @abstractmethod
    def choose(self, rule: str, epsilon: float, policies: Policies, options: Options) -> Choice | TreeChoice: ...

    @abstractmethod
    def regret_bound(
        self, level: float, method: str, epsilon: float, policies: Policies, options: Options
    ) -> RegretBound: ...


def listed(given: Any) -> Any:
    """A call may be attempted twice, and an iterator can be read only once."""
    return list(given) if isinstance(given, Iterator) else given
