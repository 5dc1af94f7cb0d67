"""Files as people save them give the clean file's values, or an error that names the cause."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from policybounds.data import Need, load
from policybounds.errors import DataError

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
        ("y,x\n9007199254740992,1\n", [2**53]),
        ("y,x\n+1,1\n-2,1\n", [1, -2]),
        ("y;x\n1.234;1\n" + "0,5;1\n" * 200, [1234] + [0.5] * 200),
        ("y;x\n" + "0,5;1\n" * 200 + "1.234;1\n", [0.5] * 200 + [1234]),
        ("y,Y,x\n1,2,3\n", [1]),
    ],
)
def test_numbers(save, text, values):
    assert load(save(text), {"y": NUMBER, "x": Need()}).columns["y"].values.tolist() == values


def test_a_comma_in_a_file_of_one_column_is_a_decimal_mark(save):
    assert load(save("y\n1,5\n2,25\n"), {"y": NUMBER}).columns["y"].values.tolist() == [1.5, 2.25]


def test_quoted_cells_keep_their_separators_and_lines(save):
    path = save('y, x\n1, "a, ""b"""\n2,"c\nd" \n7,5" nail\n')
    assert load(path, {"x": Need()}).columns["x"].labels == {0: '5" nail', 1: 'a, "b"', 2: "c\nd"}


def test_rows_keep_their_order_and_numbers_in_a_long_uneven_file(save):
    """The file is longer than the blocks that Arrow reads at a time."""
    lines = [f'{k},"two\nlines",x' if k % 1000 else f"{k},short" for k in range(150_000)]
    sample = load(save("Title\n\ny,a,b\n" + "\n".join(lines)), {"y": NUMBER})
    np.testing.assert_array_equal(sample.columns["y"].values, np.arange(150_000))
    np.testing.assert_array_equal(sample.index, np.arange(150_000) + 4)


def test_na_is_missing_among_numbers_and_a_label_among_text(save):
    path = save("y,region,kids\n1,NA,None\nNA,EU,2\n.a,EU,2\n3,,2\n4,EU,1\n")
    with pytest.warns(UserWarning, match='"NA" is read as a label'):
        sample = load(path, dict.fromkeys(["y", "region", "kids"], Need()), missing="drop")
    assert (list(sample.index), sample.columns["y"].values.tolist()) == ([2, 6], [1, 4])
    assert sample.columns["region"].labels == {0: "EU", 1: "NA"}
    assert sample.columns["kids"].labels == {0: "1", 1: "2", 2: "None"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("NORTH", "north"),
        ("north", "north."),
        ("U.S.", "US"),
        ("north east", "north-east"),
        ("north - east", "northeast"),
        ("don't know", "dont know"),
        ("Korea (Rep.)", "Korea, Rep."),
        ("wave 1", "wave_1"),
        ("1 - 2", "1-2"),
    ],
)
def test_labels_that_differ_only_in_case_or_punctuation_are_refused(tmp_path, one, other):
    table = pd.DataFrame({"v": [one, other], "x": 0})
    table.to_csv(tmp_path / "data.csv", index=False)
    table.to_stata(tmp_path / "data.dta")
    table.to_parquet(tmp_path / "data.parquet")
    for path in tmp_path.iterdir():
        with pytest.raises(DataError, match=re.escape(f'both "{one}" and "{other}"')):
            load(path, {"v": Need()})
    assert len(load(table, {"v": Need()}).columns["v"].labels) == 2


def test_signs_and_marks_within_numbers_set_labels_apart(tmp_path):
    labels = ["A", "A+", "A-", "A*", "<5", ">5", "5", "-5", ".5", "5%", "1.5", "15", "1-2", "12", "1 2", "1/2"]
    labels += ["(0,5]", "[0,5)", "t-1", "t1", "?", "-", "1, 2", "1: 2"]
    pd.DataFrame({"v": labels, "x": 0}).to_csv(tmp_path / "data.csv", index=False)
    column = load(tmp_path / "data.csv", {"v": Need()}).columns["v"]
    assert [column.labels[code] for code in column.values] == labels


def test_codes_with_leading_zeros_stay_apart(save):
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
        ("y,x\n2\n1,1\n", r"missing in 1 row \(2\)"),
        ("y,x\n1,Zürich\n2,\n", r"missing in 1 row \(3\)"),
        ("y,x\n1,a\n2,#DIV/0!\n", r"missing in 1 row \(3\)"),
        ('y,x\n1,a\n2,"b\n3,"c\n4,d\n', "Row 3 has a quotation mark"),
        ("y,x\n1,1\n0x10,1\n", '"0x10" in row 3'),
        ("y,x\n" + "1,1\n" * 200 + "--1,1\n", '"--1" in row 202'),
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


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.sas7bdat", "a.xpt", "a.xlsx", "a.parquet", "a.csv.gz"])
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
