"""The points on which the LP puts mass: each row of the data, with each latent value that the support allows.

Between two knots of a latent everything is affine, so mass there can move to points one `step` inside the ends. Every
point is a real one: any solution of the LP is a state of the model. An end at "far" lies at 1 / step, so the grid
becomes exact as the step shrinks, except in the cases that `gaps` lists.
"""

from dataclasses import replace

import numpy as np

from generator.case import Case, Variable
from generator.expressions import Points, Settings, names
from generator.laws import regions
from generator.population import OUTCOMES
from generator.program import data_rows
from generator.restrictions import Independence
from generator.selection import stated_law

# Past this, the LP would take longer than many whole cases.
MAX_POINTS = 12_000
# The knots of latents without point masses are multiples of this, whatever the parameters that the LP tries.
KNOT_SPACING = 1 / 4


class GridTooLarge(Exception):
    """The case is checked against its truth alone."""


def grid(case: Case, settings: Settings, step: float) -> Points:
    """The points at some parameters and policy. The column "row" numbers the rows of the data."""
    rows, row_of_person = data_rows(case)
    settings = settings | {"far": 1 / step, "inf": np.inf}
    points = replace(rows, columns=rows.columns | {"row": np.arange(len(rows))}).with_settings(settings)

    law = stated_law(case)
    for latent in case.of_role("latent"):
        if latent.name in points.columns:
            continue
        if law and latent.name in law.shocks:
            means = regions(law.law, len(law.shocks)).means
            points = _expand(points, dict(zip(law.shocks, means.T, strict=True)))
        elif latent.values is not None:
            points = _expand(points, {latent.name: np.array(latent.values)})
        else:
            points = _expand_continuous(case, points, latent, step)
        points = _supported(case, points)
        if len(points) > MAX_POINTS:
            raise GridTooLarge

    # With the people themselves, even an inexact grid has a state.
    if case.outcome_kind == "many" and all(settings[key] == value for key, value in case.theta.items()):
        people = case.columns | {"row": row_of_person}
        columns = {name: np.concatenate([values, people[name]]) for name, values in points.columns.items()}
        points = replace(points, columns=columns, shares=np.ones(len(columns["row"])))

    points = with_counterfactuals(case, points)
    row = points.columns["row"]
    return replace(points, shares=rows.shares[row] / np.bincount(row)[row])


def with_counterfactuals(case: Case, points: Points) -> Points:
    """Each point, once for each extreme outcome that the policy allows."""
    for variable in case.of_role("counterfactual"):
        if variable.values is None:
            options = np.column_stack([points.evaluate(end) for end in variable.knots])
        else:
            options = np.array(variable.values)
        points = _expand(points, {variable.name: options})
    for condition in case.counterfactual_support:
        points = points.take(points.evaluate(condition) > 0)
    return points


def depends_on_step(case: Case) -> bool:
    law = stated_law(case)
    for variable in case.variables.values():
        is_gridded = variable.role == "latent" and variable.bounds and not (law and variable.name in law.shocks)
        if is_gridded and case.matters_by_value(variable.name):
            return True
        if variable.role == "parameter" and not variable.candidates and "far" in variable.bounds:
            return True
    return False


def gaps(case: Case) -> list[str]:
    """The reasons why the grid may miss states however small its step, so that the LP is only an inner bound."""
    reasons = list(case.inexact_because)
    law = stated_law(case)
    shocks_matter = any(case.matters_by_value(shock) for shock in case.shocks)
    if law and shocks_matter:
        reasons.append("a law on shocks that matter by value")
    if law and len(case.shocks) == 2 and case.partly_independent(case.shocks):
        reasons.append("independence of one of two shocks with a law")
    for pair in (OUTCOMES, case.shocks):
        if _are_both_unbounded(case, pair) and any(case.matters_by_value(name) for name in pair):
            reasons.append("two compared latents that matter by value and can both be far")
        if _are_both_free(case, pair) and _independent_apart(case, pair) > 1:
            reasons.append("separate independence of two compared latents")
    independent = {name for each in case.restrictions if isinstance(each, Independence) for name in each.latents}
    if case.outcome_kind == "many" and independent & set(OUTCOMES):
        reasons.append("independence of outcomes with many values")
    for parameter in searched_thresholds(case):
        if any(case.variables[latent].bounds and case.matters_by_value(latent) for latent in parameter.moves):
            reasons.append("a searched threshold of a latent that matters by value")
        if "far" in parameter.bounds and case.matters_by_value(parameter.name):
            reasons.append("the value of a searched threshold with a far end")
    if "rare cell" in case.features and _far_end_matters(case):
        reasons.append("a rare cell may need a farther end than the grid's")
    return reasons


def _is_unbounded(latent: Variable) -> bool:
    return bool({"far", "-far", np.inf} & set(latent.bounds or ()))


def _far_end_matters(case: Case) -> bool:
    return any(_is_unbounded(latent) and case.matters_by_value(latent.name) for latent in case.of_role("latent"))


def _are_both_unbounded(case: Case, pair: tuple[str, ...]) -> bool:
    """Whether two compared latents can both be far from the data in one row. Observed limits hold one outcome back."""
    if not _are_both_free(case, pair) or (pair == OUTCOMES and "y_low" in case.variables):
        return False
    return _is_unbounded(case.variables[pair[0]])


def searched_thresholds(case: Case) -> list[Variable]:
    """The continuous parameters of which the LP tries one value for each order of the thresholds."""
    continuous = [parameter for parameter in case.of_role("parameter") if parameter.bounds]
    return [parameter for parameter in continuous if parameter.moves and len(parameter.candidates) > 1]


def _independent_apart(case: Case, pair: tuple[str, ...]) -> int:
    """How many of a pair of latents are independent in a statement without the other."""
    return len({name for statement in case.partly_independent(pair) for name in statement.latents if name in pair})


def _are_both_free(case: Case, pair: tuple[str, ...]) -> bool:
    """Whether two continuous latents are compared, in rows that fix neither."""
    is_fixed = pair == OUTCOMES and "y" in case.variables and not case.variables["y"].only_where
    return case.are_compared(pair) and case.variables[pair[0]].values is None and not is_fixed


def _expand_continuous(case: Case, points: Points, latent: Variable, step: float) -> Points:
    pair = OUTCOMES if latent.name in OUTCOMES else case.shocks
    low, high = (points.evaluate(str(end))[:1] for end in latent.bounds)
    knots = np.column_stack([points.evaluate(knot) for knot in latent.knots])
    fractions = {0.0}
    for parameter in case.of_role("parameter"):
        if latent.name in parameter.moves:
            fractions.update(points.settings[key] % 1 for key in case.entries(parameter))
    knots = np.hstack([knots + fraction for fraction in sorted(fractions)])

    # Two latents in one gap need two places to take either order. If one must stay put, the other needs both sides.
    depth = 1
    if _are_both_free(case, pair):
        depth = 3 if case.partly_independent(pair) else 2
    shifts = list(range(1, depth + 1))
    if any(case.matters_by_value(name) for name in pair):
        shifts += [-shift for shift in shifts]
        ends = np.clip(np.concatenate([low, high]), -1 / step, 1 / step)
        outer_ends = ends[(ends < knots.min()) | (ends > knots.max())]
        knots = np.hstack([knots, np.tile(outer_ends, (len(points), 1))])
    if latent.is_pinned:
        shifts.append(0)

    options = np.hstack([knots + shift * step for shift in shifts])
    points = _expand(points, {latent.name: options}, is_kept=(low <= options) & (options <= high))
    if latent.name == pair[-1] and _are_both_free(case, pair) and not case.variables[pair[0]].is_pinned:
        # Their difference has no mass on a threshold either.
        difference = points.columns[pair[0]] - points.columns[pair[1]]
        points = points.take(difference % KNOT_SPACING != 0)
    return points


def _expand(points: Points, options: dict[str, np.ndarray], is_kept: np.ndarray | bool = True) -> Points:
    """Each point once for each option. The options are the same for all points, or have one row a point."""
    shape = (len(points), next(iter(options.values())).shape[-1])
    point, option = np.nonzero(np.broadcast_to(is_kept, shape))
    expanded = points.take(point)
    added = {name: np.broadcast_to(values, shape)[point, option] for name, values in options.items()}
    return replace(expanded, columns=expanded.columns | added)


def _supported(case: Case, points: Points) -> Points:
    """Apply the conditions whose latents all have values by now."""
    missing = {latent.name for latent in case.of_role("latent")} - set(points.columns)
    for condition in case.support:
        if not names(condition) & missing:
            points = points.take(points.evaluate(condition) > 0)
    return points
