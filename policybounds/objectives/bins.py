"""The bins on which a quantile or a distribution function imposes independence, unless the user has given `bins=`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from policybounds.compiler.arrays import group_totals, number_groups
from policybounds.compiler.sample.features import Features
from policybounds.language.model import Model
from policybounds.language.moments import Independence

# A bound takes the largest of the levels' shares in each bin, so noise narrows it. With so many observations in each
# bin of each level, that moves a probability by about 0.01.
_OBSERVATIONS_A_BIN = 1000


def with_plain_bins(model: Model, features: Features) -> Model:
    """As many as the sample can bear. A probability gains little from the means within them, which are slow."""

    def with_few(statement: Independence) -> Independence:
        level = number_groups([features[column] for column in (*statement.given, *statement.of)], features.rows)[0]
        masses = group_totals(level, features.masses)
        smallest = features.effective_size * np.min(masses) / np.sum(masses)
        return replace(statement, plain_bins=max(1, int(smallest / _OBSERVATIONS_A_BIN)))

    return _changed(model, with_few)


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
