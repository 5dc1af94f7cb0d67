"""A query's options, as values on the program's columns."""

from collections.abc import Sequence

import numpy as np

from policybounds.compiler.columns import Columns
from policybounds.compiler.evaluation.affine import FREE, TINY
from policybounds.compiler.evaluation.counterfactuals import Option, Options
from policybounds.compiler.moments import event_cells
from policybounds.compiler.program import Payoff, Query
from policybounds.compiler.scales import fineness


def payoff_of(query: Query, found: Options, columns: Columns) -> Payoff:
    columns.table.statement = query.name
    symbols, where = columns.table.symbols, query.term.where

    def stacked(arrays: Sequence[np.ndarray], kind: type = bool) -> np.ndarray:
        return np.array([columns.of_rows(array) for array in arrays], dtype=kind).reshape(len(arrays), len(columns))

    options = found.options or [Option.nothing()]
    possible = stacked([option.allowed.may for option in options])
    low, low_parameters = columns.realise([option.value.low for option in options], possible, highest=False)
    high, high_parameters = low, low_parameters
    if not (all(option.value.is_exact for option in options) and symbols.is_settled):
        high, high_parameters = columns.realise([option.value.high for option in options], possible, highest=True)
    outcomes = {
        variable: stacked([option.outcomes[variable].low.constant for option in options], float)
        for variable in options[0].outcomes
        if not any(option.outcomes[variable].symbols - {FREE, TINY} for option in options)
    }
    is_latent_event = where is not None and not where.is_data
    is_observed_event = where is not None and where.is_data
    return Payoff(
        low=low,
        high=high,
        low_parameters=low_parameters,
        high_parameters=high_parameters,
        possible=possible,
        certain=stacked([option.allowed.sure for option in options]),
        counted=stacked([option.counted for option in options]) if is_latent_event else None,
        event_cells=event_cells(symbols.cells, where, query.name) if is_observed_event else None,
        incoherent=columns.of_rows(found.empty),
        doubtful=columns.of_rows(found.doubtful),
        outcomes=outcomes,
    )


def payoff_fineness(payoff: Payoff, columns: Columns) -> float:
    is_paid = payoff.possible if payoff.counted is None else payoff.possible & payoff.counted
    return fineness(
        np.concatenate(columns.extremes(payoff.low, is_paid)),
        np.abs(columns.table.symbols.cells.offsets).max(initial=0),
    )
