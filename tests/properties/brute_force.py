"""Bounds by a plain LP: one mass for each row of the data at each listed point. Nothing here uses the package."""

from itertools import product
from math import inf

import numpy as np
import pandas as pd
from properties.specs import Distributed, Independent
from scipy import sparse, stats
from scipy.optimize import linprog

FUNCTIONS = {
    "where": np.where,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "implies": lambda condition, consequence: ~condition | consequence,
    "select": lambda index, options: np.choose(np.asarray(index, dtype=int), options),
    "Uniform": lambda a, b: stats.uniform(a, b - a),
    "Normal": stats.norm,
    "Logistic": stats.logistic,
}


class Table:
    """Named arrays of one length. A DataFrame would spend more time on its index than the LPs take."""

    def __init__(self, columns):
        self.columns = {name: np.asarray(columns[name]) for name in columns}

    def __len__(self):
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name):
        return self.columns[name]

    def __setitem__(self, name, values):
        self.columns[name] = np.asarray(values)

    def take(self, rows):
        return Table({name: values[rows] for name, values in self.columns.items()})

    def one_of_each(self, name, random):
        """One row at random for each value of a column."""
        shuffled = self.take(random.permutation(len(self)))
        return shuffled.take(np.unique(shuffled[name], return_index=True)[1])

    def totals(self, names):
        """The sum of n for each combination of some columns, as a DataFrame."""
        rows, number = np.unique(np.column_stack([self[name] for name in names]), axis=0, return_inverse=True)
        return pd.DataFrame(rows, columns=list(names)).assign(n=np.bincount(number.ravel(), self["n"]))


def evaluate(text, table, settings=None):
    """An expression in each row. `settings` holds parameters and policies: name -> value, or (column, values)."""
    settings, names = settings or {}, dict(table.columns)

    def at(name, level):
        return np.array(settings[name][1])[np.asarray(level, dtype=int)]

    names |= {name: at(name, names[v[0]]) if isinstance(v, tuple) else np.float64(v) for name, v in settings.items()}
    return np.broadcast_to(eval(text, {**FUNCTIONS, **names, "at": at}), len(table))


def holds(conditions, table, settings=None):
    return np.all([np.ones(len(table), bool), *(evaluate(text, table, settings) for text in conditions)], axis=0)


def crossed(table, points, settings=None):
    """Each row at each point."""
    result = table.take(np.repeat(np.arange(len(table)), len(points)))
    for name in points[0]:
        values = [point[name] for point in points]
        read = {v: evaluate(v, table, settings) if isinstance(v, str) else np.full(len(table), v) for v in set(values)}
        result[name] = np.column_stack([read[value] for value in values]).ravel()
    return result


def groups(table, columns):
    number = np.zeros(len(table), dtype=int)
    for name in columns:
        number = np.unique(number * len(table) + np.unique(table[name], return_inverse=True)[1], return_inverse=True)[1]
    return number


class Program:
    """The LP at one θ. Its variables are the masses, the affine parameter, and a scale that multiplies constants."""

    def __init__(self, spec, data, settings, release=0.0):
        self.spec, self.settings = spec, {**settings, **({spec.affine: 0.0} if spec.affine else {})}
        self.shares = data["n"].to_numpy() / data["n"].sum()
        atoms = crossed(Table({**data, "row": np.arange(len(data))}), spec.points)
        atoms["released"] = ~holds(spec.support, atoms, self.settings)
        atoms = crossed(atoms if release else atoms.take(~atoms["released"]), spec.outcomes, self.settings)
        self.atoms = atoms = atoms.take(holds(spec.counterfactual_support, atoms, self.settings))
        self.row = atoms["row"]
        # Spreads each row's share over its atoms, for what depends on the data alone.
        self.even = (self.shares / np.maximum(np.bincount(self.row, minlength=len(data)), 1))[self.row]
        self.structure = [(self.form(self.row == k, constant=share), "==") for k, share in enumerate(self.shares)]
        self.structure.append((self.form(atoms["released"], constant=release), "<="))
        if spec.affine:
            low, high = spec.variables[spec.affine][1]["bounds"]
            ends = [(sign, end) for sign, end in ((1, high), (-1, -low)) if end < inf]
            self.structure += [(self.form(np.zeros(len(atoms)), sign, end), "<=") for sign, end in ends]
        self.is_empty = len(set(self.row)) < len(data)
        self.moments = [] if self.is_empty else [row for moment in spec.moments for row in self.rows(moment)]

    @staticmethod
    def form(masses, parameter=0.0, constant=0.0):
        return np.append(masses, [parameter, -constant])

    def integrand(self, mean):
        """By atom: the value, its slope in the affine parameter, and whether the event holds."""
        value = evaluate(mean.value, self.atoms, self.settings) * 1.0
        moved = evaluate(mean.value, self.atoms, {**self.settings, self.spec.affine or "unused": 1.0})
        return value, moved - value, holds([mean.where] if mean.where else [], self.atoms, self.settings)

    def rows(self, moment):
        """(form, sense, the factor that turns it into the paper's unconditional moment)."""
        if isinstance(moment, Independent):
            kind, coarse = groups(self.atoms, moment.latents), groups(self.atoms, moment.given)
            for level in self.levels(moment.given + moment.of):
                pooled = coarse == coarse[level][0]
                own, all_levels = self.even @ level, self.even @ pooled
                for k in np.unique(kind[pooled]):
                    yield self.form((kind == k) * (level / own - pooled / all_levels)), "==", own * all_levels
        elif isinstance(moment, Distributed):
            # The points of a latent with a law are one to each unit interval, and the outer two stand for the tails.
            values = np.unique([point[moment.latent] for point in self.spec.points])
            chances = np.diff(eval(moment.law, FUNCTIONS).cdf([-inf, *(values[1:] + values[:-1]) / 2, inf]))
            for level, (value, chance) in product(self.levels(moment.of), zip(values, chances, strict=True)):
                masses = (self.atoms[moment.latent] == value) * level / (self.even @ level)
                yield self.form(masses, constant=chance), "==", self.even @ level
        else:
            for level in self.levels(moment.means[0].given):
                yield self.comparison(moment, level)

    def comparison(self, moment, level):
        total, chances = self.form(np.zeros(len(level)), constant=moment.constant), {}
        for mean in moment.means:
            value, slope, event = self.integrand(mean)
            own = groups(self.atoms, mean.given)
            event = event & (own == own[level][0])
            if len(moment.means) == 1:  # the event may be latent
                form = self.form((value - moment.constant) * event, self.even @ (slope * event))
                return form, moment.sense, 1.0
            chance = chances[mean.given, mean.where] = self.even @ event
            total += self.form(value * event, self.even @ (slope * event)) / chance
        return total, moment.sense, np.prod(list(chances.values()))

    def levels(self, columns):
        number = groups(self.atoms, columns)
        return [number == k for k in np.unique(number)]

    def objective(self):
        """The numerator and the denominator of the conditional mean."""
        value, slope, event = self.integrand(self.spec.objective)
        return self.form(value * event, self.even @ (slope * event)), self.form(event)

    def minimum(self, numerator, denominator, penalty=None):
        """After Charnes and Cooper: the scale is set so that the denominator is 1. It is +inf if nothing fits."""
        if self.is_empty:
            return inf
        rows = [*self.structure, *((form * scale if penalty else form, sense) for form, sense, scale in self.moments)]
        matrix, equal = (
            sparse.csr_array(np.array([form for form, _ in rows])),
            np.array([sense == "==" for _, sense in rows]),
        )
        bounds = [(0, None)] * len(self.atoms) + [(None, None), (0, None)]
        if penalty:
            slack = sparse.eye_array(len(rows), format="csc")[:, len(self.structure) :]
            matrix = sparse.hstack([matrix, slack, -slack], format="csr")
            numerator = np.append(numerator, np.full(2 * len(self.moments), penalty))
            denominator = np.append(denominator, np.zeros(2 * len(self.moments)))
            bounds += [(0, None)] * (2 * len(self.moments))
        equalities = sparse.vstack([matrix[equal], sparse.csr_array([denominator])]), [*np.zeros(equal.sum()), 1]
        result = linprog(
            numerator, matrix[~equal], np.zeros((~equal).sum()), *equalities, bounds, options={"presolve": False}
        )
        assert result.status in (0, 2, 3), result.message
        return {0: result.fun, 2: inf, 3: -inf}[result.status]


def programs(spec, data, policy=None, release=0.0):
    return [Program(spec, data, {**theta, **(policy or {})}, release) for theta in spec.thetas]


def bounds(spec, data, policy=None, release=0.0, penalty=None):
    ends = [(inf, inf)]
    for program in programs(spec, data, policy, release):
        numerator, denominator = program.objective()
        if (lowest := program.minimum(numerator, denominator, penalty)) < inf:
            ends.append((lowest, program.minimum(-numerator, denominator, penalty)))
    return tuple(np.min(ends, axis=0) * [1, -1])


def least_release(spec, data, policy=None):
    return min(
        program.minimum(program.form(program.atoms["released"]), program.form(np.ones(len(program.atoms))))
        for program in programs(spec, data, policy, release=1.0)
    )


def printed_bounds(spec, data, policy, penalty):
    """Theorem 3.1 as printed: the infimum over θ of the largest dual value over all λ in {0, 1}^J."""
    ends = []
    for program in (program for program in programs(spec, data, policy) if not program.is_empty):
        signed = [
            sign * scale * form for form, sense, scale in program.moments for sign in (1, -1)[: 1 + (sense == "==")]
        ]
        moments = np.array([form[:-2] + form[-1] for form in signed])
        numerator, denominator = program.objective()
        value = numerator[:-2] / (program.even @ denominator[:-2])
        priced = penalty * np.array(list(product((0, 1), repeat=len(moments)))) @ moments
        starts = np.unique(program.row, return_index=True)[1]
        cheapest = (np.minimum.reduceat(sign * value + priced, starts, axis=1) for sign in (1, -1))
        ends.append([(by_row @ program.shares).max() for by_row in cheapest])
    return tuple(np.min(ends, axis=0) * [1, -1])
