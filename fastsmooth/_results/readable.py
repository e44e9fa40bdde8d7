"""The members of a fit that read its curves, in the user's units. See docs/reading.md."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.arrays import as_floats
from fastsmooth._data.checks import present_points
from fastsmooth._data.groups import GroupedData
from fastsmooth._results.curve import Curve
from fastsmooth._results.parts import NoCurveError, Parts
from fastsmooth._results.peaks import find_peaks
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.options import confidence_level, whole_number


class Readable(Parts):
    """What a fit answers about its curves, beyond their values."""

    @property
    @abstractmethod
    def criterion(self) -> str | None:
        """The rule that chose the smoothness; None if it was given."""

    @abstractmethod
    def _reading(self, column: int) -> Curve:
        """The curve in a column that has rows."""

    def integrate(self, a: ArrayLike, b: ArrayLike) -> tuple[Any, Any]:
        """The area under the curve from a to b, and its standard error.

        Parameters
        ----------
        a, b : array_like
            Limits of the same kind as x, which broadcast together. NaN gives NaN.

        Returns
        -------
        value, se : float or ndarray
            In units of y times x (seconds, for times), with a last axis for many curves. `se`
            includes the bias of smoothing. For a fit without bands it is NaN, with a warning.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, np.pi, 2000)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 2000)
        >>> np.round(fs.smoothing_spline(x, y).integrate(0, np.pi), 2)
        array([1.99, 0.01])
        """
        starts, ends = (self._data.axis.positions(*limit) for limit in ((a, "a"), (b, "b")))
        if np.isinf(starts).any() or np.isinf(ends).any():
            raise ValueError("a or b is infinite; integrate between finite limits")
        starts, ends = np.broadcast_arrays(starts, ends)
        shape, limits = starts.shape, np.stack((starts.ravel(), ends.ravel()))
        present_points(limits.ravel())
        present = ~np.isnan(limits).any(axis=0)
        found = np.full((2, np.count_nonzero(present), self._data.n_curves), np.nan)
        for column, curve in self._noting_no_bands("se is") if found.size else ():
            found[..., column] = curve.integrate(*limits[:, present])
        value, se = (self._placed(values, present, shape) for values in found)
        return value, se

    def solve(self, y: ArrayLike, level: float = 0.95) -> NDArray[Any]:
        """Where the curve equals y, within the data's range or one cycle of a periodic fit.

        Parameters
        ----------
        y : float or array_like
            One value, or one for each of many curves.
        level : float
            The coverage of each interval, between 0 and 1.

        Returns
        -------
        structured ndarray
            A row for each crossing, in order, with fields ``x``, ``lower`` and ``upper`` of the
            kind of x. The interval is the stretch about x where `band` holds y; one that reaches
            an end of the data is open on that side. For a fit without bands the limits are NaN,
            with a warning. Many curves add a first field, ``curve`` or ``group``.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> dose = np.linspace(0, 10, 200)
        >>> effect = 1 / (1 + np.exp(4 - dose)) + np.random.default_rng(0).normal(0, 0.05, 200)
        >>> (half,) = fs.smoothing_spline(dose, effect).solve(0.5)
        >>> bool(half["lower"] < 4 < half["upper"])
        True
        """
        level, m = confidence_level(level), self._data.n_curves
        targets = as_floats(y, "y")
        if targets.shape not in ((), (m,)):
            each = f", or one for each of the {m} curves" if self._data.many else ""
            raise ValueError(f"y must be one number{each}; got shape {targets.shape}")
        targets = np.broadcast_to(targets, m)
        if not np.isfinite(targets[self._places[:, 0] >= 0]).all():
            raise ValueError("y must be finite")
        curves = self._noting_no_bands("lower and upper are")
        return self._table({j: curve.solve(targets[j], level) for j, curve in curves})

    def peaks(self, level: float = 0.95) -> NDArray[Any]:
        """The maxima that noise does not explain: those with a clear fall on both sides.

        Parameters
        ----------
        level : float
            The chance of finding none on a flat or monotone curve, and the coverage of each
            interval.

        Returns
        -------
        structured ndarray
            A row for each peak, in order: its place ``x`` between ``lower`` and ``upper``, all of
            the kind of x, and the curve's ``height`` there. Many curves add a first field,
            ``curve`` or ``group``.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 10, 1000)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 1000)
        >>> fs.smoothing_spline(x, y).peaks()["x"].round()
        array([2., 8.])
        """
        return self._extremes(level, 1)

    def troughs(self, level: float = 0.95) -> NDArray[Any]:
        """The minima that noise does not explain, as `peaks` gives the maxima.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 10, 1000)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 1000)
        >>> fs.smoothing_spline(x, y).troughs()["height"].round()
        array([-1.])
        """
        return self._extremes(level, -1)

    def sample(self, x_new: ArrayLike, size: int, rng: Any = None) -> Floats:
        """Plausible curves, whose spread at each point is that of `band`.

        Any figure computed from each of them shows, by its scatter, how well it is known.

        Parameters
        ----------
        x_new : array_like
            Where to evaluate them.
        size : int
            How many to draw.
        rng : int or numpy.random.Generator, optional
            The source of randomness. One seed and size give the same curves at any points.

        Returns
        -------
        ndarray
            `size` results shaped as ``fit(x_new)``, on a first axis. Many curves are drawn
            independently of one another.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 6, 500)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 500)
        >>> first, second = fs.smoothing_spline(x, y).sample([1, 2], 1000, rng=0).T
        >>> bool(np.std(second - first) < 0.1)
        True
        """
        size, rng, m = whole_number(size, "size"), np.random.default_rng(rng), self._data.n_curves
        x, present, shape = self._points(x_new)
        refuse_oversize((size, *shape, m), "draw fewer curves, or pass fewer points")
        draws = np.full((size, int(np.prod(shape)), m), np.nan)
        if x.size and size:
            points = slice(None) if present is None else present
            for column, values in self._needing_bands(lambda curve: curve.sample(x, size, rng)):
                draws[:, points, column] = values.T
        return draws.reshape(size, *shape, *([m] if self._data.many else []))

    def _extremes(self, level: float, sign: int) -> NDArray[Any]:
        level, is_chosen = confidence_level(level), self.criterion is not None
        found = self._needing_bands(lambda curve: find_peaks(curve, level, sign, is_chosen))
        return self._table(dict(found), "height")

    def _readings(self) -> Iterator[tuple[int, Curve]]:
        self._first_part()
        return ((j, self._reading(j)) for j in np.flatnonzero(self._places[:, 0] >= 0).tolist())

    def _noting_no_bands(self, what: str, must_have_some: bool = False) -> Iterator[Any]:
        """Each curve with its column; and at the end, a warning if some had no bands."""
        count, reasons = 0, []
        for column, curve in self._readings():
            count += 1
            reasons += [curve.why_no_bands] if curve.why_no_bands else []
            yield column, curve
        if must_have_some and len(reasons) == count:
            raise NoCurveError(reasons[0])
        if reasons:
            some = f" for {len(reasons)} of {count} curves" if self._data.many else ""
            warnings.warn(f"{what} missing{some}: {reasons[0]}", RuntimeWarning, stacklevel=3)

    def _needing_bands(self, result: Callable[[Curve], Floats]) -> Iterator[tuple[int, Floats]]:
        for column, curve in self._noting_no_bands("results are", must_have_some=True):
            if not curve.why_no_bands:
                yield column, result(curve)

    def _table(self, by_column: dict[int, Floats], *more: str) -> NDArray[Any]:
        """One structured array, from each curve's rows of x, lower, upper and any more."""
        rows, fields = np.concatenate(list(by_column.values())), {}
        columns = np.repeat(list(by_column), [len(own) for own in by_column.values()])
        if isinstance(self._data, GroupedData):
            fields["group"] = self._data.labels[columns]
        elif self._data.many:
            fields["curve"] = columns
        places = self._data.axis.restore_or_blank(rows[:, :3])
        fields |= zip(("x", "lower", "upper", *more), (*places.T, *rows.T[3:]), strict=True)
        table = np.empty(len(rows), [(name, values.dtype) for name, values in fields.items()])
        for name, values in fields.items():
            table[name] = values
        return table
