"""The result of `pca`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._data.arrays import frozen
from fastsmooth._data.frames import library_of
from fastsmooth._data.tables import Schema
from fastsmooth._pca import plots
from fastsmooth._pca.passes import Projection
from fastsmooth._pca.sparse import is_sparse, project
from fastsmooth._pickle import State, Stored
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROUNDING = 1e-13


class PCA(Stored, kind="pca"):
    """Principal components, as `pca` returns them. Immutable; it pickles, and holds no rows.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> result = fs.pca([[0, 0], [3, 4], [6, 8]], 1)
    >>> result
    PCA(n=3, columns=2, components=1, explained=100%)
    >>> result.components, result.explained_variance
    (array([[0.6, 0.8]]), array([25.]))
    """

    def __init__(self, state: State) -> None:
        self._values = state
        self._schema = Schema.from_state(state["schema"])

    @property
    def components(self) -> Floats:
        """Orthonormal directions, one a row, each with its largest entry positive."""
        return frozen(self._values["components"])

    @property
    def explained_variance(self) -> Floats:
        """The variance along each component, with divisor n − 1 and weights of mean 1."""
        return frozen(self._values["explained_variance"])

    @cached_property
    def explained_variance_ratio(self) -> Floats:
        """Each component's share of the variance of all the columns; 0 if they are constant."""
        return frozen(self.explained_variance / (self._values["total_variance"] or 1))

    @cached_property
    def singular_values(self) -> Floats:
        """Those of the centred and scaled table: √((n − 1)·`explained_variance`)."""
        return frozen(np.sqrt(self.explained_variance) * np.sqrt(self._values["n"] - 1))

    @property
    def noise_variance(self) -> float:
        """The mean variance of the components that were not kept, of min(n, p); 0 if all were."""
        others = min(self._values["n"], self._schema.width) - self.n_components
        rest = self._values["total_variance"] - self.explained_variance.sum()
        return max(float(rest), 0.0) / others if others else 0.0

    @property
    def whiten(self) -> bool:
        """Whether scores are divided by their standard deviations."""
        return self._values["whiten"]

    @property
    def mean(self) -> Floats:
        """Each column's weighted mean; for times in seconds, and for dates since 1970."""
        mean = self._values["mean"].copy()
        for j, axis in self._schema.axes.items():
            mean[j] += axis.origin
        return frozen(mean)

    @property
    def scale(self) -> Floats:
        """What each column was divided by: its standard deviation with ``scale=True``, else 1."""
        return frozen(self._values["scale"])

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns' names; x0, x1, ... for an array."""
        return self._schema.labels

    @property
    def n_components(self) -> int:
        """The number of components that were kept."""
        return len(self.components)

    def transform(self, X: ArrayLike) -> Any:
        """The scores of some rows: ``(X - mean) / scale @ components.T``.

        With `whiten` they are over their standard deviations, and 0 for a component that has none.

        Parameters
        ----------
        X : array_like, frame or sparse matrix, shape (n, p)
            A frame is matched by column name if the result was made from one.

        Returns
        -------
        ndarray, shape (n, n_components)
            NaN in a row that misses a value.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fs.pca([[0, 0], [3, 4], [6, 8]], 1).transform([[9, 12]])
        array([[10.]])
        """
        return scores_of(self, X, "omit")

    def inverse_transform(self, Z: ArrayLike) -> Any:
        """The rows that have these scores, in the data's units.

        Parameters
        ----------
        Z : array_like, shape (n, n_components)
            Scores.

        Returns
        -------
        ndarray, shape (n, p)

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fs.pca([[0, 0], [3, 4], [6, 8]], 1).inverse_transform([[10]])
        array([[ 9., 12.]])
        """
        k = self.n_components
        matrix = self.components * self.scale
        if self.whiten:
            matrix *= self._deviations[:, None]
        projection = Projection(np.zeros(k), matrix, self.mean)
        return projection.of_table(Schema(k).read(Z, "Z"))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a scree plot: each component's share of the variance, and the running total.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import fastsmooth as fs
        >>> ax = fs.pca([[0, 0], [3, 5], [6, 8]]).plot()
        """
        return plots.scree(self.explained_variance_ratio, ax)

    def biplot(
        self,
        X: Any = None,
        ax: "Axes | None" = None,
        *,
        pair: tuple[int, int] = (0, 1),
        labels: Any = None,
        by: Any = None,
    ) -> "Axes":
        """Draw the columns as arrows over the standardised scores of some rows.

        An arrow shows a column's loadings: its covariances with the two standardised scores.

        Parameters
        ----------
        X : array_like or frame, optional
            The rows to show, since the result holds none. Many rows are shown by their density.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        pair : (int, int)
            The two components, counted from 0.
        labels : array_like of shape (n,), or True, optional
            A name for each row; True takes a pandas frame's index. A name that would cover another
            is left out, and the outer rows come first.
        by : array_like of shape (n,), optional
            Each row's group, which gives its colour. There may be up to 20.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import fastsmooth as fs
        >>> X = [[0, 0], [3, 5], [6, 8]]
        >>> ax = fs.pca(X).biplot(X)
        """
        if len(pair) != 2 or len(set(pair) & set(range(self.n_components))) != 2:
            raise ValueError(
                f"pair must be two different components, counted from 0, of the "
                f"{self.n_components} that were kept; got {pair}"
            )
        chosen = [int(k) for k in pair]
        two = {name: self._values[name][chosen] for name in ("components", "explained_variance")}
        plane = type(self)(self._values | two | {"whiten": False})
        titles = [f"PC{k + 1} ({self.explained_variance_ratio[k]:.1%})" for k in chosen]
        sd = np.sqrt(plane.explained_variance)
        if labels is True and library_of(X) != "pandas":
            raise TypeError("labels=True takes the index of a pandas frame; pass the labels")
        labels = X.index if labels is True else None if labels is False else labels
        marked = labels is not None or by is not None
        scores = np.empty((0, 2)) if X is None else plane._scores_to_draw(X, every_row=marked)
        rows = plots.BiplotRows.read(scores / np.where(sd, sd, 1), labels, by)
        return plots.biplot(rows, plane.components.T * sd, self.columns, titles, ax)

    def _scores_to_draw(self, X: Any, every_row: bool) -> Floats:
        return self.transform(X)

    @cached_property
    def _deviations(self) -> Floats:
        """The scores' standard deviations; 0 for one that rounding alone would explain."""
        deviations = np.sqrt(self.explained_variance)
        spreads = np.sqrt(self.explained_variance @ self.components**2)
        rounding = _ROUNDING * (np.abs(self.components) @ spreads)
        return np.where(deviations > rounding, deviations, 0)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(n={self._values['n']}, columns={self._schema.width}, "
            f"components={self.n_components}, "
            f"explained={100 * self.explained_variance_ratio.sum():.4g}%)"
        )

    def _state(self) -> State:
        return self._values

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state)


def scores_of(result: PCA, X: Any, nan_policy: str) -> Floats:
    """`PCA.transform`, which may refuse a missing value."""
    mean = result._values["mean"]  # from each column's origin, as the schema reads X
    matrix = result.components.T / result.scale[:, None]
    if result.whiten:
        matrix /= np.where(result._deviations, result._deviations, np.inf)
    projection = Projection(mean, matrix)
    if is_sparse(X):
        return project(X, projection, nan_policy)
    return projection.of_table(result._schema.read(X), nan_policy)
