"""The front door: a model with its data. It delegates, and computes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from policybounds.compiler.compiler import Compiler
from policybounds.compiler.reading import read
from policybounds.data import Sample
from policybounds.decisions.calls import DecisionCalls
from policybounds.envelopes.budget import Budget
from policybounds.envelopes.engine import Engine
from policybounds.envelopes.identified_set import IdentifiedSet
from policybounds.envelopes.options import Options
from policybounds.envelopes.results import Bounds, Envelopes
from policybounds.errors import ModelError
from policybounds.inference.calls import InferenceCalls
from policybounds.language.model import Model
from policybounds.solvers.linear import NamedProgram

Policy = Mapping[Any, Any]


class Problem(DecisionCalls, InferenceCalls):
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
    ) -> None:
        if not isinstance(model, Model):
            raise ModelError(
                f"pb.Problem takes the model first and then the data, but got a {type(model).__name__} first."
            )
        self._start(model, read(model, data, counts, weights, cluster, missing))

    def _start(self, model: Model, sample: Sample) -> None:
        self.model = model.without()
        self._engine = Engine(Compiler(self.model, sample))
        self._engine.on_misfit = self._reject_if_gross

    def bounds(
        self,
        policy: Policy | None = None,
        *,
        tolerance: float | None = None,
        penalty: float | None = None,
        multipliers: str = "continuous",
        solver: str | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> Bounds:
        """Proven bounds on the objective under one policy.

        Parameters
        ----------
        policy : dict, optional
            Such as ``{"subsidy": 0.5}`` or ``{"z_star": {0: 1, 1: 1}}``. One value means the same at every level.
        tolerance : float, optional
            If the sample does not fit, bound over the states within this many times the least misfit; 2 by default.
            Giving it also turns off the rejection of a gross misfit.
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
        options = Options(tolerance, penalty, multipliers, solver, Budget.of(time_limit, progress, seed, n_jobs))
        return Bounds.of(self._engine, self._engine.space.parse(policy), options)

    def envelopes(self, policies: Iterable[Policy] | None = None, **options: Any) -> Envelopes:
        """I_lb and I_ub of some policies, or of all that meet the constraints. An interval is shown on a grid.

        The options are those of `bounds`.
        """
        from policybounds.decisions.choice import to_show

        chosen = Options.of(**options)
        return Envelopes.of(self._engine, to_show(self._engine, policies, chosen), chosen)

    def identified_set(self, *names: str, **options: Any) -> IdentifiedSet:
        """Projections of Θ* on some parameters, or on all. The options are those of `bounds`."""
        return IdentifiedSet.of(self._engine, names, Options.of(**options))

    def without(self, *names: str) -> Problem:
        """The same data, and the model less the statements with these names."""
        problem = object.__new__(Problem)
        problem._start(self.model.without(*names), self._engine.compiler.sample)
        return problem

    def to_pyomo(self, policy: Policy | None = None, side: str = "lower", **options: Any) -> Any:
        """The program of one end, as a Pyomo model. Takes `tolerance=` or `penalty=`."""
        from policybounds.solvers.pyomo import to_model  # slow to import

        return to_model(self._program(policy, side, options))

    def to_cvxpy(self, policy: Policy | None = None, side: str = "lower", **options: Any) -> Any:
        """The program of one end, as a CVXPY problem. Takes `tolerance=` or `penalty=`."""
        from policybounds.solvers.cvxpy import to_problem  # slow to import

        return to_problem(self._program(policy, side, options))

    def _program(self, policy: Policy | None, side: str, options: dict[str, Any]) -> NamedProgram:
        if side not in ("lower", "upper"):
            raise ModelError(f'side= is "lower" or "upper", but got {side!r}.')
        return self._engine.program(
            self._engine.space.parse(policy), 1 if side == "lower" else -1, Options.of(**options)
        )

    def __repr__(self) -> str:
        return f"Problem with n = {self._engine.compiler.sample.n:,}\n{self.model}"
