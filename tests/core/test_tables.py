import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastsmooth._data.tables import Schema, read_table

VALUES = np.arange(12.0).reshape(4, 3)
NAMED = dict(zip("abc", VALUES.T, strict=True))
PIECES = ["v", None], ["u", "v"]
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(
    "X",
    [
        VALUES.tolist(),
        VALUES.astype(">f4"),
        np.asfortranarray(VALUES, dtype=np.int64),
        pd.DataFrame(NAMED).convert_dtypes(),
        pd.DataFrame(NAMED).convert_dtypes(dtype_backend="pyarrow"),
        pl.DataFrame(NAMED),
    ],
)
def test_blocks_and_columns_are_float64(X, mixed):
    table = read_table(X, mixed=mixed)
    assert table.shape == (4, 3)
    assert table.complete_rows("raise") is None
    assert_array_equal(table.block(1, 3), VALUES[1:3], strict=True)
    assert_array_equal(table.block(0, 4, out=np.empty((3, 4)).T), VALUES, strict=True)
    assert_array_equal(table.column(1), VALUES[:, 1], strict=True)


def test_a_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", VALUES.astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(read_table(X).source, X)


def test_bad_values_are_counted():
    X = VALUES.copy()
    X[1, :2] = np.nan
    with pytest.raises(ValueError, match=r'X has 2 missing.*nan_policy="omit"'):
        read_table(X).complete_rows("raise")
    assert_array_equal(read_table(X).complete_rows("omit"), [True, False, True, True])
    X[0, 0] = np.inf
    with pytest.raises(ValueError, match="X has 1 infinite"):
        read_table(X).complete_rows("omit")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 2)), "no rows"),
        (np.empty((2, 0)), "no columns"),
        (np.ones((2, 2, 2)), "shape"),
        (pd.DataFrame(VALUES, columns=["a", "a", "b"]), "repeats"),
        (pl.DataFrame({"a": pl.Series(VALUES)}), r"X\['a'\] holds several values in a row"),
    ],
)
def test_bad_shapes_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        read_table(X)


@frames
def test_new_frames_are_matched_by_name(frame):
    schema = read_table(frame(NAMED)).schema
    shuffled = frame({"extra": list("wxyz")} | dict(reversed(NAMED.items())))
    assert_array_equal(schema.read(shuffled).block(0, 4), VALUES)
    assert_array_equal(schema.read(VALUES[0]).block(0, 1), VALUES[:1])
    with pytest.raises(ValueError, match=r"lacks the column.*'b', 'c'"):
        schema.read(frame({"a": [1.0]}))
    with pytest.raises(ValueError, match="2 column"):
        schema.read(VALUES[:, :2])


@pytest.mark.parametrize(
    "X",
    [
        *(
            pd.DataFrame({"c": ["v", None, "u", "v"]}, dtype=dtype)
            for dtype in ("category", "string", object)
        ),
        *(
            pl.DataFrame({"c": ["v", None, "u", "v"]}, schema={"c": dtype})
            for dtype in (pl.Categorical, pl.String, pl.Enum(["v", "u"]))
        ),
        pa.table({"c": ["v", None, "u", "v"]}),
        pa.table({"c": pa.chunked_array([pa.array(p).dictionary_encode() for p in PIECES])}),
    ],
)
def test_categories_become_codes(X):
    with pytest.raises(TypeError, match=r"X\['c'\] holds text or categories"):
        read_table(X)
    table = read_table(X, mixed=True)
    assert_array_equal(table.column(0), [1, np.nan, 0, 1])
    schema = Schema.from_state(table.schema.state())
    assert_array_equal(schema.read(X[:1]).column(0), [1])
    assert_array_equal(schema.read([["v"], ["u"]]).column(0), [1, 0])
    assert_array_equal(schema.read(pd.DataFrame({"c": ["w", "u"]})).column(0), [-1, 0])
    with pytest.raises(TypeError, match="3, but the fit's categories are of another type"):
        schema.read(pd.DataFrame({"c": [3]}))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": pd.Categorical([3, 1, 2])}),
        pl.DataFrame({"c": ["w", "u", "v"]}, schema={"c": pl.Enum(["w", "v", "u"])}),
        pa.table({"c": pa.array([3, 1, 2]).dictionary_encode()}),
    ],
)
def test_declared_categories_are_known_though_no_row_holds_them(X):
    assert_array_equal(read_table(X[:2], mixed=True).schema.read(X).column(0), [2, 0, 1])


@pytest.mark.parametrize("X", [2**60 + np.arange(3), np.arange(5, 8).astype("M8[s]")])
def test_times_and_huge_integers_start_at_an_origin(X):
    table = read_table(X, mixed=True)
    assert_array_equal(table.column(0), [0, 1, 2])
    assert_array_equal(table.schema.read(X[1:]).column(0), [1, 2])
