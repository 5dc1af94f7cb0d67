"""Single precision reads as it was typed, and long codes never merge."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import policybounds as pb
from policybounds.data import Need, load
from policybounds.errors import DataError

GAPS_ALLOWED = Need(numeric=True, allow_missing=True)
TYPED = [0.1, 0.3, 7.0, np.nan]
SINGLE = np.array(TYPED, dtype="float32")
NARROW_COLUMNS = {
    "float32": SINGLE,
    "float16": np.array(TYPED, dtype="float16"),
    "big-endian": SINGLE.astype(">f4"),
    "nullable": pd.array(SINGLE, dtype="Float32"),
    "Arrow": pd.array(SINGLE, dtype="float32[pyarrow]"),
    "Arrow float16": pd.arrays.ArrowExtensionArray(pa.array(np.array(TYPED, dtype="float16"), from_pandas=True)),
    "Arrow dictionary": pd.arrays.ArrowExtensionArray(pa.array(SINGLE, from_pandas=True).dictionary_encode()),
    "categorical": pd.Categorical(SINGLE),
    "sparse": pd.arrays.SparseArray(SINGLE),
    "object": pd.Series(list(SINGLE), dtype=object),
}


def assert_as_typed(data):
    np.testing.assert_array_equal(load(data, {"x": GAPS_ALLOWED}).columns["x"].values, np.array(TYPED), strict=True)
    assert load(data, {}, weights="x", missing="drop").weights.tolist() == TYPED[:-1]


@pytest.mark.parametrize("kind", NARROW_COLUMNS)
def test_narrow_floats_read_as_typed(kind):
    assert_as_typed(pd.DataFrame({"x": NARROW_COLUMNS[kind]}))


def test_narrow_floats_in_files_read_as_typed(tmp_path):
    frame = pd.DataFrame({"x": SINGLE})
    frame.to_parquet(tmp_path / "data.parquet")
    frame.to_stata(tmp_path / "data.dta")
    for data in [tmp_path / "data.parquet", tmp_path / "data.dta", pa.table(frame)]:
        assert_as_typed(data)


def test_every_decimal_of_six_digits_survives_single_precision():
    random = np.random.default_rng(0)
    digits = random.integers(-999_999, 999_999, size=10_000)
    powers = random.integers(-30, 30, size=10_000)
    typed = [float(f"{digit}e{power}") for digit, power in zip(digits, powers, strict=True)]
    frame = pd.DataFrame({"x": np.array(typed, dtype="float32")})
    assert load(frame, {"x": Need()}).columns["x"].values.tolist() == typed


def test_a_model_compares_single_precision_as_typed():
    model = pb.Model()
    model.objective(model.observed("x") <= 0.1)
    frame = pd.DataFrame({"x": pd.array([0.1, 0.1, 0.2, 0.3, None], dtype="Float32")})
    bounds = pb.Problem(model, frame, missing="drop").bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx((0.5, 0.5))


CODES = [2**53 + 1, 2**53, 2**53 + 1]
WITH_GAP = [*CODES, None]
CODE_COLUMNS = {
    "int64": np.array(CODES),
    "uint64": np.array([2**64 - 1, 2**64 - 2, 2**64 - 1], dtype="uint64"),
    "negative": np.array([-(2**53), -(2**53) - 1, -(2**53)]),
    "nullable": pd.array(WITH_GAP, dtype="Int64"),
    "Arrow": pd.array(WITH_GAP, dtype="int64[pyarrow]"),
    "Arrow dictionary": pd.arrays.ArrowExtensionArray(pa.array(WITH_GAP).dictionary_encode()),
    "object": pd.Series(WITH_GAP, dtype=object),
    "NumPy objects": pd.Series([*np.array(CODES), None], dtype=object),
    "beyond any float": pd.Series([10**400 + 1, 10**400, 10**400 + 1], dtype=object),
    "decimal": [*map(Decimal, CODES), None],
    "categorical": pd.Categorical.from_codes([1, 0, 1, -1], categories=[2**53, 2**53 + 1]),
}


def assert_kept_apart(data):
    assert load(data, {}, cluster="code", missing="drop").clusters.tolist() == [1, 0, 1]
    with pytest.raises(DataError, match=r'"code" has -?\d+, which has too many digits.*make them text'):
        load(data, {"code": Need()}, missing="drop")


@pytest.mark.parametrize("kind", CODE_COLUMNS)
def test_long_codes_in_frames(kind):
    assert_kept_apart(pd.DataFrame({"code": CODE_COLUMNS[kind]}))


def test_long_codes_in_arrow_tables(tmp_path):
    table = pa.table({"code": WITH_GAP})
    pyarrow.parquet.write_table(table, tmp_path / "data.parquet")
    assert_kept_apart(table)
    assert_kept_apart(tmp_path / "data.parquet")


@pytest.mark.parametrize("gap", ["", ",0\n"])
@pytest.mark.parametrize("code", ["900719925474099{}", "1234567890123456789012{}", '"9,007,199,254,740,99{}"'])
def test_long_codes_in_text_files(tmp_path, code, gap):
    rows = [f"{code.format(digit)},0\n" for digit in (3, 2, 3)]
    (tmp_path / "data.csv").write_text("code,y\n" + "".join(rows) + gap)
    assert_kept_apart(tmp_path / "data.csv")


def test_long_codes_as_text_can_be_compared():
    model = pb.Model()
    y, code = model.observed("y", "code")
    model.objective(y, where=code == str(2**53 + 1))
    frame = pd.DataFrame({"y": [0, 1], "code": [2**53, 2**53 + 1]}).astype({"code": "string"})
    bounds = pb.Problem(model, frame).bounds()
    assert (bounds.lower, bounds.upper) == pytest.approx((1, 1))


def test_large_numbers_that_floats_hold_are_kept():
    large = [2**53, 10**18, -(2**63)]
    assert load(pd.DataFrame({"x": large}), {"x": Need()}).columns["x"].values.tolist() == large


@pytest.mark.parametrize(("code", "dtype"), [(2**53, "float64"), (2**24, "float32")])
def test_clusters_that_may_have_merged_already_draw_a_warning(code, dtype):
    with pytest.warns(UserWarning, match="may have merged"):
        load(pd.DataFrame({"code": np.array([code, code + 1], dtype=dtype)}), {}, cluster="code")
