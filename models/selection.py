"""An experiment whose outcome is seen for a selected part of each arm: Lee (2009).

Assignment D is random given X. A unit is selected if S(D) = 1, and only then shows Y(D). The target is

    E[Y(1) − Y(0) | S(0) = S(1) = 1].

If treatment moves everyone's selection one way, the bounds trim the arm in which more are selected. Without that they
are those of Zhang & Rubin (2003). Both use independence only through the shares of the four kinds of unit and the mean
outcomes of the always selected, so it is stated for those, and a continuous outcome needs no bins.
"""

from math import inf
from typing import Any

import policybounds as pb
from policybounds.models import arguments
from policybounds.models.arguments import Column, Columns


def lee_bounds(
    outcome: Column,
    assignment: Column,
    selected: Column | None = None,
    *,
    selection: str | None,
    values: Any = None,
    bounds: Any = None,
    covariates: Columns = None,
) -> pb.Model:
    """The effect of assignment on those who would be selected either way.

    The latents are ``y0``, ``y1``, ``s0`` and ``s1``. Random assignment is imposed on means, which is all that this
    effect needs. For a quantile or a distribution, add ``m.moment(pb.independent([y0, y1, s0, s1], of=assignment))``.

    Parameters
    ----------
    outcome : str
        A column. Where the unit is not selected it is ignored, and may be missing.
    assignment : str
        A column of 0 and 1.
    selected : str, optional
        A column of 0 and 1. By default, the selected are those whose outcome is not missing.
    selection : {"increasing", "decreasing", None}
        How treatment moves selection, for every unit. None assumes nothing about it.
    values, bounds : optional
        What the outcome can be. By default, any number.
    covariates : str or list, optional
        Columns, given which assignment is random. With a continuous one, the bounds are estimated by a learner.

    Examples
    --------
    >>> import pandas as pd, policybounds as pb
    >>> data = pd.DataFrame({"d": [0, 0, 1, 1], "wage": [None, 10, 11, 15]})
    >>> found = pb.Problem(lee_bounds("wage", "d", selection="increasing"), data).bounds()
    >>> round(found.lower, 6), round(found.upper, 6)
    (1.0, 5.0)
    """
    arguments.one_of(selection, ("increasing", "decreasing", None), "selection")
    m = pb.Model()
    d = arguments.column(m, assignment, "assignment")
    y, s = arguments.partly_seen(m, outcome, selected, "selected")
    anything = values is None and bounds is None
    y0, y1 = m.latent("y0", "y1", **arguments.outcome_range(values, (-inf, inf) if anything else bounds))
    s0, s1 = m.latent("s0", "s1", values=[0, 1])
    m.support(s == pb.where(d, s1, s0), pb.implies(s, y == pb.where(d, y1, y0)), name="outcome if selected")
    if selection:
        m.support(s0 <= s1 if selection == "increasing" else s1 <= s0, name=f"{selection} selection")
    always = (s0 == 1) & (s1 == 1)
    x = arguments.columns(m, covariates, "covariates")
    m.moment(pb.mean_independent([s0, s1, always, always * y0, always * y1], of=d, given=x), name="random assignment")
    m.objective(y1 - y0, where=always, name="E[y1 - y0 | always selected]")
    return m
