"""The labels of `by`: which group each row is in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import frozen, is_missing, unwrap
from fastsmooth._data.categories import codes_in_any_order, is_categorical
from fastsmooth._data.checks import check_lengths
from fastsmooth._data.frames import frame_columns, library_of, refuse_lazy
from fastsmooth._runtime.compile import Ints


class Labels(NamedTuple):
    """The sorted distinct labels, and each row's position among them; −1 if it has no label."""

    distinct: NDArray[Any]
    codes: Ints

    @classmethod
    def read(cls, by: Any) -> "Labels":
        """From one column of labels; or a frame or list of several, whose rows become tuples."""
        refuse_lazy(by, "by")
        columns = frame_columns(by, "by")
        several = isinstance(by, list) and by and all(getattr(c, "shape", ()) for c in by)
        each = list(map(_of_column, columns.values() if columns else by if several else [by]))
        for other in each[1:]:
            check_lengths("by[0]", each[0].codes.size, "each column of by", other.codes.size)
        distinct, codes = each[0] if len(each) == 1 else _combined(each)
        return cls(frozen(distinct), frozen(codes))


def positions_among(groups: NDArray[Any], labels: NDArray[Any]) -> Ints:
    """Where each of some labels is among the sorted groups, or −1."""
    if groups.dtype.kind in "mM" and labels.dtype.kind == "O":
        try:
            labels = as_objects([_start_if_period(label) for label in labels])
            labels = unwrap(labels, "by", iso_text=groups.dtype.kind == "M")[0]
        except (TypeError, ValueError):
            return np.full(labels.size, -1)
    if groups.dtype.kind == labels.dtype.kind == "f":
        with np.errstate(over="ignore"):
            labels = labels.astype(groups.dtype)  # so that 0.1 finds the float32 that prints so
    if groups.dtype.kind == labels.dtype.kind != "O":
        places = np.minimum(np.searchsorted(groups, labels), groups.size - 1)
        return np.where(groups[places] == labels, places, -1)
    known = {label: place for place, label in enumerate(groups.tolist())}
    places = np.array([known.get(label, -1) for label in labels.tolist()], np.int64)
    if (places < 0).any() and _are_rows([*groups, *labels]):
        return _positions_of_rows(groups, labels)
    return places


def _start_if_period(label: Any) -> Any:
    """A pandas column of periods is read as their starts, so one period must be too."""
    return label.start_time if type(label).__name__ == "Period" else label


def _are_rows(labels: list[Any]) -> bool:
    """Whether these are tuples of one length, as the rows of several columns are."""
    return all(isinstance(label, tuple) and len(label) == len(labels[0]) > 0 for label in labels)


def _positions_of_rows(groups: NDArray[Any], labels: NDArray[Any]) -> Ints:
    """Tuples matched a column at a time, since one date has many types that hash apart."""
    of_groups, of_labels = [], []
    for known, wanted in zip(zip(*groups, strict=True), zip(*labels, strict=True), strict=True):
        distinct, codes = _of_column(known)
        of_groups.append(codes)
        of_labels.append(positions_among(distinct, as_objects(wanted)))
    places = {row: place for place, row in enumerate(zip(*of_groups, strict=True))}
    return np.array([places.get(row, -1) for row in zip(*of_labels, strict=True)], np.int64)


def column_of(groups: NDArray[Any], key: Any) -> int:
    """The position of the group with a label."""
    is_plain = isinstance(key, int | float | np.number | np.datetime64)
    (column,) = positions_among(groups, np.array([key]) if is_plain else as_objects([key]))
    if column < 0:
        raise KeyError(f"no group has the label {key!r}; the fit's groups lists them")
    return int(column)


def columns_of(groups: NDArray[Any], by: Any, size: int) -> Ints:
    """The group of each of so many points, or −1 if its label is missing. One label serves all."""
    is_one_row = _are_rows([groups[0], by]) and not any(isinstance(part, tuple) for part in by)
    if is_one_row or isinstance(by, str | bytes) or not hasattr(by, "__len__"):
        return np.full(size, columns_of(groups, [by], 1)[0])
    distinct, codes = Labels.read(by.ravel() if isinstance(by, np.ndarray) else by)
    check_lengths("x_new", size, "by", codes.size)
    columns = positions_among(groups, distinct)
    if (unknown := distinct[columns < 0]).size:
        raise ValueError(
            f"by has {unknown.size} label(s) that the fit has no group for, such as "
            f"{unknown[0]}; leave those points out"
        )
    return np.append(columns, -1)[codes]


def as_objects(items: Any) -> NDArray[Any]:
    """An array of one axis, even if the items are tuples."""
    return np.fromiter(items, object, len(items))


def _of_column(by: Any) -> Labels:
    if library_of(by) == "xarray":
        by = by.data
    if isinstance(by, str | bytes) or not hasattr(by, "__len__") or getattr(by, "ndim", 1) == 0:
        raise TypeError(f"by must hold one label for each row; got {by!r}. Pass the column itself")
    if isinstance(by, np.ndarray) and by.ndim > 1:
        if by.shape[1:] != (1,):
            raise ValueError(f"by must have shape (n,); got {by.shape}. Pass several as a frame")
        by = by[:, 0]
    if not (isinstance(by, list | tuple) or is_categorical(by) or _holds_objects(by)):
        return _of_numbers(unwrap(by, "by")[0])
    try:
        codes, found = codes_in_any_order(by)
    except TypeError as error:
        raise TypeError(f"by must hold labels such as numbers, text or dates: {error}") from error
    # As in a frame, a row of several labels is missing if one is. Each NaN would be a group.
    whole = [not (isinstance(each, tuple) and any(map(is_missing, each))) for each in found]
    places = np.full(len(found) + 1, -1)
    kept = np.flatnonzero(whole)
    distinct, places[kept] = _in_order(as_objects(found)[kept])
    return Labels(distinct, places[codes])


def _holds_objects(by: Any) -> bool:
    return str(getattr(by, "dtype", "")).lower().startswith(("object", "|s", "interval", "binary"))


def _in_order(found: NDArray[Any]) -> Labels:
    """The labels of some distinct objects: as numbers or dates, if that is what they are."""
    try:
        return _of_numbers(unwrap(found, "by")[0])
    except TypeError:
        pass
    try:
        order = found.argsort()
    except TypeError:  # of several types, or of one that has no order
        order = np.array([f"{type(label).__name__} {label}" for label in found]).argsort()
    return Labels(found[order], order.argsort())


def _of_numbers(array: NDArray[Any]) -> Labels:
    values = np.ma.getdata(array)
    missing = np.ma.getmask(array) | (values != values if values.dtype.kind in "fmM" else False)
    if np.any(missing):
        distinct, present = _of_numbers(values[~missing])
        codes = np.full(values.size, -1)
        codes[~missing] = present
        return Labels(distinct, codes)
    if values.dtype.kind in "iu" and values.size:
        low, high = values.min(), values.max()
        if int(high) - int(low) < 4 * values.size:  # a table is many times quicker than a sort
            offsets = np.subtract(values, low, dtype=np.int64, casting="unsafe")
            seen = np.zeros(int(high) - int(low) + 1, bool)
            seen[offsets] = True
            codes = offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
            return Labels(np.flatnonzero(seen).astype(values.dtype) + low, codes)
    return Labels(*np.unique(values, return_inverse=True))


def _combined(each: list[Labels]) -> Labels:
    codes = np.column_stack([labels.codes for labels in each])
    whole = (codes >= 0).all(axis=1)
    rows, places = np.unique(codes[whole], axis=0, return_inverse=True)
    parts = (labels.distinct[own] for labels, own in zip(each, rows.T, strict=True))
    columns = [part if part.dtype.kind in "mM" else part.tolist() for part in parts]
    combined = np.full(len(codes), -1)
    combined[whole] = places.ravel()
    return Labels(as_objects(list(zip(*columns, strict=True))), combined)
