"""The bins on which a quantile or a distribution function imposes independence, unless the user has given `bins=`."""

from collections.abc import Callable
from dataclasses import replace
from math import log2, sqrt

import numpy as np

from policybounds.compiler.arrays import group_totals, number_groups
from policybounds.compiler.sample.features import Features
from policybounds.language.model import Model
from policybounds.language.moments import Independence

# A bound takes the largest of L levels' shares in each of B bins. With n observations a level, noise then narrows it by
# a multiple of √(B·log L / n). So that this vanishes as n grows, B is √(n / log₂ L) over the root of this number.
_OBSERVATIONS_FOR_ONE_BIN = 500


def with_plain_bins(model: Model, features: Features) -> Model:
    """As many as the sample can bear. A probability gains little from the means within them, which are slow."""
    return _changed(model, lambda statement: replace(statement, plain_bins=_bearable_bins(statement, features)))


def _bearable_bins(statement: Independence, features: Features) -> int:
    level, member = number_groups([features[column] for column in (*statement.given, *statement.of)], features.rows)
    masses = group_totals(level, features.masses)
    smallest = features.effective_size * np.min(masses) / np.sum(masses)
    compared = len(number_groups([features[column][member] for column in statement.of], len(member))[1])
    return max(1, int(sqrt(smallest / (_OBSERVATIONS_FOR_ONE_BIN * log2(max(compared, 2))))))


def with_one_bin(model: Model) -> Model:
    """Only the objective's threshold then cuts the latents."""
    return _changed(model, lambda statement: replace(statement, bins=1))


def _changed(model: Model, change: Callable[[Independence], Independence]) -> Model:
    copy = model.without()
    for place, statement in enumerate(copy.statements):
        body = statement.body
        if isinstance(body, Independence) and body.bins is None and any(latent.bounds for latent in body.variables):
            copy.statements[place] = replace(statement, body=change(body))
    return copy
