"""A wrong argument says what is wrong, and never switches an assumption on."""

import numpy as np
import pandas as pd
import pytest

import policybounds as pb
from designs.tables import LIPID, PROGRAM
from policybounds import models

FIRMS = {"y1": "z1", "y2": "z2"}
VALID = {
    "treatment_effects": {"outcome": "y", "treatment": "d", "values": [0, 1]},
    "program_evaluation": {"outcome": "y", "treatment": "d", "instrument": "z", "levels": [0, 1], "values": [0, 1]},
    "lee_bounds": {"outcome": "y", "assignment": "d", "selected": "s", "selection": None},
    "interval_regression": {"lower": "a", "upper": "b", "regressors": "x"},
    "binary_response": {"outcome": "y", "regressors": "x", "instruments": "z", "settings": {"x": [0]}},
    "entry_game": {"firms": FIRMS},
    "simultaneous_choice": {"players": FIRMS, "levels": [0, 1], "interaction": "substitutes"},
    "multinomial_demand": {"choice": "y", "prices": {1: "p"}, "instruments": "p"},
    "english_auction": {"highest_bid": "a", "second_bid": "b", "increment": 1, "reserves": [0]},
}


@pytest.mark.parametrize(
    ("model", "wrong", "message"),
    [
        ("treatment_effects", {"values": None}, "what the outcome can be"),
        ("treatment_effects", {"outcome": pd.Series([0, 1])}, "outcome= takes the name of a column.*a Series"),
        ("treatment_effects", {"no_defiers": "no"}, "True or False"),
        ("treatment_effects", {"no_defiers": True, "instrument": "z"}, "instrument_levels="),
        ("treatment_effects", {"monotone_response": True}, "'increasing', 'decreasing'"),
        ("treatment_effects", {"monotone_instrument": "v"}, "a column and its levels"),
        ("treatment_effects", {"among": "complier"}, "Did you mean 'compliers'"),
        ("treatment_effects", {"treatments": {"a", "b"}}, "order matters"),
        ("treatment_effects", {"contrast": (0, 2)}, "contrast= takes one of 0, 1"),
        ("treatment_effects", {"target": "policy", "costs": 0.1}, "one number for each"),
        ("program_evaluation", {"levels": [0, 0]}, "different values"),
        ("program_evaluation", {"independence": "full"}, "'joint', 'separate', 'pooled'"),
        ("lee_bounds", {"selection": True}, "'increasing'"),
        ("interval_regression", {"coefficient": "w"}, "'constant', 'x'"),
        ("binary_response", {"shocks": "normal"}, 'finite range for "b_constant"'),
        ("binary_response", {"settings": {"w": [1]}}, "a key of settings"),
        ("entry_game", {"firms": ["y1", "y2"]}, "takes a dict"),
        ("entry_game", {"firms": {"y1": "y2", "y2": []}}, "cannot be a covariate"),
        ("entry_game", {"coefficients": {"y1:rival": -1}}, "Did you mean 'y1:rivals'"),
        ("entry_game", {"coefficients": {"y1:z1": "y1:z1"}}, "takes one of"),
        ("entry_game", {"coefficients": {"y1:rivals": 0.5}}, r"must lie in \[-inf, 0\]"),
        ("entry_game", {"coefficients": {"y1:rivals": "y1:z1"}}, r"must lie in \[-inf, 0\]"),
        ("entry_game", {"correlation": 0.5}, 'for shocks="normal"'),
        ("entry_game", {"scenarios": {"exit": {"y2": 2}}}, "one of 0, 1"),
        ("simultaneous_choice", {"moments": "smooth"}, "slope="),
        ("multinomial_demand", {"prices": {"tea": "p"}}, "outside="),
        ("multinomial_demand", {"new_prices": {1: [1]}, "price_changes": {1: [1]}}, "Keep one"),
        ("english_auction", {"increment": -1}, "0 or more"),
        ("english_auction", {"independent_values": True}, "bidders="),
    ],
)
def test_wrong_arguments(model, wrong, message):
    assert isinstance(getattr(models, model)(**VALID[model]), pb.Model)
    with pytest.raises(pb.ModelError, match=message):
        getattr(models, model)(**VALID[model] | wrong)


def test_levels_may_come_from_the_data():
    options = {"instrument": "z", "instrument_levels": LIPID.z.unique(), "no_defiers": True, "values": np.arange(2)}
    found = pb.Problem(models.treatment_effects("y", "d", **options), LIPID, counts="n").bounds()
    assert found.lower == pytest.approx(0.391332, abs=2e-6)


def test_an_unlisted_level_is_refused():
    model = models.treatment_effects("y", "d", values=[0, 1], instrument="z", instrument_levels=[0, 1], no_defiers=True)
    with pytest.raises(pb.DataError, match=r"take-up|no option"):
        pb.Problem(model, PROGRAM, counts="n").bounds()
