"""Guarantees, as users get them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from policybounds.decisions.choice.rules import short_text
from policybounds.decisions.guarantees.localisation import RATIO, Steps
from policybounds.errors import ModelError
from policybounds.report import Result, Summary
from policybounds.report.plots.decisions import plot_level_set, plot_steps
from policybounds.results.bounds import Context, Envelopes

_LABELS = {
    "lowest_own": "its lower envelope, at least",
    "highest_rival": "any other's, at most",
    "sample_envelope": "its lower envelope in the sample",
    "rademacher": "Rademacher complexity",
    "uniform_bound": "uniform bound",
    "concentration": "concentration term",
    "level_shares": "term for level shares",
}


@dataclass(frozen=True, repr=False, eq=False)
class RegretBound(Result):
    """With probability `level`, the lower envelope of `policy` is within `value` of the largest, in the population.

    Attributes
    ----------
    value : c_n.
    policy : the eME rule's choice.
    terms : by the region, `lowest_own` and `highest_rival`, whose difference it is. Asymptotically, the choice's
        `sample_envelope`. By Theorem 5.1,
        value = 4·`rademacher` + `concentration` + `level_shares` + 5·`epsilon`, with `uniform_bound` (H̄) and `penalty`.
    objective_range : the distance between the least and greatest φ, which no regret can exceed.
    """

    value: float
    level: float
    method: str
    policy: dict[str, Any]
    terms: Mapping[str, float]
    objective_range: float
    context: Context

    @property
    def is_informative(self) -> bool:
        return _is_informative(self.value, self.objective_range)

    def to_frame(self) -> pd.DataFrame:
        head = {"value": self.value, "level": self.level, "method": self.method, "informative": self.is_informative}
        return pd.DataFrame([head | dict(self.terms)])

    def summary(self) -> Summary:
        terms = {_LABELS.get(name, name): value for name, value in self.terms.items() if value != float("-inf")}
        return Summary(
            "Regret bound of the maximin choice",
            _facts(self.context, self.level, self.method, self.is_informative),
            pd.Series({"regret, at most": self.value, **terms}),
            (
                *([f"Policy: {short_text(self.policy)}"] if self.policy else []),
                *_uninformative(self.is_informative, self.objective_range),
                *self.context.footer,
            ),
        )


@dataclass(frozen=True, repr=False, eq=False)
class LevelSet(Result):
    """With probability `level`, `inner` ⊆ G*(δ) ⊆ `outer`: the policies whose population regret is at most δ.

    Attributes
    ----------
    envelopes : the sample's, for the policies in `to_frame()`.
    steps : for Theorem 5.2, T_n: `.table`, `.flat(σ)`, `.sharp(η)` and `.delta_star`.
    """

    delta: float
    level: float
    method: str
    envelopes: Envelopes
    _table: pd.DataFrame
    objective_range: float
    context: Context
    steps: Steps | None = None

    @property
    def inner(self) -> pd.DataFrame:
        """The policies that are surely within δ of the best, one a row."""
        return self._rows("inner")

    @property
    def outer(self) -> pd.DataFrame:
        """The policies that may be."""
        return self._rows("outer")

    @property
    def is_informative(self) -> bool:
        return _is_informative(self.delta, self.objective_range)

    def to_frame(self) -> pd.DataFrame:
        """One row a policy: its sample envelopes, bounds on its regret, and whether it is in each set."""
        return pd.concat([self.envelopes.to_frame().drop(columns="status"), self._table], axis=1)

    def summary(self) -> Summary:
        inner, outer, frame = self._table["inner"], self._table["outer"], self.to_frame()
        names = [*self.envelopes.policies.columns, "lower", *self._table.filter(like="regret").columns]
        table = frame[names].assign(**{"within δ": inner.map({True: "yes", False: "maybe"}).where(outer, "no")})
        table = table.iloc[(-self.envelopes.lower).argsort(kind="stable")].reset_index(drop=True)
        count = f"Of {len(table):,} policies, {inner.sum():,} in the inner set and {outer.sum():,} in the outer."
        star = [] if self.steps is None else [f"δ* = {self.steps.delta_star:.4g}, with a = {self.steps.a:g}."]
        return Summary(
            f"Level set at δ = {self.delta:.4g}",
            _facts(self.context, self.level, self.method, self.is_informative),
            table.rename(columns={name: name.replace("_", " ") for name in self._table.columns}),
            (count, *star, *_uninformative(self.is_informative, self.objective_range), *self.context.footer),
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the envelopes, with the two sets marked. Returns the axes."""
        found = self.envelopes
        return plot_level_set(
            found.policies, found.lower, found.upper, self._table, self.delta, self.context.objective, ax
        )

    def plot_steps(self, ax: Any = None) -> Any:
        """Draw T_n and δ*, as in the paper's Figure 4. Returns the axes."""
        if self.steps is None:
            raise ModelError('Only method="rademacher" has a function T_n to draw.')
        delta, height = (self.steps.table[name].to_numpy() for name in ("delta", "T"))
        return plot_steps(RATIO * delta, delta, height, self.steps.a, self.steps.delta_star, ax)

    def _rows(self, name: str) -> pd.DataFrame:
        return self.to_frame()[self._table[name]].drop(columns=["inner", "outer"])


@dataclass(frozen=True, repr=False, eq=False)
class SampleSize(Result):
    """With `n` observations or more, the eME rule's regret is at most `regret` with probability `level`.

    Attributes
    ----------
    uniform_bound, cells : H̄ and K. With a continuous feature, the first bounds the total variation.
    is_estimate : whether the penalty came from the sample, which makes `n` an estimate and no guarantee.
    """

    n: int
    regret: float
    level: float
    epsilon: float
    penalty: float
    uniform_bound: float
    cells: int
    is_estimate: bool
    context: Context

    def to_frame(self) -> pd.DataFrame:
        names = ("n", "regret", "level", "epsilon", "penalty", "uniform_bound", "cells", "is_estimate")
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    def summary(self) -> Summary:
        rows = {"observations": f"{self.n:,}", "uniform bound": f"{self.uniform_bound:.4g}", "cells": f"{self.cells:,}"}
        facts = f"{100 * self.level:g}%", "estimate" if self.is_estimate else "guarantee"
        return Summary(f"Sample size for regret {self.regret:g}", facts, pd.Series(rows), self.context.footer)


def _is_informative(regret: float, span: float) -> bool:
    return regret == 0 or regret < span * (1 - 1e-9)


def _facts(context: Context, level: float, method: str, is_informative: bool) -> tuple[str, ...]:
    return context.size, f"{100 * level:g}%", method, *([] if is_informative else ["uninformative"])


def _uninformative(is_informative: bool, span: float) -> list[str]:
    return [] if is_informative else [f"Uninformative: the objective's whole range is {span:.4g}."]
