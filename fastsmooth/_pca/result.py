"""The result of `pca`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._data.arrays import frozen
from fastsmooth._data.tables import Schema
from fastsmooth._pca import plots
from fastsmooth._pca.passes import Projection
from fastsmooth._pickle import State, Stored
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

        Parameters
        ----------
        X : array_like or frame, shape (n, p)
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
        mean = self._values["mean"]  # from each column's origin, as the schema reads X
        projection = Projection(mean, self.components.T / self.scale[:, None])
        return projection.of_table(self._schema.read(X))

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
        projection = Projection(np.zeros(k), self.components * self.scale, self.mean)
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
        self, X: Any = None, ax: "Axes | None" = None, *, pair: tuple[int, int] = (0, 1)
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
        plane = type(self)(self._values | two)
        titles = [f"PC{k + 1} ({self.explained_variance_ratio[k]:.1%})" for k in chosen]
        sd = np.sqrt(plane.explained_variance)
        scores = np.empty((0, 2)) if X is None else plane._scores_to_draw(X) / np.where(sd, sd, 1)
        return plots.biplot(scores, plane.components.T * sd, self.columns, titles, ax)

    def _scores_to_draw(self, X: Any) -> Floats:
        return self.transform(X)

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
