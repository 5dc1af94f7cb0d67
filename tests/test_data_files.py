"""Files as people save them give the clean file's values, or an error that names the cause."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from policybounds.data import Need, load
from policybounds.errors import DataError

SHARED = Path(__file__).parents[2] / "shared" / "data"
NUMBER = Need(numeric=True)
NEEDS = {"wage": NUMBER, "took_up": NUMBER, "city": Need()}
CLEAN = "wage,took_up,city\n1234.5,1,Zürich\n-0.25,0,Genève\n"
TABLE = pd.DataFrame({"Wage": [1234.5, -0.25], "took_up": [True, False], "city": ["Zürich", "Genève"]})


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def assert_clean(path):
    columns = load(path, NEEDS).columns
    assert {name: column.values.tolist() for name, column in columns.items()} == {
        "wage": [1234.5, -0.25],
        "took_up": [1, 0],
        "city": [1, 0],
    }
    assert columns["took_up"].values.dtype.kind == "i"
    assert columns["city"].labels == {0: "Genève", 1: "Zürich"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(save, encoding, ending):
    assert_clean(save(CLEAN.replace("\n", ending).encode(encoding)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("ü", "u\u0308"),
        "sep=;\nwage;took_up;city\n1.234,5;1;Zürich\n−0,25;0;Genève",
        'Wage ,Took Up,CITY\n"1,234.50",TRUE,Zürich\n-.25,false,Genève\n',
        "Survey, wave 2, by city, final\n\nwage,took_up,city\n,,\n1234.5,1,Zürich\n \n-0.25,0,Genève\n\nSource: us,,\n",
        "wage,took_up,city\n1.2345E+03,1,Zürich,\n-0.25,0,Genève,\n",
        "wage,took_up,city\n1234.5,1,Zürich\nwage,took_up,city\n-0.25,0,Genève\n",
        ",wage,took_up,city,x,x\n0,1234.5,1,Zürich\n1,-0.25,0,Genève,a,b\n",
    ],
)
def test_layouts(save, text):
    assert_clean(save(text))


def test_compressed_and_typed_formats(save, tmp_path):
    assert_clean(str(save(gzip.compress(CLEAN.encode()), "DATA.CSV.GZ")))
    TABLE.set_index("city").to_parquet(tmp_path / "data.parquet")
    TABLE.to_stata(tmp_path / "data.dta", version=118)
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        pd.DataFrame({"wage": ["a codebook"]}).to_excel(writer, sheet_name="Notes")
        TABLE.to_excel(writer, sheet_name="Data", startrow=3, startcol=2, index=False)
    for ending in ["parquet", "dta"]:
        assert load(tmp_path / f"data.{ending}", {}).n == 2
    for ending in ["parquet", "dta", "xlsx"]:
        assert_clean(tmp_path / f"data.{ending}")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("y;x\n1,234;0,5\n", [1.234]),
        ("y;x\n1.234;0,5\n", [1234]),
        ('y,x\n"1,234",0.5\n', [1234]),
        ("y,x\n1.234,1\n", [1.234]),
        ("y;x\n1 234;1\n", [1234]),
        ("y,x\n0.30000000000000004,1\n", [0.1 + 0.2]),
        ("y,x\n9007199254740993,1\n", [2**53 + 1]),
        ("y,Y,x\n1,2,3\n", [1]),
    ],
)
def test_numbers(save, text, values):
    assert load(save(text), {"y": NUMBER, "x": Need()}).columns["y"].values.tolist() == values


def test_one_column(save):
    sample = load(save('y\n1,5\n""\n2,25\n\n'), {"y": NUMBER}, missing="drop")
    assert (sample.columns["y"].values.tolist(), sample.dropped) == ([1.5, 2.25], 1)


def test_na_is_missing_among_numbers_and_a_label_among_text(save):
    path = save("y,region,kids\n1,NA,None\nNA,EU,2\n.a,EU,2\n3,,2\n4,EU,1\n")
    with pytest.warns(UserWarning, match='"NA" is read as a label'):
        sample = load(path, dict.fromkeys(["y", "region", "kids"], Need()), missing="drop")
    assert (list(sample.index), sample.columns["y"].values.tolist()) == ([2, 6], [1, 4])
    assert sample.columns["region"].labels == {0: "EU", 1: "NA"}
    assert sample.columns["kids"].labels == {0: "1", 1: "2", 2: "None"}


def test_lookalike_labels_stay_apart(save):
    with pytest.warns(UserWarning, match='both "north" and "North."'):
        assert load(save("v\nnorth\nNorth.\n"), {}, cluster="v").clusters.tolist() == [1, 0]
    assert load(save("v\n01\n1\n01\n"), {}, cluster="v").clusters.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('y,x\n"1,234",1\n', '"1,234" in row 2 is 1234 with a thousands separator, or 1.234'),
        ("y;x\n1.234;1\n", "ambiguous"),
        ('y,x\n1.234,"1,2"\n', "ambiguous"),
        ("y;x\n1.5;1\n2,5;1\n", 'mixes decimal points and commas: "1.5" in row 2, but "2,5" in row 3'),
        ("y,x,note\n1,0,\n1,234,0,\n", "Row 3 has 4 cells, but the header has 3"),
        ('y,x\n1,"a\n2,b\n', "Row 2 has a quotation mark"),
        ("Title\n\ny,x\n1,1\n12%,1\n", '"12%" in row 5'),
        ("y,x\n1,1\n2\n", r"missing in 1 row \(3\)"),
        ("x,y\na,1\nb,\n", r"missing in 1 row \(3\)"),
        ("id,y,x\na,1,1\nTotal,1,1\n", "add up the others"),
        ("Title\nyy,x\n1,1\n", 'data.csv: The file has no column "y". Did you mean "yy"'),
        ("y,x,y\n1,1,1\n", '2 columns named "y"'),
        ("y,x\n", "no rows"),
        ("\n", "empty"),
        ("", "empty"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00\x81", "data.csv"),
    ],
)
def test_bad_text(save, content, message):
    with pytest.raises(DataError, match=message):
        load(save(content), {"y": NUMBER, "x": Need()})


def test_a_label_in_the_data_is_not_taken_for_the_header(save):
    with pytest.raises(DataError, match='no column "treated"'):
        load(save("y,arm\n1,treated\n0,control\n"), {"treated": Need()})


def test_one_column_does_not_serve_two_names(save):
    with pytest.raises(DataError, match='no column "Y"'):
        load(save("y,x\n1,2\n"), {"Y": NUMBER, "y": NUMBER})


@pytest.mark.parametrize("name", ["a.dta", "a.xlsx", "a.parquet", "a.csv.gz"])
def test_damaged_files(save, name):
    with pytest.raises(DataError, match="damaged"):
        load(save(CLEAN, name), NEEDS)


def test_bad_paths(save, tmp_path):
    for path, message in [
        (save(CLEAN).with_name("dta.csv"), 'no file.*Did you mean "data.csv"'),
        (save(CLEAN, "data.rds"), "unknown kind"),
        (tmp_path, "is a folder"),
    ]:
        with pytest.raises(DataError, match=message):
            load(path, NEEDS)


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


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real data are not beside the repository")
class TestRealFiles:
    def test_counts(self):
        assert load(SHARED / "kline_tamer_cells.csv", {"y_lcc": NUMBER}, counts="n").n == 7882

    def test_stata_agrees_with_pandas(self):
        expected = pd.read_stata(SHARED / "hosts.dta").select_dtypes("category")
        assert len(expected.columns)
        sample = load(SHARED / "hosts.dta", dict.fromkeys(expected, Need(allow_missing=True)))
        for name, column in sample.columns.items():
            assert np.isnan(column.values).tolist() == expected[name].isna().tolist()
            shown = [column.labels.get(code, code) for code in column.values if not np.isnan(code)]
            assert shown == expected[name].dropna().tolist()
