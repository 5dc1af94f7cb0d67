"""Stata, SPSS and SAS files: values, labels, and each program's kinds of missing value."""

import struct
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from designs.tables import outside_file
from policybounds.data import Need, load
from policybounds.errors import DataError

NUMBER = Need(numeric=True)
TABLE = pd.DataFrame({"WAGE": [0.1, np.nan, -2.5, 7], "city": ["Bern", "Basel", "Chur", ""]})
WRITERS = {
    "data.dta": pyreadstat.write_dta,
    "data.sav": pyreadstat.write_sav,
    "data.zsav": partial(pyreadstat.write_sav, compress=True),
    "data.xpt": pyreadstat.write_xport,
    "data.sas7bdat": pyreadstat.write_sas7bdat,
}


@pytest.mark.parametrize("name", WRITERS)
def test_numbers_text_and_gaps(tmp_path, name):
    WRITERS[name](TABLE, tmp_path / name)
    sample = load(tmp_path / name, {"wage": NUMBER, "city": Need()}, missing="drop")
    city = sample.columns["city"]
    assert sample.columns["wage"].values.tolist() == [0.1, -2.5]
    assert [city.labels[code] for code in city.values] == ["Bern", "Chur"]
    assert list(sample.index) == [1, 3]
    assert load(tmp_path / name, {}).n == 4


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](pd.DataFrame({"y": np.arange(5000) / 7}), path)
    path.write_bytes(path.read_bytes()[:-1001])
    with pytest.raises(DataError, match="damaged"):
        load(path, {"y": NUMBER})


def test_codes_that_an_spss_user_declared_missing_are_missing(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"arm": [1, 2, -9, 98, 1], "sex": ["f", "m", "f", "m", "x"]}),
        tmp_path / "data.sav",
        variable_value_labels={"arm": {1: "control", 2: "pill", -9: "lost", 98: "refused"}, "sex": {"f": "female"}},
        missing_ranges={"arm": [-9, {"lo": 97, "hi": 99}], "sex": ["x"]},
    )
    sample = load(tmp_path / "data.sav", {"arm": NUMBER, "sex": Need()}, missing="drop")
    assert sample.columns["arm"].values.tolist() == [1, 2]
    assert sample.columns["arm"].labels == {1: "control", 2: "pill"}
    assert sample.columns["sex"].labels == {0: "f", 1: "m"}


def test_stata_dates_stay_the_numbers_that_it_stores(tmp_path):
    days = pd.DataFrame({"day": pd.to_datetime(["1960-01-03", "1961-01-01"])})
    days.to_stata(tmp_path / "data.dta", convert_dates={"day": "td"})
    assert load(tmp_path / "data.dta", {"day": NUMBER}).columns["day"].values.tolist() == [2, 366]


def test_stata_labels_and_missing_codes(tmp_path):
    path = tmp_path / "data.dta"
    frame = pd.DataFrame({"name": ["a", "b", "c", ""], "arm": np.array([5, 1, 123456, 1], dtype="int32")})
    dot_a = 2_147_483_622
    frame.to_stata(
        path, write_index=False, value_labels={"arm": {1: "control", 5: "NA", 9: "unused", dot_a: "refused"}}
    )
    path.write_bytes(path.read_bytes().replace(struct.pack("<i", 123456), struct.pack("<i", dot_a)))
    sample = load(path, {"arm": NUMBER, "name": Need()}, missing="drop")
    arm = sample.columns["arm"]
    assert (arm.values.tolist(), arm.labels, arm.is_text) == ([5, 1], {1: "control", 5: "NA", 9: "unused"}, False)
    assert (list(sample.index), sample.dropped) == ([1, 2], 2)


class TestRealFiles:
    def test_counts(self):
        assert load(outside_file("kline_tamer_cells.csv"), {"y_lcc": NUMBER}, counts="n").n == 7882

    def test_stata_agrees_with_pandas(self):
        expected = pd.read_stata(outside_file("hosts.dta")).select_dtypes("category")
        assert len(expected.columns)
        sample = load(outside_file("hosts.dta"), dict.fromkeys(expected, Need(allow_missing=True)))
        for name, column in sample.columns.items():
            assert np.isnan(column.values).tolist() == expected[name].isna().tolist()
            shown = [column.labels.get(code, code) for code in column.values if not np.isnan(code)]
            assert shown == expected[name].dropna().tolist()
