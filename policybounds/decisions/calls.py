"""The calls of `Problem` that choose a policy, and say what is guaranteed about the choice.

Each imports its machinery when called, which keeps `import policybounds` quick.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from policybounds.envelopes.engine import Engine
from policybounds.envelopes.options import Options

if TYPE_CHECKING:
    from policybounds.decisions.choice import Choice, Policies
    from policybounds.decisions.results import LevelSet, RegretBound, SampleSize


class DecisionCalls:
    _engine: Engine

    def choose(self, rule: str = "maximin", epsilon: float = 0, policies: Policies = None, **options: Any) -> Choice:
        """The best policy by a rule, among those that meet the policy constraints. They need not be listed.

        Parameters
        ----------
        rule : {"maximin", "minimax", "minimax_regret"}
            The best worst case (the eME rule); the same where φ is a loss; or the least largest regret, which compares
            two policies in one shared state.
        epsilon : float
            Policies within this of the best count as tied, and a search over an interval may stop this near it.
        policies : list of dict, optional
            Choose among these only.
        **options
            Those of `bounds`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, d = m.observed("y", "d")
        >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
        >>> m.support(y == pb.where(d, y1, y0), name="outcome")
        >>> m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
        >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 20, 10, 40]})
        >>> pb.Problem(m, table, counts="n").choose()
        Maximin choice: treat = 1    n = 100    sharp
          lower  0.4000
          upper  0.9000
        Assumes: outcome
        """
        from policybounds.decisions.choice import choose

        return choose(self._engine, rule, epsilon, policies, Options.of(**options))

    def regret_bound(
        self, level: float = 0.95, method: str = "region", epsilon: float = 0, policies: Policies = None, **options: Any
    ) -> RegretBound:
        """c_n: how far the maximin choice's worst case can fall short of the best policy's, in the population.

        It holds in finite samples of independent rows. Sampling weights and clusters are refused.

        Parameters
        ----------
        level : float
            The probability κ with which it holds.
        method : {"region", "rademacher"}
            An exact confidence region, or the much wider Theorem 5.1. That is about the envelope at `penalty=`, by
            default twice the range of φ, and draws its signs with `seed=`.
        epsilon, policies, **options
            As for `choose`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, d = m.observed("y", "d")
        >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
        >>> m.support(y == pb.where(d, y1, y0))
        >>> m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
        >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 20, 10, 40]})
        >>> round(pb.Problem(m, table, counts="n").regret_bound().value, 2)
        0.04
        """
        from policybounds.decisions.guarantees import regret_bound

        return regret_bound(self._engine, level, method, epsilon, policies, Options.of(**options))

    def level_set(
        self,
        delta: float | None = None,
        level: float = 0.95,
        method: str = "region",
        policies: Policies = None,
        a: float = 2.0,
        **options: Any,
    ) -> LevelSet:
        """Inner and outer sets for G*(δ): the policies whose worst case is within δ of the best, in the population.

        Parameters
        ----------
        delta : float, optional
            By default the least that is guaranteed: for the maximin choice by the region, and a·δ* by Theorem 5.2.
            At 0, `outer` holds the policies that the data cannot rule out as the best.
        level, method, policies, **options
            As for `regret_bound`. A policy in an interval is shown on a grid.
        a : float
            Theorem 5.2's constant, above 1.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, d = m.observed("y", "d")
        >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
        >>> m.support(y == pb.where(d, y1, y0))
        >>> m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
        >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [300, 200, 100, 400]})
        >>> pb.Problem(m, table, counts="n").level_set(0.05).outer["treat"].tolist()
        [1]
        """
        from policybounds.decisions.guarantees import level_set

        return level_set(self._engine, delta, level, method, a, policies, Options.of(**options))

    def sample_size(
        self,
        regret: float,
        level: float = 0.95,
        penalty: float | None = None,
        epsilon: float = 0,
        policies: Policies = None,
        **options: Any,
    ) -> SampleSize:
        """ζ(c, κ): a sample size at which the eME rule's regret is at most `regret`, whatever the population.

        Parameters
        ----------
        regret : float
            c, in the units of φ.
        level : float
            κ.
        penalty : float, optional
            The μ of the envelopes. Left out, it is taken from this sample, and the answer is an estimate.
        epsilon, policies, **options
            As for `choose`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, d = m.observed("y", "d")
        >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
        >>> m.support(y == pb.where(d, y1, y0))
        >>> m.objective(pb.where(m.policy("treat", values=[0, 1]), y1, y0))
        >>> pilot = pd.DataFrame({"d": [0, 1], "y": [0, 1]})
        >>> pb.Problem(m, pilot).sample_size(0.1, penalty=1).n
        1154
        """
        from policybounds.decisions.sample_size import sample_size

        return sample_size(self._engine, regret, level, epsilon, policies, Options.of(penalty=penalty, **options))
