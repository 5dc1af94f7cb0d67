"""Workbooks: errors and formulas never make a row vanish."""

from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from policybounds.data import Need, load
from policybounds.errors import DataError

NUMBER = Need(numeric=True)
NEEDS = {"d": NUMBER, "y": NUMBER}


@pytest.fixture
def save(tmp_path):
    def write(rows, edits=None):
        """`edits` replace pieces of the workbook's XML, to write it as other programs do."""
        workbook = Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(tmp_path / "written.xlsx")
        with ZipFile(tmp_path / "written.xlsx") as written:
            parts = {name: written.read(name).decode().replace("<v></v>", "<v />") for name in written.namelist()}
        for old, new in (edits or {}).items():
            assert any(old in text for text in parts.values())
            parts = {name: text.replace(old, new) for name, text in parts.items()}
        with ZipFile(tmp_path / "data.xlsx", "w") as edited:
            for name, text in parts.items():
                edited.writestr(name, text)
        return tmp_path / "data.xlsx"

    return write


COMPUTED = {' fullCalcOnLoad="1"': ""}


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#NAME?"])
@pytest.mark.parametrize("place", [2, 4])
def test_a_row_of_errors_is_missing(save, error, place):
    rows = [["d", "y"], [0, 1], [1, 0], [1, 1]]
    rows.insert(place, [error, error])
    with pytest.raises(DataError, match=rf"missing in 1 row \({place + 1}\)"):
        load(save(rows), NEEDS)
    sample = load(save(rows), NEEDS, missing="drop")
    assert (sample.columns["y"].values.tolist(), sample.dropped) == ([1, 0, 1], 1)


def test_an_error_among_labels_is_missing(save):
    sample = load(save([["v", "y"], ["north", 1], ["#REF!", 0]]), {"v": Need()}, missing="drop")
    assert (sample.columns["v"].labels, sample.dropped) == ({0: "north"}, 1)


@pytest.mark.parametrize("edits", [None, COMPUTED, {"<v />": "<v>0</v>"}], ids=["openpyxl", "no request", "XlsxWriter"])
@pytest.mark.parametrize("place", [2, 3])
def test_formulas_that_were_never_computed_are_refused(save, edits, place):
    rows = [["d", "y"], [0, 1], [1, 1]]
    rows.insert(place, ["=A2", "=B2"])
    with pytest.raises(DataError, match=f'"d" has a formula in row {place + 1} whose value was never computed'):
        load(save(rows, edits), NEEDS, missing="drop")


def test_computed_formulas_are_their_values(save):
    path = save([["d", "y"], [0, 1], [1, "=A2"]], COMPUTED | {"<v />": "<v>0</v>"})
    assert load(path, NEEDS).columns["y"].values.tolist() == [1, 0]


def test_a_formula_that_gives_empty_text_is_an_empty_cell(save):
    as_text = {'<c r="B3">': '<c r="B3" t="str">', "<v />": "<v></v>"}
    sample = load(save([["d", "y"], [0, 1], [1, '=""']], COMPUTED | as_text), NEEDS, missing="drop")
    assert (sample.columns["y"].values.tolist(), sample.dropped) == ([1], 1)


def test_formulas_in_unused_columns_do_no_harm(save):
    path = save([["d", "y", "both"], [0, 1, "=A2*B2"], [1, 0, "=A3*B3"]])
    assert load(path, NEEDS).columns["y"].values.tolist() == [1, 0]


def test_an_empty_cell_in_a_lone_column_is_missing_wherever_the_column_stands(save):
    path = save([["A title"], [None, None, "y"], [None, None, 1], [], [None, None, 0]])
    with pytest.raises(DataError, match=r"missing in 1 row \(4\)"):
        load(path, {"y": NUMBER})


def test_a_row_of_sums_is_refused(save):
    with pytest.raises(DataError, match="add up the others"):
        load(save([["d", "y"], [0.1, 5], [0.2, 7], [0.1 + 0.2, 12]]), NEEDS)


def test_long_codes_among_labels_stay_apart(save):
    path = save([["v"], ["abroad"], [1234567890123456], [1234567890123457]])
    assert load(path, {}, cluster="v").clusters.tolist() == [2, 0, 1]


def test_a_sheet_mixes_numbers_and_text_and_twin_sheets_are_refused(tmp_path):
    workbook = Workbook()
    for row in [[2019, "x"], [1.234, 1], ["2,5", 1], ["#N/A", 1]]:
        workbook.active.append(row)
    workbook.save(path := tmp_path / "data.xlsx")
    assert load(path, {"2019": NUMBER}, missing="drop").columns["2019"].values.tolist() == [1.234, 2.5]
    workbook.copy_worksheet(workbook.active)
    workbook.save(path)
    with pytest.raises(DataError, match="sheet_name="):
        load(path, {"x": NUMBER})
