"""The front door: a model with its data, and every call on them. It delegates, and computes nothing.

Calls beyond the bounds import their machinery when they are made, which keeps `import policybounds` quick.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from policybounds.bounds.options import Options
from policybounds.bounds.policies import slot_values
from policybounds.data import Sample
from policybounds.errors import ModelError, did_you_mean
from policybounds.language.model import Model
from policybounds.results.bounds import Bounds, Envelopes
from policybounds.results.identified_set import IdentifiedSet
from policybounds.routes.declared import Declared
from policybounds.routes.route import Policy, listed
from policybounds.routes.selection import route_for
from policybounds.runtime import Runtime
from policybounds.solvers.linear import NamedProgram

if TYPE_CHECKING:
    from policybounds.covariates.choice import TreeChoice
    from policybounds.decisions.choice.rules import Choice
    from policybounds.decisions.guarantees.results import LevelSet, RegretBound, SampleSize
    from policybounds.inference.intervals import ConfidenceBands, ConfidenceInterval, ConfidenceSet
    from policybounds.inference.specification import SpecificationTest
    from policybounds.objectives.distribution import Distribution
    from policybounds.objectives.subgroups import Subgroups
    from policybounds.results.fit import NearestFit
    from policybounds.sensitivity.path import Sensitivity

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _suggests_keywords(call: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Answer a keyword that a call lacks with the nearest that it has."""
    parameters = signature(call).parameters.values()
    keywords = [each.name for each in parameters if each.name != "self" and each.kind != each.VAR_POSITIONAL]

    @wraps(call)
    def checked(*positional: Arguments.args, **given: Arguments.kwargs) -> Returned:
        for name in given:
            if name not in keywords:
                raise ModelError(f"{call.__name__}() has no option {name}=. {did_you_mean(name, keywords)}")
        return call(*positional, **given)

    return checked


class Problem:
    """A model and a sample. Later changes to either do not affect it.

    Parameters
    ----------
    model : Model
    data : DataFrame, anything with ``to_pandas()``, or a path
    counts : str, optional
        A column of frequencies: each row stands for that many observations.
    weights : str, optional
        A column of sampling weights.
    cluster : str, optional
        A column whose values mark observations that were sampled together.
    missing : {"raise", "drop"}
        Dropping rows with missing values is an assumption, so it must be asked for.
    unit, time : str, optional
        For a panel in long form: the columns that say whose each row is, and of which period. An observation is then a
        unit, and counts, weights, clusters and columns without ``periods=`` must not change within it.
    learner, propensity : optional
        For continuous covariates in ``given=``, or a policy with ``rule=``: as in `allocation.learn`.

    Examples
    --------
    >>> import pandas as pd, policybounds as pb
    >>> m = pb.Model()
    >>> y, d = m.observed("y", "d")
    >>> y0, y1 = m.latent("y0", "y1", values=[0, 1])
    >>> m.support(y == pb.where(d, y1, y0), name="outcome")
    >>> m.objective(y1 - y0)
    >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 20, 10, 40]})
    >>> pb.Problem(m, table, counts="n").bounds()
    Bounds on E[y1 - y0]    n = 100    sharp
      lower  -0.3000
      upper   0.7000
    Assumes: outcome
    """

    def __init__(
        self,
        model: Model,
        data: Any,
        counts: str | None = None,
        weights: str | None = None,
        cluster: str | None = None,
        missing: str = "raise",
        *,
        unit: str | None = None,
        time: str | None = None,
        learner: Any = None,
        propensity: Any = None,
    ) -> None:
        if not isinstance(model, Model):
            raise ModelError(
                f"pb.Problem takes the model first and then the data, but got a {type(model).__name__} first."
            )
        self.model = model.without()
        self._route = route_for(
            self.model,
            data,
            learner,
            propensity,
            counts=counts,
            weights=weights,
            cluster=cluster,
            missing=missing,
            unit=unit,
            time=time,
        )

    @_suggests_keywords
    def bounds(
        self,
        policy: Policy | None = None,
        *,
        by: str | None = None,
        tolerance: float | None = None,
        penalty: float | None = None,
        multipliers: str = "continuous",
        solver: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> Bounds | Subgroups:
        """Proven bounds on the objective under one policy.

        Parameters
        ----------
        policy : dict, optional
            Such as ``{"subsidy": 0.5}`` or ``{"z_star": {0: 1, 1: 1}}``. One value means the same at every level.
        by : str, optional
            A column that the model uses. The result then has a row for each of its levels, all from one fit.
        tolerance : float, optional
            If the sample does not fit, bound over the data that do and lie up to this many times as far from it as the
            nearest; 2 by default. Giving it also turns off the rejection of a gross misfit.
        penalty : float, optional
            Give Theorem 3.1's penalized value at this μ instead.
        multipliers : {"continuous", "binary"}
            With a penalty: λ in [0, 1], or in {0, 1} as the theorem is printed.
        solver : str, optional
            Also hand the whole program to this solver, through Pyomo. The bounds are sharp only if its solution passes
            a check and meets them.
        time_limit : float, optional
            Seconds after which the bounds so far are returned, as they are on Ctrl-C. Without it, a search over
            parameters gets a minute, and an LP all the time that it needs.
        n_jobs : int, optional
            Workers, through joblib.
        progress : bool, optional
            By default, long searches show progress on a terminal.
        seed : int
            For the search for states, where parameters enter nonlinearly.
        """
        options = Options(tolerance, penalty, multipliers, solver, Runtime.of(time_limit, progress, seed, n_jobs))
        return self._route.answer(partial(self._route.bounds, policy, by), options)

    @_suggests_keywords
    def envelopes(
        self,
        policies: Iterable[Policy] | None = None,
        *,
        tolerance: float | None = None,
        penalty: float | None = None,
        multipliers: str = "continuous",
        solver: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> Envelopes:
        """I_lb and I_ub of some policies, or of all that meet the constraints. An interval is shown on a grid.

        The keywords are those of `bounds`.
        """
        options = Options(tolerance, penalty, multipliers, solver, Runtime.of(time_limit, progress, seed, n_jobs))
        return self._route.answer(partial(self._route.envelopes, listed(policies)), options)

    @_suggests_keywords
    def distribution(
        self,
        value: Any,
        at: Iterable[float],
        policy: Policy | None = None,
        *,
        where: Any = None,
        level: float | None = None,
        draws: int = 1000,
        tolerance: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> Distribution:
        """Proven bounds on a distribution function, P(value <= t), whatever the model's objective is.

        Parameters
        ----------
        value : expression
            Of the model's variables, such as ``model["y1"] - model["y0"]``.
        at : list of floats
            The thresholds t.
        where : condition, optional
            An event to condition on, observed or latent.
        level : float, optional
            Add bands that hold at all thresholds at once with this probability.

        The other arguments are those of `confidence_interval`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> model = pb.models.treatment_effects("y", "d", values=[0, 1], instrument="d")
        >>> table = pd.DataFrame({"d": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 20, 10, 40]})
        >>> pb.Problem(model, table, counts="n").distribution(model["y1"] - model["y0"], at=[-1, 0]).to_frame()
             t  lower  upper status
        0 -1.0    0.0    0.2  sharp
        1  0.0    0.4    0.6  sharp
        """
        from policybounds.objectives.distribution import Distribution

        options = Options(tolerance, runtime=Runtime.of(time_limit, progress, seed, n_jobs))
        engine = self._route.engine_for("distribution")
        arguments = value, where, listed(at), engine.space.parse(policy), level, draws
        return self._route.answer(partial(Distribution.of, self.model, engine, *arguments), options)

    @_suggests_keywords
    def identified_set(
        self,
        *names: str,
        tolerance: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> IdentifiedSet:
        """Projections of Θ* on some parameters, or on all. The keywords are those of `bounds`."""
        options = Options(tolerance, runtime=Runtime.of(time_limit, progress, seed, n_jobs))
        engine = self._route.engine_for("identified_set")
        return self._route.answer(partial(IdentifiedSet.of, engine, names), options)

    @_suggests_keywords
    def fit(self, *, time_limit: float | None = None, progress: bool | None = None) -> NearestFit:
        """The distribution nearest to the sample among those that the model allows, however far that is.

        The keywords are those of `bounds`.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> price, buys = m.observed("price", "buys")
        >>> value = m.latent("value", bounds=(0, 10))
        >>> m.support(buys == (value >= price), name="demand")
        >>> m.moment(pb.independent(value, of=price), name="random prices")
        >>> table = pd.DataFrame({"price": [1, 1, 2, 2], "buys": [0, 1, 0, 1], "n": [52, 48, 48, 52]})
        >>> pb.Problem(m, table, counts="n").fit().to_frame().round(4)
           price  buys  sample_share  fitted_share
        0      1     0          0.26          0.25
        1      1     1          0.24          0.25
        2      2     0          0.24          0.25
        3      2     1          0.26          0.25
        """
        from policybounds.results.fit import NearestFit

        with self._route.resuming():
            return NearestFit.of(self._route.engine_for("fit"), Runtime.of(time_limit=time_limit, progress=progress))

    @_suggests_keywords
    def choose(
        self,
        rule: str = "maximin",
        epsilon: float = 0,
        policies: Iterable[Policy] | None = None,
        *,
        tolerance: float | None = None,
        penalty: float | None = None,
        multipliers: str = "continuous",
        solver: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> Choice | TreeChoice:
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
        tolerance, penalty, multipliers, solver, time_limit, n_jobs, progress, seed
            As in `bounds`.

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
        options = Options(tolerance, penalty, multipliers, solver, Runtime.of(time_limit, progress, seed, n_jobs))
        return self._route.answer(partial(self._route.choose, rule, epsilon, listed(policies)), options)

    @_suggests_keywords
    def regret_bound(
        self,
        level: float = 0.95,
        method: str = "region",
        epsilon: float = 0,
        policies: Iterable[Policy] | None = None,
        *,
        tolerance: float | None = None,
        penalty: float | None = None,
        multipliers: str = "continuous",
        solver: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> RegretBound:
        """c_n: how far the maximin choice's worst case can fall short of the best policy's, in the population.

        Parameters
        ----------
        level : float
            The probability κ with which it holds.
        method : {"region", "asymptotic", "rademacher"}
            "region" is exact in finite samples of independent rows. "asymptotic" is narrower, and takes weights,
            clusters, first stages and unbounded outcomes. "rademacher" is the much wider Theorem 5.1. That is about
            the envelope at `penalty=`, by default twice the range of φ, and draws its signs with `seed=`.
        epsilon, policies, and the keywords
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
        options = Options(tolerance, penalty, multipliers, solver, Runtime.of(time_limit, progress, seed, n_jobs))
        call = partial(self._route.regret_bound, level, method, epsilon, listed(policies))
        return self._route.answer(call, options)

    @_suggests_keywords
    def level_set(
        self,
        delta: float | None = None,
        level: float = 0.95,
        method: str = "region",
        policies: Iterable[Policy] | None = None,
        a: float = 2.0,
        *,
        tolerance: float | None = None,
        penalty: float | None = None,
        multipliers: str = "continuous",
        solver: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> LevelSet:
        """Inner and outer sets for G*(δ): the policies whose worst case is within δ of the best, in the population.

        Parameters
        ----------
        delta : float, optional
            By default the least that is guaranteed: for the maximin choice by the region, and a·δ* by Theorem 5.2.
            At 0, `outer` holds the policies that the data cannot rule out as the best.
        level, method, policies, and the keywords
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
        from policybounds.decisions.guarantees.regret import level_set

        options = Options(tolerance, penalty, multipliers, solver, Runtime.of(time_limit, progress, seed, n_jobs))
        engine = self._route.engine_for("level_set")
        return self._route.answer(partial(level_set, engine, delta, level, method, a, listed(policies)), options)

    @_suggests_keywords
    def sample_size(
        self,
        regret: float,
        level: float = 0.95,
        penalty: float | None = None,
        epsilon: float = 0,
        policies: Iterable[Policy] | None = None,
        *,
        tolerance: float | None = None,
        multipliers: str = "continuous",
        solver: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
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
        epsilon, policies, and the keywords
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
        from policybounds.decisions.guarantees.sample_size import sample_size

        options = Options(tolerance, penalty, multipliers, solver, Runtime.of(time_limit, progress, seed, n_jobs))
        engine = self._route.engine_for("sample_size")
        return self._route.answer(partial(sample_size, engine, regret, level, epsilon, listed(policies)), options)

    @_suggests_keywords
    def confidence_interval(
        self,
        policy: Policy | None = None,
        level: float = 0.95,
        *,
        by: str | None = None,
        covers: str = "set",
        side: str = "both",
        method: str = "asymptotic",
        draws: int = 1000,
        tolerance: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> ConfidenceInterval | Subgroups:
        """An interval that covers the population's whole identified set under one policy.

        Parameters
        ----------
        policy : dict, optional
        level : float
            The probability of covering.
        by : str, optional
            As in `bounds`. Each subgroup's interval holds by itself.
        covers : {"set", "parameter"}
            "parameter" covers only the true value, wherever in the set it lies, and is shorter where the set is wide.
        side : {"both", "lower", "upper"}
            One limit alone takes all of the probability of missing. The other end is infinite.
        method : {"asymptotic", "finite"}
            "finite" is exact at every sample size, and wider.
        draws : int
            The number of resamples behind the critical value.
        tolerance, time_limit, n_jobs, progress, seed
            As in `bounds`.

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
        from policybounds.inference.intervals import Request

        options = Options(tolerance, runtime=Runtime.of(time_limit, progress, seed, n_jobs))
        request = Request.of(level, method, draws, options, covers, side)
        return self._route.answer(lambda own: self._route.interval(policy, by, replace(request, options=own)), options)

    @_suggests_keywords
    def confidence_bands(
        self,
        level: float = 0.95,
        *,
        policies: Iterable[Policy] | None = None,
        side: str = "both",
        method: str = "asymptotic",
        draws: int = 1000,
        tolerance: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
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
        from policybounds.inference.intervals import Request

        options = Options(tolerance, runtime=Runtime.of(time_limit, progress, seed, n_jobs))
        request = Request.of(level, method, draws, options, side=side)
        bands = partial(self._route.bands, listed(policies))
        return self._route.answer(lambda own: bands(replace(request, options=own)), options)

    @_suggests_keywords
    def confidence_set(
        self,
        *names: str,
        level: float = 0.95,
        joint: bool = False,
        covers: str = "set",
        side: str = "both",
        draws: int = 1000,
        tolerance: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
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

        options = Options(tolerance, runtime=Runtime.of(time_limit, progress, seed, n_jobs))
        request = Request.of(level, "asymptotic", draws, options, covers, side)
        intervals = partial(ConfidenceSet.of, self._route.engine_for("confidence_set"), names, joint)
        return self._route.answer(lambda own: intervals(replace(request, options=own)), options)

    @_suggests_keywords
    def test(
        self,
        level: float = 0.95,
        *,
        draws: int = 1000,
        tolerance: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> SpecificationTest:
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

        options = Options(tolerance, runtime=Runtime.of(time_limit, progress, seed, n_jobs))
        request = Request.of(level, "asymptotic", draws, options)
        test = partial(SpecificationTest.of, self._route.engine_for("test"))
        return self._route.answer(lambda own: test(replace(request, options=own)), options)

    @_suggests_keywords
    def sensitivity(
        self,
        name: str,
        slack: float | Iterable[float] | None = None,
        policy: Policy | Iterable[Policy] | None = None,
        *,
        divergence: str = "share",
        tolerance: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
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
        divergence : {"share", "kl", "chi2", "absolute"}
            The slack is the share of people who would have to change for the assumption to hold, or a radius around the
            distributions in which it does. "absolute" lets compared means miss by the slack, in their own units.
        tolerance, time_limit, n_jobs, progress, seed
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
        from policybounds.sensitivity.path import Sensitivity

        options = Options(tolerance, runtime=Runtime.of(time_limit, progress, seed, n_jobs))
        engine = self._route.engine_for("sensitivity")
        call = partial(Sensitivity.of, self.model, engine, name, listed(slack), listed(policy), divergence)
        return self._route.answer(call, options)

    @_suggests_keywords
    def without(self, *names: str) -> Problem:
        """The same data, and the model less the statements with these names."""
        sample = self._route.engine_for("without").compiler.sample
        return self._on_sample(self.model.without(*names), sample)

    @_suggests_keywords
    def at(self, theta: Mapping[Any, Any]) -> Problem:
        """The same data and model, with some parameters held at values.

        Parameters
        ----------
        theta : dict
            Such as ``{"b": 0.5}``, ``{"g": {0: 0.2, 1: 0.7}}`` for one with `by=`, or ``problem.fit().theta``.

        Examples
        --------
        >>> import pandas as pd, policybounds as pb
        >>> m = pb.Model()
        >>> y, share = m.latent("y", values=[0, 1]), m.parameter("share", bounds=(0, 1))
        >>> m.moment(pb.E(y) <= share)
        >>> m.objective(y)
        >>> pb.Problem(m, pd.DataFrame({"id": [1]})).at({"share": 0.3}).bounds().upper
        0.3
        """
        compiler = self._route.engine_for("at").compiler
        model = self.model.without()
        model.fixed |= slot_values(compiler.parameters, theta)
        return self._on_sample(model, compiler.sample)

    @_suggests_keywords
    def to_pyomo(
        self,
        policy: Policy | None = None,
        side: str = "lower",
        *,
        tolerance: float | None = None,
        penalty: float | None = None,
        time_limit: float | None = None,
    ) -> Any:
        """The program of one end, as a Pyomo model. The keywords are those of `bounds`."""
        options = Options(tolerance=tolerance, penalty=penalty, runtime=Runtime.of(time_limit=time_limit))
        from policybounds.solvers.pyomo import to_model  # slow to import, which counts towards the limit

        return self._exported("to_pyomo", to_model, policy, side, options)

    @_suggests_keywords
    def to_cvxpy(
        self,
        policy: Policy | None = None,
        side: str = "lower",
        *,
        tolerance: float | None = None,
        penalty: float | None = None,
        time_limit: float | None = None,
    ) -> Any:
        """The program of one end, as a CVXPY problem. The keywords are those of `bounds`."""
        options = Options(tolerance=tolerance, penalty=penalty, runtime=Runtime.of(time_limit=time_limit))
        from policybounds.solvers.cvxpy import to_problem  # slow to import, which counts towards the limit

        return self._exported("to_cvxpy", to_problem, policy, side, options)

    def __repr__(self) -> str:
        return f"Problem with n = {self._route.n:,}\n{self.model}"

    @staticmethod
    def _on_sample(model: Model, sample: Sample) -> Problem:
        """For a sample that has been read already."""
        problem = object.__new__(Problem)
        problem.model = model
        problem._route = Declared(model, sample)
        return problem

    def _exported(
        self, call: str, write: Callable[[NamedProgram], Any], policy: Policy | None, side: str, options: Options
    ) -> Any:
        engine = self._route.engine_for(call)
        if side not in ("lower", "upper"):
            raise ModelError(f'side= is "lower" or "upper", but got {side!r}.')
        sign = 1 if side == "lower" else -1
        vector = engine.space.parse(policy)
        options = replace(options, runtime=options.runtime.without_grace())
        return self._route.answer(lambda own: write(engine.program(vector, sign, own)), options)
