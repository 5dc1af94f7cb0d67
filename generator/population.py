"""The true population: a covariate x, an instrument z, potential outcomes y0 and y1, shocks u0 and u1, and a type.

People are mostly drawn afresh at each level of x. Each level of z then gets a copy of them, in which the latents that
are not exogenous are drawn again. So the exogenous ones are exactly independent of z, given x, and the others are not.
"""

import numpy as np

from generator import laws
from generator.case import Case

Columns = dict[str, np.ndarray]

OUTCOMES = ("y0", "y1")
TYPES = ("always", "complier", "defier", "never")
# Finite outcomes are declared by values. Continuous ones have a few point masses, many, or none on any threshold.
# Mixed ones have a few in y1, and none in y0, which the data never show.
OUTCOME_KINDS = {"finite": 3, "few": 5, "many": 0.6, "diffuse": 0.8, "mixed": 0.6}
# Many values are multiples of this. It is far above what 13 digits resolve at an offset of 1e9.
FINE_STEP = 1 / 64
# With these fractional parts, no latent of a pair is on a threshold, and neither is their difference.
OFF_THRESHOLDS = ((3 / 16, 11 / 16), (2 / 16, 14 / 16))
RARE_SHARE = 2.0**-23  # about 1e-7
# Weights are multiples of one over a power of two, so that most means are exact in floating point.
WEIGHT_STEPS = 16


def draw_population(case: Case) -> None:
    _choose_latents(case)
    rare = case.pick_by_odds({"": 17, "person": 1, "instrument": 1, "covariate": 1})
    x_levels = _levels(case, count=case.pick([1, 1, 2]), labels=("north", "south"))
    z_levels = _levels(case, count=case.pick([2, 2, 3]), labels=("control", "letter", "visit"))
    response = case.pick_by_odds({"any": 3, "monotone": 2, "none": 0.5})
    x_weights = _weights(case, len(x_levels), has_rare=rare == "covariate")
    if case.outcome_kind == "mixed":
        response = "any"
    is_x_exogenous = case.chance(0.3)

    groups = []
    people = _people(case, has_rare=rare == "person")
    for x, x_weight in zip(x_levels, x_weights, strict=True):
        if not is_x_exogenous:
            people = _people(case, has_rare=rare == "person")
        _respond(case, people, response, kept="y0")
        z_weights = _weights(case, len(z_levels), has_rare=rare == "instrument")
        for z, z_weight in zip(z_levels, z_weights, strict=True):
            group = _copy(case, people, response)
            group["weight"] = group["weight"] * x_weight * z_weight
            group["x"] = np.full(len(group["weight"]), x)
            group["z"] = np.full(len(group["weight"]), z)
            groups.append(group)

    case.columns = {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}
    case.weights = case.columns.pop("weight")


def has_point_masses(case: Case, outcome: str) -> bool:
    if case.outcome_kind == "mixed":
        return outcome == "y1"
    return case.outcome_kind != "diffuse"


def _choose_latents(case: Case) -> None:
    case.shocks = case.pick_by_odds({(): 5, ("u0",): 3, ("u0", "u1"): 2})
    # The package takes seconds over some laws on two shocks, so they come up less often.
    if case.shocks and case.chance(0.5 if len(case.shocks) == 1 else 0.2):
        case.law = laws.LAWS[case.pick_by_odds(dict.fromkeys(laws.LAWS, 1) | {"uniform": 3})]
    case.outcome_kind = case.pick_by_odds(OUTCOME_KINDS)
    # Four continuous latents make a grid too large for the LP, so they come up less often.
    if len(case.shocks) == 2 and case.chance(0.7):
        case.outcome_kind = "finite"
    case.top = case.pick([1, 2] if case.outcome_kind == "finite" else [2, 3])
    latents = [*OUTCOMES, *case.shocks, "kind"]
    case.exogenous = [name for name in latents if case.chance(0.8)]
    if case.law:
        case.exogenous = sorted({*case.exogenous, *case.shocks})


def _levels(case: Case, count: int, labels: tuple[str, ...]) -> list[int] | list[str]:
    if case.chance(0.3):
        return list(labels[:count])
    return list(range(count))


def _weights(case: Case, count: int, has_rare: bool = False) -> np.ndarray:
    """Positive dyadic weights that add up to 1."""
    steps = WEIGHT_STEPS
    while steps < 2 * count:
        steps *= 2
    weights = (1 + case.random.multinomial(steps - count, case.random.dirichlet(np.ones(count)))) / steps
    if has_rare and count > 1:
        weights[0] += weights[-1] - RARE_SHARE
        weights[-1] = RARE_SHARE
        case.features.add("rare cell")
    return weights


def _people(case: Case, has_rare: bool) -> Columns:
    # Enough for well over 32 distinct outcomes, or few enough for cells to be empty and restrictions to bind.
    count = 48 if case.outcome_kind == "many" else case.pick([3, 5, 8])
    if case.law is None:
        people = {"weight": _weights(case, count, has_rare)}
    else:
        regions = laws.regions(case.law, len(case.shocks))
        per_region = -(-count // len(regions.probabilities))
        people = {"weight": np.concatenate([p * _weights(case, per_region, has_rare) for p in regions.probabilities])}
        for shock, means in zip(case.shocks, regions.means.T, strict=True):
            people[shock] = np.repeat(means, per_region)
    for name in (*OUTCOMES, *case.shocks, "kind"):
        if name not in people:
            people[name] = _latent(case, name, len(people["weight"]))
    return people


def _latent(case: Case, name: str, count: int) -> np.ndarray:
    if name == "kind":
        return case.random.choice(TYPES, size=count, p=[0.25, 0.45, 0.05, 0.25])
    if name in case.shocks:
        fractions = OFF_THRESHOLDS[case.shocks.index(name)]
        return case.random.integers(-2, 2, size=count) + case.random.choice(fractions, size=count)
    if not has_point_masses(case, name):
        fractions = OFF_THRESHOLDS[OUTCOMES.index(name)]
        return case.random.integers(case.top, size=count) + case.random.choice(fractions, size=count)
    step = FINE_STEP if case.outcome_kind == "many" else 1.0
    return step * case.random.integers(round(case.top / step), size=count, endpoint=True)


def _respond(case: Case, people: Columns, response: str, kept: str) -> None:
    """Order or equate the potential outcomes, by changing the one that is not `kept`."""
    if response == "any":
        return
    if case.outcome_kind == "diffuse":
        # No ties are allowed, so the two share a whole part at worst, and their fractional parts order them.
        people["y0"] = np.floor(np.minimum(people["y0"], people["y1"])) + min(OFF_THRESHOLDS[0])
        people["y1"] = np.floor(people["y1"]) + max(OFF_THRESHOLDS[1])
    elif response == "none":
        people["y0"] = people["y1"] = people[kept]
    elif kept == "y0":
        people["y1"] = np.maximum(people["y0"], people["y1"])
    else:
        people["y0"] = np.minimum(people["y0"], people["y1"])


def _copy(case: Case, people: Columns, response: str) -> Columns:
    """The people at one level of the instrument."""
    copy = dict(people)
    for name in (*OUTCOMES, *case.shocks, "kind"):
        if name not in case.exogenous:
            copy[name] = _latent(case, name, len(copy["weight"]))
    _respond(case, copy, response, kept="y1" if "y1" in case.exogenous else "y0")
    if response == "any" and "y1" not in case.exogenous and case.chance(0.8):
        return _spread(case, copy | {"y1": people["y1"]})
    return copy


def _spread(case: Case, people: Columns) -> Columns:
    """Split each person in two, with y1 moved up and down, so that its mean is kept and its law is not."""
    has_room = (people["y1"] >= 1) & (people["y1"] <= case.top - 1)
    shift = has_room * case.random.integers(2, size=len(has_room))
    halves = {name: np.tile(values, 2) for name, values in people.items()}
    halves["y1"] = halves["y1"] + np.concatenate([shift, -shift])
    halves["weight"] = halves["weight"] / 2
    return halves
