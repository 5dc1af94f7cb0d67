"""The distribution nearest to the sample among those that the model allows, as users get it."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from policybounds.bounds.engine import Engine
from policybounds.bounds.fitting.fit import DEFAULT_TOLERANCE, UNDECIDED
from policybounds.bounds.fitting.tables import shares_table
from policybounds.bounds.options import Options
from policybounds.programs.goals import any_state
from policybounds.programs.states import theta_of
from policybounds.report import Result, Summary
from policybounds.report.plots.fit import plot_misses, plot_shares
from policybounds.results.bounds import Context, flat_policy
from policybounds.runtime import Runtime

_OUT_OF_TIME = "Time ran out, so a nearer fit may exist."


@dataclass(frozen=True, repr=False, eq=False)
class NearestFit(Result):
    """The plain estimate: the sample beside the nearest data that the model allows.

    Attributes
    ----------
    theta : the parameters there. Where several values fit equally well, it is one of them.
    deviance : twice the log-likelihood that the model loses. With continuous columns it is a χ² distance, and for
        moments without latents the GMM statistic, which is added to either. It is 0 if the sample fits, and NaN if time
        ran out before any fit. Neither allows for clusters.
    relaxation : as in `Bounds`.
    """

    theta: dict[str, Any]
    deviance: float
    relaxation: float
    context: Context
    _table: pd.DataFrame = field(compare=False)
    _verdict: str = ""

    @classmethod
    def of(cls, engine: Engine, runtime: Runtime) -> NearestFit:
        if (own := engine.likeliest(runtime)) is not None:
            context = Context.of(engine, own.notes)
            return cls(own.theta, own.deviance, own.relaxation, context, own.table, own.verdict)
        # With a tolerance nothing is rejected.
        fit = engine.fit_of_bounds(Options(tolerance=DEFAULT_TOLERANCE, runtime=runtime))
        if fit is None:
            context = Context.of(engine, (UNDECIDED.finding, _OUT_OF_TIME))
            return cls({}, nan, nan, context, pd.DataFrame(columns=["sample_share", "fitted_share"]), "undecided")
        compiler = engine.compiler
        misfits = [misfit for misfit in fit.misfits if misfit.size != 0]
        theta = fit.hints[0] if fit.hints else None
        is_complete = fit.is_complete
        if theta is None and not misfits and compiler.parameters.names:
            is_complete = False
            with runtime.stoppable():
                state = any_state(fit.tree.minimiser(fit.tree.root)).state
                theta = None if state is None else theta_of(state, compiler)
                is_complete = fit.is_complete

        notes = fit.findings
        if not misfits:
            table, verdict = shares_table(compiler, compiler), "fits exactly"
        else:
            last = misfits[-1]
            theta, names = last.theta, " + ".join(misfit.statistic_name for misfit in misfits)
            table = shares_table(compiler, compiler).iloc[:0] if last.table is None else last.table()
            verdict = "undecided" if isnan(last.size) else f"{names} {fit.statistic:.4g}"
        if not is_complete:
            notes = (*notes, _OUT_OF_TIME)
        return cls(
            theta={} if theta is None else compiler.parameters.show(theta),
            deviance=fit.statistic,
            relaxation=fit.relaxation,
            context=Context.of(engine, notes),
            _table=table,
            _verdict=verdict,
        )

    def to_frame(self) -> pd.DataFrame:
        """One row a cell: its columns, `sample_share` and `fitted_share`, and both means of each continuous column.

        If only moments without latents miss, one row a moment: its `statement`, `level`, `miss` and `standard_error`.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        theta = ", ".join(f"{name} = {_shown(value)}" for name, value in flat_policy(self.theta).items())
        notes = (f"θ: {theta}",) if theta else ()
        facts = (self.context.size, self._verdict)
        return Summary("Nearest fit", facts, self._table, (*notes, *self.context.footer))

    def plot(self, ax: Any = None) -> Any:
        """Each cell's sample and fitted share, or each moment's miss. Returns the axes."""
        return plot_misses(self._table, ax) if "miss" in self._table else plot_shares(self._table, ax)


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return np.array2string(np.array(value), precision=4, separator=", ")
    return f"{value:.4g}" if isinstance(value, float) else str(value)
