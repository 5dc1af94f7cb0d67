"""Random small models, each with a finite population that satisfies it exactly."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np
import pandas as pd
from properties.brute_force import FUNCTIONS, Table, crossed, evaluate, groups, holds
from properties.families import FAMILIES, HAIR
from properties.specs import Distributed, Independent, Mean, Moment, Spec

OBSERVED = ("y", "d", "z", "x")


@dataclass(frozen=True)
class Study:
    spec: Spec
    data: pd.DataFrame
    policy: dict
    """As the brute force takes it."""
    truth: float

    def bounds(self, **options):
        return self.spec.problem(self.data).bounds(as_policy(self.policy), **options)


def as_policy(settings):
    return {name: dict(enumerate(v[1])) if isinstance(v, tuple) else v for name, v in settings.items()}


def study(family, seed):
    draw = Draw(FAMILIES[family], np.random.default_rng([seed, *family.encode()]))
    while (found := draw.study()) is None:
        pass
    return found


class Draw:
    def __init__(self, family, random):
        self.family, self.random = family, random

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def filled(self, templates, binary):
        return self.pick(templates).format(k=self.random.integers(3), w=self.pick(binary))

    def condition(self, binary=("d", "x", "v")):
        first, second = (f"({self.filled(self.family.conditions, binary)})" for _ in range(2))
        return self.pick([first, first, f"({first} & {second})", f"({first} | ~{second})", f"({first} & (v == 1))"])

    def value(self, binary=("d", "x", "v")):
        term, other = (self.filled([*self.family.values, "{w}", "y"], binary) for _ in range(2))
        condition, factor = self.condition(binary), self.pick([-2, -1, 0.5, 3])
        return self.pick(
            [f"1.0 * {condition}", f"{term} + {factor} * {condition}", f"where({condition}, {term}, -({other}))"]
        )

    def population(self, outcome, law, theta):
        """The latents are independent of z given x. Under a law, b is independent of both."""
        family, random, units = self.family, self.random, []
        values = np.unique([point["b"] for point in family.typical])
        levels = 3 if "g" in theta else self.pick([2, 3])
        for x in (0, 1):
            types = [{**self.pick(family.typical), "v": random.integers(2)} for _ in range(6)]
            weights = random.integers(1, 5, len(types))
            if law:
                weights = np.diff(eval(law, FUNCTIONS).cdf([-inf, *(values[1:] + values[:-1]) / 2, inf]))
                types = [{**unit, "b": b} for unit, b in zip(types, values, strict=False)]
            for z, size in enumerate(random.integers(1, 4, levels)):
                units += [
                    {**unit, "x": x, "z": z, "d": random.integers(2), "n": size * weight}
                    for unit, weight in zip(types, weights, strict=True)
                    if weight
                ]
        units = Table({name: [unit[name] for unit in units] for name in units[0]})
        units["unit"] = np.arange(len(units))
        if "g" in theta:
            units["d"] = evaluate("b <= g", units, theta) * 1
        units["y"] = evaluate(outcome.removeprefix("y == "), units, theta).astype(int)
        return units

    def moment(self, units, theta, affine):
        """A restriction that the population meets, exactly or with some room."""
        value = self.value() + (self.pick([" - c", " + c * (1 + x)"]) if affine else "")
        means = self.pick(
            [
                (Mean(value),),
                (Mean(value, ("x",)),),
                (Mean(value, ("z",), self.pick([None, "d == 1"])),),
                (Mean(value, (), "y > 0" if affine else self.condition()),),
                (Mean(value, (), "d == 1"), Mean(f"-({value})", (), "d == 0")),
                (Mean(value, ("z", "x")), Mean(f"-({value})", ("x",))),
            ]
        )
        totals = sum(true_means(mean, units, theta) for mean in means)
        if np.isnan(totals).any():
            return None
        if np.ptp(totals) < 1e-12 and self.random.random() < 0.4:
            return Moment(means, "==", totals[0])
        return Moment(means, "<=", totals.max() + self.pick([0, 0.05, 0.2]))

    def counterfactual(self):
        """Its declaration, its support, and the values that the brute force tries. There is always an outcome."""
        first, second = (self.condition(("p", "v")) for _ in range(2))
        if self.random.random() < 0.6:
            support = f"implies({first}, s == 1)", f"implies(~{first} & {second}, s == 0)"
            return {"values": [0, 1]}, self.pick([support, (f"s == {first}",)]), [0, 1]
        low = self.pick(["p - 1", f"where({first}, 1, -1)", "a - 1" if "a" in self.family.values else "v"])
        high = f"{low} + 1 + {second}"
        tried = [low, high, 1, 1 - HAIR / 4, 1 + HAIR / 4]
        return {"bounds": self.pick([(-inf, inf), (-1, 4)])}, (f"s >= {low}", f"s <= {high}"), tried

    def study(self):
        family, random, pick = self.family, self.random, self.pick
        theta, law = dict(pick(family.thetas)), pick(family.laws) if family.laws else None
        support = [pick(family.support), *(["d == (b <= g)"] if "g" in theta else [])]
        units = self.population(support[0], law, theta)
        extra = [f"implies({self.condition()}, {self.condition()})" for _ in range(3)]
        support += [text for text in extra if holds([text], units, theta).all()][:1]

        by_level, affine = random.random() < 0.5, random.random() < 0.25
        policy = {"p": ("x", random.integers(2, size=2).tolist()) if by_level else pick([0, 1])}
        declared, allowed, tried = self.counterfactual()
        variables = {
            **family.variables,
            "v": ("latent", {"values": [0, 1]}),
            "p": ("policy", {"values": [0, 1], **({"by": "x"} if by_level else {})}),
            "s": ("counterfactual", declared),
        }
        if affine:
            variables["c"], theta["c"] = ("parameter", {"bounds": pick([(-1, 1), (0, inf), (-inf, inf)])}), 0.5

        moments = [self.moment(units, theta, affine and k < 2) for k in range(random.integers(1, 4))]
        if "g" in theta:
            moments.append(Moment((Mean("d - g", ("z",)),), "=="))
        if law and random.random() < 0.8:
            moments.append(Distributed("b", law, pick([(), ("z",), ("z", "x")])))
        if random.random() < 0.6:
            moments.append(Independent(pick([("a", "b"), ("a", "b", "v"), ("v",)]), ("z",), ("x",)))

        outcome = pick(["s", "s * v - 0.3 * p", "1.0 * (s < 1)", "abs(s - 1)"])
        where = pick([None, None, "d == 1", None if affine else self.condition(("p", "v"))])
        objective = Mean(f"{self.value(('p', 'd', 'v'))} + {outcome}" + " - c * (1 + p)" * affine, (), where)
        outcomes = [{"s": value} for value in tried]
        after = crossed(units, outcomes, {**theta, **policy})
        after = after.take(holds(allowed, after, {**theta, **policy})).one_of_each("unit", random)
        truth = true_means(objective, after, {**theta, **policy})[0]
        if None in moments or np.isnan(truth):
            return None
        points = [{**point, "v": v} for point in family.points for v in (0, 1)]
        spec = Spec(OBSERVED, variables, tuple(support), objective, tuple(moments), allowed, points, outcomes)
        spec = replace(spec, thetas=family.thetas, affine="c" if affine else None)
        return Study(spec, units.totals(OBSERVED), policy, truth)


def true_means(mean, units, settings):
    """For each unit, the mean at its level; NaN if the event is empty there."""
    level = groups(units, mean.given)
    weight = units["n"] * holds([mean.where] if mean.where else [], units, settings)
    with np.errstate(invalid="ignore"):
        return (np.bincount(level, weight * evaluate(mean.value, units, settings)) / np.bincount(level, weight))[level]
