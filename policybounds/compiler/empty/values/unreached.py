"""Listed values of a latent that no candidate row allows, and values of the columns that would.

No comparison can be solved for `reported` in `y == where(reported == 0, 0, where(reported == 1, 1, 9))`. But if
`reported` is always 0 or 1, then y is never 9, and trying other values shows which would let it be.
"""

from collections.abc import Callable, Sequence

import numpy as np

from policybounds.compiler.empty.values.combinations import (
    MOST_COMBINATIONS,
    Combinations,
    Values,
    count_of,
    is_listed,
    unknowns_in,
)
from policybounds.compiler.inspection import supports_with_latents
from policybounds.compiler.sample.cells import has_many_values
from policybounds.compiler.sample.features import Features
from policybounds.language.expressions import Expression
from policybounds.language.model import Model

Listing = Callable[[Expression], np.ndarray]


def reaching_values(model: Model, features: Features, column: Expression, known: Listing, tried: Listing) -> np.ndarray:
    """Of the values `tried` for each column, those that one needs beyond the ones `known`."""
    supports = [own for own in supports_with_latents(model) if _is_finite(features, own)]
    latents = unknowns_in([support for support in supports if column.payload in support.variables])
    found = [np.zeros(0)]
    for latent in (unknown for unknown in latents.values() if is_listed(unknown)):
        own = [support for support in supports if latent.payload in support.variables and "observed" in support.roles]
        found += _needed(features, own, latent, column, known, tried)
    return np.concatenate(found)


def _needed(
    features: Features,
    supports: Sequence[Expression],
    latent: Expression,
    column: Expression,
    known: Listing,
    tried: Listing,
) -> list[np.ndarray]:
    unknowns = unknowns_in(supports)
    columns = {key: unknown for key, unknown in unknowns.items() if unknown.is_data}
    values = {key: features.codes(unknown.payload) for key, unknown in unknowns.items() if key not in columns}
    values |= {key: known(unknown) for key, unknown in columns.items()}
    if column.key not in columns or count_of(values) > MOST_COMBINATIONS:
        return []
    unreached = np.setdiff1d(values[latent.key], _allowed(features, supports, values)[latent.key])
    if not len(unreached):
        return []
    # The known values come first, so that the first row that allows a value has as many of them as it can.
    values |= {key: np.append(values[key], np.setdiff1d(tried(own), values[key])) for key, own in columns.items()}
    values[latent.key] = unreached
    if count_of(values) > MOST_COMBINATIONS:
        return []
    rows = _allowed(features, supports, values)
    return [rows[column.key][np.unique(rows[latent.key], return_index=True)[1]]]


def _allowed(features: Features, supports: Sequence[Expression], values: Values) -> Values:
    """The combinations in which all of some statements hold."""
    combinations = Combinations(features, supports, values)
    evaluated = combinations.features(np.arange(combinations.count))
    holds = np.all([evaluated[support] != 0 for support in combinations.expressions], axis=0)
    return {key: codes[holds] for key, codes in combinations.codes.items()}


def _is_finite(features: Features, support: Expression) -> bool:
    unknowns = unknowns_in([support]).values()
    return all(is_listed(own) or (own.is_data and not has_many_values(features, own)) for own in unknowns)
