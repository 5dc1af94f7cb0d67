"""Random small games, whose parameters move thresholds, with populations drawn at a true θ."""

from dataclasses import dataclass
from itertools import product
from math import inf

import numpy as np
import pandas as pd
from properties import brute_force
from properties.brute_force import Table, crossed, evaluate, holds
from properties.specs import Independent, Mean, Moment, Spec

PAIRS = list(product((0, 1), repeat=2))


@dataclass(frozen=True)
class Game:
    spec: Spec
    data: pd.DataFrame
    theta: dict
    policy: dict
    indices: tuple[str, str]

    def bounds_at(self, theta):
        """By brute force, with a point between each two thresholds. They are (inf, -inf) if θ does not fit."""
        cases = crossed(Table({"z": [0, 1]}), [{"rival": k, "p": j * self.policy["p"]} for j, k in PAIRS])
        axes = []
        for index in self.indices:
            cuts = np.unique([-99, 0, 99, *evaluate(index, cases, theta).round(12)])
            axes.append((cuts[1:] + cuts[:-1]) / 2)
        points = [{"u1": u1, "u2": u2} for u1, u2 in product(*axes)]
        return brute_force.bounds(self.spec.but(points=points, thetas=[theta]), self.data, self.policy)


def game(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    # Both players' effects on each other have one sign, so there is always an equilibrium.
    sign, shift = pick("-", "-", "+"), pick("z", "0.5 * z", "a * z")
    indices = f"a + {shift} + p {sign} delta * rival", f"{pick('a', '0.3', '-a')} - z {sign} delta * rival"

    def equilibrium(first, second, policy):
        own, other = indices[0].replace("rival", second), indices[1].replace("rival", first)
        return f"{first} == ({own.replace(' + p ', policy)} >= u1)", f"{second} == ({other} >= u2)"

    medians = [Moment((Mean(f"1.0 * ({u} <= 0)"),), "==", 0.5) for u in ("u1", "u2")]
    spec = Spec(
        ("y1", "y2", "z"),
        {
            **dict.fromkeys(["u1", "u2"], ("latent", {"bounds": (-inf, inf)})),
            "a": ("parameter", {"bounds": (-1, 1)}),
            "delta": ("parameter", {"bounds": (0, 1.5)}),
            "p": ("policy", {"values": [0, 0.5, -0.7]}),
            **dict.fromkeys(["s1", "s2"], ("counterfactual", {"values": [0, 1]})),
        },
        equilibrium("y1", "y2", " "),
        pick(Mean("s1"), Mean("s1 + s2"), Mean("s1 * s2 - y1"), Mean("s2", (), "z == 1"), Mean("s1", (), "u2 <= 0")),
        (Independent(("u1", "u2"), ("z",)), *medians[: pick(1, 2, 2)]),
        equilibrium("s1", "s2", " + p "),
        outcomes=[{"s1": s1, "s2": s2} for s1, s2 in PAIRS],
    )
    theta = {"a": random.uniform(-0.8, 0.8), "delta": random.uniform(0.1, 1.4)}
    shocks = random.normal(size=(30, 2))
    u1, u2 = np.vstack([shocks, -shocks]).T
    units = crossed(Table({"u1": u1, "u2": u2}), [{"z": 0, "n": 1}, {"z": 1, "n": 1}])
    units["unit"] = np.arange(len(units))
    units = crossed(units, [{"y1": y1, "y2": y2} for y1, y2 in PAIRS])
    units = units.take(holds(spec.support, units, theta)).one_of_each("unit", random)
    data = units.totals(spec.observed)
    return Game(spec, data, theta, {"p": pick(0, 0.5, -0.7)}, indices)
