"""Marginal treatment effects, after Mogstad, Santos and Torgovitsky (2018).

Treatment is D = 1{U <= p(Z, X)}, with U uniform and independent of Z given X. The marginal treatment responses are
m_d(u, x) = E[Y_d | U = u, X = x]. For any function s(d, z, x), the data then satisfy

    E[s(D) Y] = E[s(0) ∫_p^1 m_0 + s(1) ∫_0^p m_1],

and every target is an integral of m_1 - m_0. Without a degree, the responses are constant between the propensities and
the target's ends. That loses nothing, also under monotonicity (their Proposition 4).
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

import policybounds as pb
from policybounds.models import arguments

IVLike = Callable[[Any, pb.Model], Any]
_SHAPES = {
    "increasing": pb.increasing,
    "decreasing": pb.decreasing,
    "nonnegative": pb.nonnegative,
    "nonpositive": lambda curve, on: pb.nonnegative(-curve, on),
}


def marginal_treatment_effects(
    outcome: str = "y",
    treatment: str = "d",
    instruments: str | Sequence[str] = "z",
    covariates: str | Sequence[str] = (),
    *,
    target: str | tuple[float, float] | Mapping[Any, Callable[[Any], Any]] = "ate",
    degree: int | None = None,
    knots: Sequence[Any] = (),
    interact: bool = False,
    bounds: tuple[float, float] | None = None,
    response_bounds: Mapping[str, tuple[float, float]] | None = None,
    shape: Mapping[str, str | Sequence[str]] | None = None,
    shape_on: str = "points",
    moments: str | IVLike | Sequence[str | IVLike] = "saturated",
    propensity: str = "cells",
    propensity_covariates: str | Sequence[str] | None = None,
) -> pb.Model:
    """Bounds on a treatment effect from marginal treatment responses.

    Parameters
    ----------
    target : "ate", "att", "atu", (a, b) or dict
        A pair is the LATE of those with a < U <= b. A dict maps the labels of a policy, named "policy", to functions
        that turn the propensity into the new one; the objective is then the change in the mean outcome.
    degree, knots
        Splines in u; polynomials without knots; nonparametric without a degree.
    interact : bool
        Give each level of the covariates its own responses. Otherwise, with a degree, they shift them linearly.
    bounds : (low, high)
        Of the outcome, and so of the responses. Ends may be infinite. Without it, the outcome must be 0 or 1.
    response_bounds : dict, optional
        From "m0", "m1" or "mte" to its own (low, high), which says nothing of any one outcome. Ends may be infinite.
    shape : dict, optional
        From "m0", "m1" or "mte" to "increasing", "decreasing", "nonnegative" or "nonpositive", or to several.
    shape_on : {"points", "coefficients"}
        Impose the bounds and shapes at every u, or on the Bernstein coefficients, which assumes more.
    moments : "saturated", "iv", "ols", a function, or a list of these
        "iv" is the IV slope of each instrument. A function takes a value of the treatment and the model, and returns
        one or more s(d, z, x). `centred` turns an instrument into the s of its IV slope.
    propensity : {"cells", "logit"}
        The treated share at each level of the instruments and covariates, or a logit that is linear in them.
    propensity_covariates : optional
        The covariates of the propensity, if they differ from those of the responses.

    Examples
    --------
    >>> import pandas as pd, policybounds as pb
    >>> table = pd.DataFrame({"z": [0, 0, 0, 0, 1, 1, 1, 1], "d": [0, 0, 1, 1] * 2, "y": [0, 1] * 4})
    >>> table["n"] = [40, 40, 5, 15, 25, 15, 10, 50]
    >>> model = pb.models.marginal_treatment_effects(target=(0.2, 0.6))
    >>> found = pb.Problem(model, table, counts="n").bounds()
    >>> round(found.lower, 6), round(found.upper, 6)
    (0.25, 0.25)
    """
    m = pb.Model()
    y, d = m.observed(outcome, treatment)
    z, x = ([m.observed(name) for name in _several(names)] for names in (instruments, covariates))
    m.support((d == 0) | (d == 1), name="binary treatment")
    if bounds is None:
        m.support((y == 0) | (y == 1), name="binary outcome")
        bounds = (0, 1)
    else:
        m.support(y >= bounds[0], y <= bounds[1], name="outcome range")
    w = x if propensity_covariates is None else [m.observed(name) for name in _several(propensity_covariates)]
    p = pb.estimated(_choice("propensity", propensity, {"cells": _treated_share, "logit": _logit}), d, *z, *w)
    name, pieces, divisor = _target(m, target, p)

    if degree is None:
        if knots:
            raise pb.ModelError("knots= needs degree=. Without a degree, the responses are nonparametric.")
        knots = [p, *(end for _, *ends in pieces for end in ends)]
    by = x if interact or degree is None else []
    m0, m1 = m.function("m0", "m1", degree=degree or 0, knots=knots, by=by)
    for column in () if by else x:
        m0, m1 = (
            curve + m.parameter(f"{name} {column}", bounds=(-inf, inf)) * column
            for name, curve in (("m0", m0), ("m1", m1))
        )
    curves = {"m0": m0, "m1": m1, "mte": m1 - m0}
    for curve in (m0, m1):
        m.moment(_within(curve, bounds, shape_on), name="response range")
    for key, ends in _response_bounds(response_bounds).items():
        curve = _choice("a key of response_bounds", key, curves)
        m.moment(_within(curve, ends, shape_on), name=f"{key} range")
    for key, kinds in (shape or {}).items():
        curve = _choice("a key of shape", key, curves)
        for kind in _several(kinds):
            m.moment(_choice(f"shape[{key!r}]", kind, _SHAPES)(curve, shape_on), name=f"{key} {kind}")

    # Measured from its least value, the outcome's origin cannot pass for noise in the moments.
    origin = pb.estimated(_least, y)
    excess = y - origin
    untreated, treated = m0.integral(p, 1) - origin * (1 - p), m1.integral(0, p) - origin * p
    slopes: dict[str, IVLike] = {
        "iv": lambda _, __: [centred(instrument) for instrument in z],
        "ols": lambda value, _: value - _mean(d),
    }
    for number, spec in enumerate(_several(moments), start=1):
        if spec == "saturated":
            m.moment(
                pb.E((1 - d) * excess - untreated, given=z + x + w) == 0,
                pb.E(d * excess - treated, given=z + x + w) == 0,
                name="saturated moments",
            )
            continue
        weights = spec if callable(spec) else _choice("moments", spec, {"saturated": None, **slopes})
        for s, s0, s1 in zip(*(_several(weights(value, m)) for value in (d, 0, 1)), strict=True):
            m.moment(
                pb.E(s * excess - s0 * untreated - s1 * treated) == 0,
                name=f"IV-like moments {number}" if callable(spec) else f"{spec.upper()} slope",
            )

    effects = {label: (m1 - m0).integral(start, stop) / divisor for label, start, stop in pieces}
    m.objective(pb.select(m["policy"], effects) if isinstance(target, Mapping) else effects[None], name=name)
    return m


def centred(column: Any) -> Any:
    """A column less its sample mean: up to scale, the s of the IV slope that uses it as the instrument."""
    return column - _mean(column)


def _response_bounds(given: Any) -> dict[str, tuple[float, float]]:
    ranges = arguments.mapping(given, "response_bounds", '{"m0": (0, 1)}')
    for key, ends in ranges.items():
        is_pair = np.shape(ends) == (2,) and all(isinstance(end, Real) for end in ends)
        if not (is_pair and ends[0] <= ends[1] and ends[0] < inf and ends[1] > -inf):
            raise pb.ModelError(f"response_bounds[{key!r}] is a pair (low, high) with low <= high, but got {ends!r}.")
    return ranges


def _within(curve: Any, ends: tuple[float, float], on: str) -> list[Any]:
    """The restrictions that keep a curve between two ends, of which either may be infinite."""
    low, high = ends
    restrictions = []
    if isfinite(low):
        restrictions.append(pb.nonnegative(curve - low, on))
    if isfinite(high):
        restrictions.append(pb.nonnegative(high - curve, on))
    return restrictions


def _target(m: pb.Model, target: Any, p: Any) -> tuple[str, list[tuple[Any, Any, Any]], Any]:
    """Its name; for each policy, the ends of its integral; and what the integral is divided by."""
    if isinstance(target, Mapping):
        m.policy("policy", values=list(target))
        moved = [(label, p, pb.minimum(1, pb.maximum(0, change(p)))) for label, change in target.items()]
        return "the change in the mean outcome", moved, 1
    if not isinstance(target, str):
        if len(target) != 2 or not 0 <= target[0] < target[1] <= 1:
            raise pb.ModelError(f"A LATE is target=(a, b) with 0 <= a < b <= 1, but got {target!r}.")
        return f"LATE({target[0]:g}, {target[1]:g})", [(None, *target)], target[1] - target[0]
    start, stop, share = _choice(
        "target", target, {"ate": (0, 1, 1), "att": (0, p, _mean(p)), "atu": (p, 1, 1 - _mean(p))}
    )
    return target.upper(), [(None, start, stop)], share


def _mean(column: Any) -> Any:
    return pb.estimated(_weighted_mean, column)


def _weighted_mean(weights: np.ndarray, values: np.ndarray) -> float:
    return float(np.average(values, weights=weights))


def _least(weights: np.ndarray, values: np.ndarray) -> float:
    return float(values.min())


def _treated_share(weights: np.ndarray, d: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    level = pd.MultiIndex.from_arrays(columns).factorize()[0] if len(columns) > 1 else pd.factorize(columns[0])[0]
    if level.max() >= 20 and np.mean(np.bincount(level, weights) <= weights.min()) > 0.5:
        raise pb.DataError(
            'Most levels of the instruments and covariates hold one row. Group them, or use propensity="logit".'
        )
    # pandas compensates for rounding as it adds, so that shares that are equal stay so however many the rows.
    sums = pd.DataFrame({"treated": weights * d, "all": weights}).groupby(level).sum()
    return (sums["treated"] / sums["all"]).to_numpy()[level]


def _logit(weights: np.ndarray, d: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """By Newton's method, which reaches the maximum to rounding error in a few steps."""
    parts = [
        pd.get_dummies(c, dtype=float).to_numpy() if c.dtype == object else (c - c.mean()) / (c.std() or 1)
        for c in columns
    ]
    design = np.column_stack([np.ones(len(d)), *parts])
    coefficients = np.zeros(design.shape[1])
    for _ in range(100):
        p = (1 + np.tanh(design @ coefficients / 2)) / 2
        gradient = design.T @ (weights * (d - p))
        if np.abs(gradient).max() < 1e-13 * weights.sum():
            return p
        coefficients += np.linalg.lstsq(design.T @ (design * (weights * p * (1 - p))[:, None]), gradient, rcond=1e-15)[
            0
        ]
    raise pb.DataError('The logit of the treatment does not converge. Drop a covariate, or use propensity="cells".')


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _choice(argument: str, value: Any, options: Mapping[str, Any]) -> Any:
    if value not in options:
        raise pb.ModelError(f"{argument} is one of {', '.join(map(repr, options))}, but got {value!r}.")
    return options[value]
