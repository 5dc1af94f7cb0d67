"""The calls of `Problem` that speak of the population."""

from policybounds.envelopes.engine import Engine


class InferenceCalls:
    _engine: Engine

    def _watch_fit(self) -> None:
        """Have the engine reject a gross misfit."""
