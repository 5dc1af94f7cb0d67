"""Frames of every dtype become the right numbers, and bad ones an error that names the remedy."""

from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import policybounds as pb
from designs.tables import LIPID
from policybounds.data import Need, load
from policybounds.errors import DataError

NUMBER = Need(numeric=True)


def column(values, need=NUMBER, **options):
    return load(pd.DataFrame({"y": values}), {"y": need}, **options).columns["y"]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float64"])
def test_plain_numbers_keep_their_dtype(dtype):
    assert column(np.array([0, 1, 300]).astype(dtype)).values.dtype == dtype


def as_nullable(array):
    mask = np.zeros(len(array), dtype=bool)
    if array.dtype.kind == "f":
        return pd.arrays.FloatingArray(array, mask)
    return pd.arrays.IntegerArray(array, mask)


def frame_over(arrays, wrap):
    """A frame whose columns and index are the memory of `arrays`."""
    columns = {name: wrap(array) for name, array in arrays.items()}
    return pd.DataFrame(columns, index=pd.Index(columns["row"], copy=False), copy=False)


TABLES_OVER = {
    "NumPy": lambda arrays: frame_over(arrays, np.asarray),
    "nullable": lambda arrays: frame_over(arrays, as_nullable),
    "Arrow columns": lambda arrays: frame_over(arrays, lambda array: pd.arrays.ArrowExtensionArray(pa.array(array))),
    "Arrow table": pa.table,
    "to_pandas": lambda arrays: SimpleNamespace(to_pandas=lambda: frame_over(arrays, np.asarray)),
}


@pytest.mark.parametrize("kind", TABLES_OVER)
@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_a_sample_outlives_changes_to_the_table(kind, dtype):
    arrays = {name: np.array([0, 1, 2], dtype=dtype) for name in ["y", "n", "w", "v", "row"]}
    sample = load(TABLES_OVER[kind](arrays), {"y": NUMBER}, counts="n", weights="w", cluster="v")
    for array in arrays.values():
        array[:] = 9
    for kept in [sample.columns["y"].values, sample.counts, sample.weights, sample.clusters, sample.index]:
        assert kept.tolist() == [0, 1, 2]


def test_a_problem_outlives_changes_to_the_frame():
    frame = LIPID.astype(float)
    problem = pb.Problem(pb.models.treatment_effects("y", "d", values=[0, 1], instrument="z"), frame, counts="n")
    frame.loc[:, "y"] = 1 - frame["y"]
    bounds = problem.bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx((0.391332, 0.779211), abs=1e-6)


DTYPES = ["bool", "boolean", "bool[pyarrow]", "object", "category", "Int8", "int32[pyarrow]", "Sparse[int]"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_flags_and_extension_integers_become_plain_integers(dtype):
    values = column(pd.Series([True, False, True]).astype(dtype)).values
    assert values.dtype.kind == "i"
    assert values.tolist() == [1, 0, 1]


@pytest.mark.parametrize("dtype", [*DTYPES[1:-1], "Float64", "double[pyarrow]", "Sparse[float]"])
def test_gaps_of_every_dtype_are_missing(dtype):
    series = pd.Series([True, None, False] if "bool" in dtype else [1, None, 0], dtype=dtype)
    np.testing.assert_array_equal(column(series, Need(numeric=True, allow_missing=True)).values, [1, np.nan, 0])
    assert column(series, missing="drop").values.tolist() == [1, 0]


def test_categoricals_and_decimals_of_numbers_are_numbers():
    assert column(pd.Categorical([2.5, 10, 2.5], categories=[10, 2.5])).values.tolist() == [2.5, 10, 2.5]
    assert column([Decimal("0.1"), Decimal(2)]).values.tolist() == [0.1, 2]


@pytest.mark.parametrize("dtype", ["object", "string", "string[pyarrow]", pd.ArrowDtype(pa.string())])
def test_text_is_coded_alphabetically_and_na_is_a_label(dtype):
    text = column(pd.Series(["None", "NA", "EU", "NA"], dtype=dtype), Need())
    assert (text.values.tolist(), text.labels, text.is_text) == ([2, 1, 0, 1], {0: "EU", 1: "NA", 2: "None"}, True)


def test_categories_keep_their_order():
    grades = column(pd.Categorical(["high", "low"], categories=["low", "mid", "high"]), Need())
    assert (grades.values.tolist(), grades.labels) == ([2, 0], {0: "low", 1: "mid", 2: "high"})
    bins = column(pd.cut([11, 3], [2, 10, 20]), Need())
    assert (bins.values.tolist(), bins.labels) == ([1, 0], {0: "(2, 10]", 1: "(10, 20]"})


def test_counts_weights_and_clusters_follow_the_rows_that_are_kept():
    frame = pd.DataFrame(
        {"y": [1, np.nan, 3, 4], "n": [2.0, 5, 0, 0.07 * 100], "w": [0, 1, 2, 3], "v": list("bacb"), "unused": np.nan},
        index=list("pqrs"),
    )
    before = frame.copy()
    sample = load(frame, {"y": NUMBER}, counts="n", weights="w", cluster="v", missing="drop")
    assert list(sample.columns) == ["y"]
    assert (list(sample.index), sample.dropped, sample.n) == (["p", "r", "s"], 1, 9)
    assert sample.counts.dtype == np.int64
    assert sample.masses().tolist() == [0, 0, 21]
    assert sample.clusters.tolist() == [0, 1, 0]
    pd.testing.assert_frame_equal(frame, before)


def test_no_needs_and_to_pandas():
    assert load(pa.table({"n": [2, 3]}), {}, counts="n").n == 5
    assert load(pd.DataFrame({"y": [1, 2]}), {}).n == 2


def test_infinities_pass_where_allowed():
    assert column([1, np.inf], Need(numeric=True, allow_infinite=True)).values.tolist() == [1, np.inf]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"Y": [1]}, {}, 'no column "y". Did you mean "Y"'),
        ({"y": []}, {}, "no rows"),
        ({"y": [1, None, 2, None]}, {}, r'missing in 2 rows \(1, 3\): 2 in "y".*missing="drop"'),
        ({"y": [1] + [None] * 4}, {}, r"4 rows \(first: 1, 2, 3\)"),
        ({"y": [None, None]}, {"missing": "drop"}, "Every row has a missing value"),
        ({"y": [1]}, {"missing": "omit"}, 'Use "raise" or "drop"'),
        ({"y": [1, -np.inf]}, {"missing": "drop"}, r'"y" is infinite in 1 row \(1\)'),
        ({"y": ["1", "refused", 2]}, {}, r'"refused" in 1 row \(1\)'),
        ({"y": ["1", "2"]}, {}, "stored as text.*to_numeric"),
        ({"y": pd.to_datetime(["2020-01-01"])}, {}, "must hold numbers"),
        ({"y": [1j]}, {}, "must hold numbers"),
        ({"y": [[1], [2]]}, {}, "lists"),
        ({"y": [1, 2], "n": [1, 0.5]}, {"counts": "n"}, 'weights="n"'),
        ({"y": [1, 2], "n": [1, -9]}, {"counts": "n"}, r"count cannot be negative.*1 row \(1\).*-9"),
        ({"y": [1, 2], "n": [1, 1e19]}, {"counts": "n"}, "add up to more"),
        ({"y": [1, 2], "w": [1, -1]}, {"weights": "w"}, "weight cannot be negative"),
        ({"y": [1, 2], "w": [0, 0]}, {"weights": "w"}, "Every weight"),
        ({"y": [1, 2], "n": [1, 0], "w": [0, 1]}, {"counts": "n", "weights": "w"}, "sample is empty"),
        ({"y": [1, 2], "v": [1, np.inf]}, {"cluster": "v"}, '"v" is infinite'),
        ({"y": [1, 2], "v": ["a", None]}, {"cluster": "v"}, '1 in "v"'),
        ({"y": [1, 2]}, {"weights": np.ones(2)}, "weights= takes the name of one column"),
    ],
)
def test_bad_tables(table, options, message):
    with pytest.raises(DataError, match=message):
        load(pd.DataFrame(table), {"y": NUMBER}, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), '2 columns named "y"'),
        (pd.DataFrame({"y": [1], "x": [2]}).set_index("y"), "reset_index"),
        (pd.DataFrame({("y", "mean"): [1]}), "several levels"),
        ({"y": [1]}, "not a dict"),
        (pa.chunked_array([[1]]), "not a ChunkedArray"),
    ],
)
def test_bad_shapes(data, message):
    with pytest.raises(DataError, match=message):
        load(data, {"y": NUMBER})


def test_weights_that_cannot_be_added_are_refused():
    table = pd.DataFrame({"y": [0, 1], "w": [1e308, 1e308]})
    with pytest.raises(DataError, match="too large to add up"):
        load(table, {"y": Need()}, weights="w")
