"""Which products of two covariates a model lacks, by score tests on its residuals.

With residuals r, the product of columns j and k has the statistic (Σ r z_j z_k)² / Σ (r z_j z_k)², which is about χ²₁
if the model needs no such term. Two matrix products give it for every pair, so the products are never all built.

Clusters are ignored, which lets more products pass. One too many adds noise, whereas one too few leaves confounding.
"""

import numpy as np
from scipy.special import chdtri

from policybounds.learning.people import People

# The chance that noise alone passes one of the two families of tests, by Bonferroni's inequality.
_FALSE_ALARM = 0.05


def missing_products(z: np.ndarray, residuals: np.ndarray, people: People) -> np.ndarray:
    """The pairs of columns whose product the residuals follow, one a row and the clearest first.

    `z` is standardised, and `residuals` has a column for each thing predicted. A column may pair with itself.
    """
    covariate = _covariate_of_columns(z)
    clearest = np.zeros((z.shape[1], z.shape[1]))
    false_alarm = _FALSE_ALARM / residuals.shape[1]
    for residual in residuals.T:
        statistics = _score_statistics(z, residual, people)
        passes = _passes_alone(statistics, false_alarm) | _passes_jointly(statistics, covariate, false_alarm)
        clearest = np.maximum(clearest, statistics * passes)
    left, right = np.nonzero(np.triu(clearest))
    order = np.argsort(-clearest[left, right], kind="stable")
    return np.column_stack([left, right])[order]


def _score_statistics(z: np.ndarray, residual: np.ndarray, people: People) -> np.ndarray:
    totals = (z.T * (people.masses * residual)) @ z
    squares = z**2
    variances = (squares.T * (people.masses * people.weights * residual**2)) @ squares
    return np.divide(totals**2, variances, out=np.zeros_like(totals), where=variances > 0)


def _passes_alone(statistics: np.ndarray, false_alarm: float) -> np.ndarray:
    return statistics > chdtri(1, false_alarm / _pairs(len(statistics)))


def _passes_jointly(statistics: np.ndarray, covariate: np.ndarray, false_alarm: float) -> np.ndarray:
    """Test two covariates' products together: a slope may differ a little at each of many levels."""
    members = np.eye(covariate.max() + 1)[covariate]
    columns = members.sum(axis=0)
    means = members.T @ statistics @ members / np.outer(columns, columns)
    # A full set of indicators adds up to the constant, so one of them is redundant.
    free_columns = np.maximum(columns - 1, 1)
    freedom = np.outer(free_columns, free_columns)
    distinct, position = np.unique(freedom, return_inverse=True)
    critical = chdtri(distinct, false_alarm / _pairs(len(columns)))[position].reshape(freedom.shape)
    passes = means * freedom > critical
    # The products of one category's indicators are nothing new.
    np.fill_diagonal(passes, False)
    return passes[np.ix_(covariate, covariate)]


def _covariate_of_columns(z: np.ndarray) -> np.ndarray:
    """Number the covariates. Neighbouring indicators that nobody has together are the levels of one."""
    covariate = np.zeros(z.shape[1], dtype=np.int64)
    count = 0
    has_level = np.ones(len(z), dtype=bool)
    for position, column in enumerate(z.T):
        is_on = column > column.min()
        is_indicator = np.all(column[is_on] == column.max())
        if position and is_indicator and not np.any(has_level & is_on):
            has_level |= is_on
        else:
            count += 1
            has_level = is_on | ~is_indicator
        covariate[position] = count - 1
    return covariate


def _pairs(count: int) -> int:
    return count * (count + 1) // 2
