"""The calls of `Problem` that choose a policy."""

from collections.abc import Iterable, Mapping
from typing import Any

from policybounds.decisions.choice import Choice, choose
from policybounds.envelopes.engine import Engine, Options


class DecisionCalls:
    _engine: Engine

    def choose(
        self,
        rule: str = "maximin",
        epsilon: float = 0,
        policies: Iterable[Mapping[Any, Any]] | None = None,
        **options: Any,
    ) -> Choice:
        """The policy with the best worst case. The options are those of `bounds`."""
        return choose(self._engine, rule, epsilon, self._engine.space.listed(policies), Options.of(**options))
