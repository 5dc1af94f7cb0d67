"""The calls of `Problem` that speak of the population.

Each imports its machinery when called, which keeps `import policybounds` quick.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from policybounds.envelopes.budget import Budget
from policybounds.envelopes.engine import Engine
from policybounds.envelopes.fit import Fit
from policybounds.envelopes.options import Options

if TYPE_CHECKING:
    from policybounds.envelopes.sensitivity import Sensitivity
    from policybounds.inference.intervals import ConfidenceBands, ConfidenceInterval, ConfidenceSet
    from policybounds.inference.specification import SpecificationTest, Watch


class InferenceCalls:
    _engine: Engine
    _watch: Watch | None = None

    def confidence_interval(
        self,
        policy: Mapping[Any, Any] | None = None,
        level: float = 0.95,
        *,
        method: str = "asymptotic",
        draws: int = 1000,
        **options: Any,
    ) -> ConfidenceInterval:
        """An interval that covers the population's whole identified set under one policy.

        Parameters
        ----------
        policy : dict, optional
        level : float
            The probability of covering.
        method : {"asymptotic", "finite"}
            "finite" is exact at every sample size, and wider.
        draws : int
            The number of resamples behind the critical value.
        **options
            `tolerance`, `time_limit`, `n_jobs`, `progress` and `seed`, as in `bounds`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, d = m.observed("y", "d")
        >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
        >>> m.support(y == pb.where(d, y1, y0), name="outcome")
        >>> m.objective(y1 - y0)
        >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [300, 200, 100, 400]})
        >>> interval = pb.Problem(m, table, counts="n").confidence_interval()
        >>> round(interval.lower, 2), round(interval.upper, 2)
        (-0.33, 0.73)
        """
        from policybounds.inference.intervals import ConfidenceInterval, Request

        request = Request.of(level, method, draws, options)
        return ConfidenceInterval.of(self._engine, self._engine.space.parse(policy), request)

    def confidence_bands(
        self,
        level: float = 0.95,
        *,
        policies: Iterable[Mapping[Any, Any]] | None = None,
        method: str = "asymptotic",
        draws: int = 1000,
        **options: Any,
    ) -> ConfidenceBands:
        """Bands that cover the identified sets of some policies, or of all, at once.

        The other arguments are those of `confidence_interval`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, d = m.observed("y", "d")
        >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
        >>> m.support(y == pb.where(d, y1, y0))
        >>> m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
        >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [300, 200, 100, 400]})
        >>> pb.Problem(m, table, counts="n").confidence_bands().lower.round(2)
        array([0.17, 0.37])
        """
        from policybounds.inference.intervals import ConfidenceBands, Request

        request = Request.of(level, method, draws, options)
        return ConfidenceBands.of(self._engine, self._engine.space.listed(policies), request)

    def confidence_set(
        self, *names: str, level: float = 0.95, joint: bool = False, draws: int = 1000, **options: Any
    ) -> ConfidenceSet:
        """Intervals that cover the identified sets of some parameters, or of all.

        Parameters
        ----------
        joint : bool
            Make the intervals hold all at once. Otherwise each has probability `level` by itself.

        The other arguments are those of `confidence_interval`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> low, high = m.observed("low", "high")
        >>> mean = m.parameter("mean", bounds=(0, 10))
        >>> m.moment(pb.E(low) <= mean, pb.E(high) >= mean)
        >>> table = pd.DataFrame({"low": [0, 2, 4], "high": [2, 4, 8], "n": [300, 400, 300]})
        >>> pb.Problem(m, table, counts="n").confidence_set("mean").to_frame().round(1)
                   lower  upper  estimate_lower  estimate_upper
        parameter
        mean         1.9    4.8             2.0             4.6
        """
        from policybounds.inference.intervals import ConfidenceSet, Request

        return ConfidenceSet.of(self._engine, names, joint, Request.of(level, "asymptotic", draws, options))

    def test(self, level: float = 0.95, *, draws: int = 1000, **options: Any) -> SpecificationTest:
        """Test whether the model can hold in the population.

        If it is rejected at `1 - level`, the result names a smallest set of statements that conflict. The other
        arguments are those of `confidence_interval`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y = m.observed("y")
        >>> m.moment(pb.E(y) <= 0.5, name="minority")
        >>> m.moment(pb.E(y) >= 0.1, name="not rare")
        >>> result = pb.Problem(m, pd.DataFrame({"y": [0, 1], "n": [400, 600]}), counts="n").test()
        >>> result.p_value < 0.001, result.conflict
        (True, ('minority',))
        """
        from policybounds.inference.intervals import Request
        from policybounds.inference.specification import SpecificationTest

        return SpecificationTest.of(self._engine, Request.of(level, "asymptotic", draws, options))

    def sensitivity(
        self,
        name: str,
        slack: float | Iterable[float] | None = None,
        policy: Mapping[Any, Any] | Iterable[Mapping[Any, Any]] | None = None,
        *,
        divergence: str = "share",
        **options: Any,
    ) -> Sensitivity:
        """The bounds as one named assumption is loosened, and the slack at which the conclusion breaks down.

        Parameters
        ----------
        name : str
            Of a support, moment or counterfactual support statement.
        slack : float or list of floats, optional
            By default, a grid from zero.
        policy : dict or list of dicts, optional
            By default, all. With one, the conclusion is the objective's sign; with several, the maximin choice.
        divergence : {"share", "kl", "chi2"}
            The slack is the share of people who would have to change for the assumption to hold, or a radius around the
            distributions in which it does.
        **options
            As in `bounds`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, d = m.observed("y", "d")
        >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
        >>> m.support(y == pb.where(d, y1, y0))
        >>> m.moment(pb.independent([y0, y1], of=d), name="random assignment")
        >>> m.objective(y1 - y0)
        >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 20, 10, 40]})
        >>> result = pb.Problem(m, table, counts="n").sensitivity("random assignment", [0, 0.1])
        >>> result.to_frame()
           slack  lower  upper status
        0    0.0    0.4    0.4  sharp
        1    0.1    0.2    0.6  sharp
        >>> round(result.breakdown, 3)
        0.2
        """
        from policybounds.envelopes.sensitivity import Sensitivity

        return Sensitivity.of(self._engine, name, slack, policy, divergence, Options.of(**options))

    def _reject_if_gross(self, fit: Fit, budget: Budget) -> None:
        """The engine's `on_misfit`."""
        from policybounds.inference.specification import Watch

        self._watch = self._watch or Watch(self._engine.compiler)
        self._watch(fit, budget)
