"""Gaps in a column as nonresponse, against a column that says who responded."""

import numpy as np
import pandas as pd
import pytest

import policybounds as pb


def test_gaps_in_a_file_are_the_nonresponse(tmp_path):
    (tmp_path / "survey.csv").write_text("id,y\n1,1\n2,\n3,0\n4,1\n")
    found = pb.Problem(pb.models.missing_outcome("y", values=[0, 1]), tmp_path / "survey.csv").bounds()
    assert (found.lower, found.upper) == pytest.approx((0.5, 0.75))


@pytest.mark.parametrize("text", ["id,y\nann,1\nbo,0\ncy,\ndi,\n", "id;y\n1;NA\n2;1\n3;0\n4;.\n", "y\n\n1\n0\n\n"])
def test_no_gap_is_lost_at_the_edge_of_a_file(tmp_path, text):
    (tmp_path / "survey.csv").write_text(text)
    found = pb.Problem(pb.models.missing_outcome("y", values=[0, 1]), tmp_path / "survey.csv").bounds()
    assert (found.lower, found.upper, found.context.n) == pytest.approx((0.25, 0.75, 4))


@pytest.mark.parametrize(("y", "expected"), [([1, 0], (0.5, 0.5)), ([None, None], (0, 1))])
def test_no_gaps_or_nothing_else(y, expected):
    found = pb.Problem(pb.models.missing_outcome("y", values=[0, 1]), pd.DataFrame({"y": y})).bounds()
    assert (found.lower, found.upper) == pytest.approx(expected)


def test_lee_bounds_and_their_interval_need_no_column_of_selection():
    rng = np.random.default_rng(0)
    d = rng.integers(2, size=400)
    works = rng.random(400) < 0.6 + 0.2 * d
    data = pd.DataFrame({"d": d, "works": works, "wage": np.where(works, rng.lognormal(size=400), np.nan)})
    from_gaps, from_column = (
        pb.Problem(pb.models.lee_bounds("wage", "d", selected, selection="increasing"), data).confidence_interval()
        for selected in (None, "works")
    )
    assert from_gaps.estimate == pytest.approx(from_column.estimate)
    assert (from_gaps.lower, from_gaps.upper) == pytest.approx((from_column.lower, from_column.upper))


def test_dropping_other_rows_keeps_those_with_gaps():
    data = pd.DataFrame({"y": ["yes", None, "no", "yes"], "x": [1, 1, 1, None]})
    m = pb.Model()
    answer, responded = m.observed_with_gaps("y")
    m.objective(responded & (answer == "no"), where=m.observed("x") == 1)
    assert pb.Problem(m, data, missing="drop").bounds().lower == pytest.approx(1 / 3)


def test_a_gap_is_never_taken_for_a_zero():
    m = pb.Model()
    y, responded = m.observed_with_gaps("y")
    data = pd.DataFrame({"y": [1, None, 0, 1]})
    m.objective(y)
    with pytest.raises(pb.ModelError, match=r"never present\(y\)"):
        pb.Problem(m, data)
    m.objective(responded)
    assert pb.Problem(m, data).bounds().lower == 0.75


def test_the_error_offers_bounds_before_dropping():
    m = pb.Model()
    m.objective(m.observed("y"))
    with pytest.raises(pb.DataError, match=r'missing_outcome.*lee_bounds.*observed_with_gaps.*missing="drop"'):
        pb.Problem(m, pd.DataFrame({"y": [1, None]}))
    with pytest.raises(pb.DataError, match=r'1 in "w"\. Fill them in'):
        pb.Problem(m, pd.DataFrame({"y": [1, 0], "w": [1, None]}), weights="w")


def test_empty_rows_that_may_be_nonrespondents_are_refused(tmp_path):
    model, path = pb.models.missing_outcome("voted", values=[0, 1]), tmp_path / "survey.csv"
    path.write_text("voted,party\n1,a\n,\n0,b\n1,a\n")
    with pytest.raises(pb.DataError, match=r"empty rows \(1, from row 3 on\)"):
        pb.Problem(model, path)
    path.write_text("voted,id\n1,1\n,2\n,\n0,3\n1,4\n")
    found = pb.Problem(model, path).bounds()
    assert (found.lower, found.upper) == (0.5, 0.75)


def test_an_objective_needs_the_condition_even_if_the_support_has_it():
    m, data = pb.models.missing_outcome("y", values=[0, 1]), pd.DataFrame({"y": [1, None, 0, 1]})
    with pytest.raises(pb.ModelError, match=r"objective uses y but never present\(y\)"):
        pb.Problem(m, data).distribution(m["y"], at=[0])
    for objective in (m["y"], pb.quantile(m["y"], 0.5)):
        m.objective(objective)
        with pytest.raises(pb.ModelError, match=r"objective uses y but never present\(y\)"):
            pb.Problem(m, data)
    m.objective(m["y"], where=m["present(y)"])
    assert pb.Problem(m, data).bounds().lower == pytest.approx(2 / 3)
