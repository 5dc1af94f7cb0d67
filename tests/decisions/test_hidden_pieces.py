"""Comparisons whose empty pieces cannot be found are refused."""

import numpy as np
import pandas as pd
import pytest

import policybounds as pb


@pytest.mark.parametrize("event", [lambda a, b: a**2 > 4, lambda a, b: (a - b > 0.5) & (a - b < 0.501)])
def test_a_finite_interval_refuses_a_piece_that_it_could_miss(event):
    m = pb.Model()
    m.objective(event(*m.observed("a", "b")))
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    with pytest.raises(pb.ModelError, match="no row shows"):
        pb.Problem(m, table).confidence_interval(method="finite")
