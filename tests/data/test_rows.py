"""No row of a text file is lost or invented."""

import numpy as np
import pytest

from policybounds.data import Need, load
from policybounds.errors import DataError

REGIONS = "region,y,n\nnorth,3,10\nsouth,4,12\neast,5,8\n"


@pytest.fixture
def read(tmp_path):
    def load_y(text, **options):
        path = tmp_path / "data.csv"
        path.write_text(text, encoding="utf-8")
        return load(path, {"y": Need(numeric=True)}, **options)

    return load_y


@pytest.mark.parametrize("gap", ["", '""', " "])
@pytest.mark.parametrize("place", [1, 2, 3])
def test_a_blank_line_in_a_file_of_one_column_is_missing(read, gap, place):
    lines = ["y", "1", "0"]
    lines.insert(place, gap)
    text = "\n".join(lines) + "\n"
    with pytest.raises(DataError, match=rf"missing in 1 row \({place + 1}\)"):
        read(text)
    sample = read(text, missing="drop")
    assert (sample.columns["y"].values.tolist(), sample.dropped) == ([1, 0], 1)


@pytest.mark.parametrize("last", ["south\n", "sou", "west", "New York", "west,1", "\nsouth"])
def test_a_last_row_cut_short_is_refused(read, last):
    with pytest.raises(DataError, match="may be cut short"):
        read(REGIONS + last, missing="drop")


@pytest.mark.parametrize(
    "text",
    [
        REGIONS + "west,,\n",
        REGIONS + "\nwest,,\n",
        REGIONS + "\nsouth,,\n",
        REGIONS + "\nwest\ncentre,1,1\n",
        "x,y\n1,1\n2,0\n\nNaN,\n",
    ],
)
def test_an_observation_without_values_is_missing(read, text):
    assert read(text, missing="drop").dropped == 1


@pytest.mark.parametrize(
    "notes",
    [
        "Source: census",
        "Source: census, 2020",
        "* provisional",
        "\nFigures are provisional\nand rounded",
        "Note: a,b,c,d",
    ],
)
def test_notes_are_skipped(read, notes):
    assert read(REGIONS + notes).columns["y"].values.tolist() == [3, 4, 5]


def test_text_below_a_column_of_numbers_is_a_note(read):
    assert read("y,x\n1,0\n5,1\nExported on Monday\n").n == 2


@pytest.mark.parametrize(
    "text",
    [
        REGIONS + "All,12,30\n",
        REGIONS + ",12,30\n",
        REGIONS + "All,,30\n",
        REGIONS + "\nAll,12,30\n\nSource: census\n",
        "region,y\nnorth,10\nsouth,20\nBoth,30\n",
        "y,n\n3,10\n4,12\n7,22\n",
        "y\n3\n4\n5\n12\n",
        ",region,y\n0,north,10\n1,south,25\n2,All,35\n",
        "id,y,d\n1,1,0\n2,1,0\n3,0,0\nAll,2,0\n",
        "region,y\na,3\nb,NA\nc,-7\nAll,-4\n",
        "region,y,share\na,1,0.33\nb,1,0.33\nc,1,0.33\nAll,3,1.00\n",
        "region,y,percent\na,1,33\nb,1,33\nc,1,33\nAll,3,100\n",
        "region;y\na;1.000,5\nb;2.000,25\nInsgesamt;3.000,8\n",
        "region,y,unused\na,1,5\nb,2,refused\nc,4,6\nAll,7,11\n",
    ],
)
def test_a_row_of_sums_is_refused_whatever_its_label(read, text):
    with pytest.raises(DataError, match=r"add up the others.*If it is an observation, move it up"):
        read(text, missing="drop")


@pytest.mark.parametrize(
    "text",
    [
        "year,region,y\n2020,a,20\n2020,b,45\n2020,Total,65\n",
        "region,y,n\na,0.2,30\nb,0.4,25\nOverall,0.29,55\n",
        "region,y,n\na,0.2,30\nb,0.4,25\nTotal (all regions),0.29,55\n",
        "region,y,rate\na,10,0.1\nb,20,0.4\nTOTAL US,30,0.3\n",
        "region,y,rate\na,10,0.1\nb,20,0.4\nU.S. total*,30,0.3\n",
        REGIONS + "All,12,30\na Preliminary,,\n",
        REGIONS + "Total,12,30\nMean,4,10\nN,3,3\n",
        "region,y\nTotal,15\na,1\nb,2\nc,3\nd,4\ne,5\n",
    ],
)
def test_a_labelled_total_is_refused_at_either_end_of_the_table(read, text):
    with pytest.raises(DataError, match="add up the others"):
        read(text)


def test_joined_files_have_no_row_for_the_second_header(read):
    assert read(2 * ("\N{BYTE ORDER MARK}" + REGIONS)).n == 6


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("arm,cured,y\nc,no,20\nc,yes,10\nt,no,20\nt,yes,50\n", [20, 10, 20, 50]),
        ("id,surgery,y\n1,total,3\n2,partial,5\n3,total,4\n", [3, 5, 4]),
        (REGIONS + "west,12,9\n", [3, 4, 5, 12]),
        ("region,y\na,0\nb,0\nc,0\n", [0, 0, 0]),
        ("region,y\na,0\nb,1\nc,0\nd,1\n", [0, 1, 0, 1]),
        ("region,y\na,5\nb,5\n", [5, 5]),
        ("region,y\na,-1\nb,1\nc,0\n", [-1, 1, 0]),
        ("region,y\na,-1\nb,1\nc,1\nd,1\n", [-1, 1, 1, 1]),
        ("region,y\na,1\nb,2\nc,4\n", [1, 2, 4]),
        ("region,y\na,10.01\nb,20.02\nc,30.12\n", [10.01, 20.02, 30.12]),
        ("y\n1\n2\n3\n", [1, 2, 3]),
    ],
)
def test_ordinary_last_rows_are_observations(read, text, values):
    assert read(text).columns["y"].values.tolist() == values


def test_a_long_column_of_rounded_values_of_both_signs_does_not_pass_for_summed(read):
    """The sum is 10 and the last value 11, well within what rounding 1,000 values could explain."""
    values = [*np.tile([-20, 20], 500), 10, 11]
    assert read("y\n" + "\n".join(map(str, values))).n == 1002


def test_a_full_row_that_starts_like_a_note_is_refused(read):
    with pytest.raises(DataError, match=r"Row 5 .* like a note"):
        read(REGIONS + "Note: revised,6,9\n")


@pytest.mark.parametrize(
    "text", ["region,y,n\nUnited States,12,30\nnorth,3,10\nsouth,4,12\neast,5,8\n", REGIONS + "All,4,30\n"]
)
def test_a_first_row_of_sums_and_a_margin_are_refused(read, text):
    with pytest.raises(DataError, match="seems to add up the others"):
        read(text)
