"""Fit lazily generated data that is far larger than the memory of the Dask workers."""

import argparse
import pickle
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, get_worker, wait

import fastsmooth.dask as fsd

from .report import duration, number, print_table, write_table

CHUNK = 2_000_000
GRID = np.linspace(0, 1, 101)


def _generator(block_id):
    """Each chunk's own random numbers. Counting the calls counts the passes."""
    get_worker().plugins["traffic"].chunks += 1
    return np.random.default_rng((0, *block_id))


def _x_chunk(ordered, block_id, block_info):
    """Uniform on [0, 1]; if ordered, one point at random in each of n equal cells."""
    info = block_info[None]
    (start, stop), n = info["array-location"][0], info["shape"][0]
    x = _generator(block_id).random(stop - start)
    return (x + np.arange(start, stop)) / n if ordered else x


def truth(x):
    return (((x - 2.1) * x + 1.34) * x - 0.24) * x * 64


def _y_chunk(x, block_id):
    return truth(x) + (np.random.default_rng((1, *block_id)).random(x.size) - 0.5)


def _chunks(n, size=CHUNK):
    return da.core.normalize_chunks(size, (n,))[0]


def curve(n, ordered=False):
    """x and y. A polynomial and uniform noise, so that making them costs little beside the fit."""
    x = da.map_blocks(_x_chunk, ordered, chunks=(_chunks(n),), meta=np.empty(0))
    return x, x.map_blocks(_y_chunk, meta=np.empty(0))


def curve_error(fit):
    return np.abs(fit(GRID) - truth(GRID)).max()


def _table_chunk(block_id, block_info):
    return _generator(block_id).random(block_info[None]["chunk-shape"])


def table(n):
    """Ten uniform columns, so every variance is 1/12."""
    chunks = _chunks(n, CHUNK // 4), (10,)
    return (da.map_blocks(_table_chunk, chunks=chunks, meta=np.empty((0, 0))),)


def _additive_chunk(block_id, block_info):
    X = _table_chunk(block_id, block_info)
    X[:, 4] += truth(X[:, 0]) + X[:, 1] * X[:, 1] + X[:, 2] - 0.5
    return X


def additive(n):
    """Four uniform columns, of which the last has no effect; and then y."""
    chunks = _chunks(n, CHUNK // 2), (5,)
    return (da.map_blocks(_additive_chunk, chunks=chunks, meta=np.empty((0, 0))),)


def additive_error(fit):
    return np.abs(fit(np.tile(GRID[:, None], 5)) - truth(GRID) - GRID * GRID - GRID).max()


class Large(NamedTuple):
    """``error(fit(*data(rows)))`` is timed, so a curve's time includes its values on a grid."""

    name: str
    rows: int
    data: Callable[[int], tuple[da.Array, ...]]
    fit: Callable[..., Any]
    error: Callable[[Any], float]


def curve_fit(name, rows, function, ordered=False, **options):
    data = partial(curve, ordered=ordered)
    return Large(name, rows, data, partial(function, **options), curve_error)


EVEN_GCV = {"n_knots": 100, "placement": "uniform", "criterion": "gcv"}
FITS = [
    curve_fit("`penalized_spline`, defaults", 2 * 10**8, fsd.penalized_spline),
    curve_fit("`penalized_spline`, 100 even knots, GCV", 10**9, fsd.penalized_spline, **EVEN_GCV),
    curve_fit("`regression_spline`, defaults", 10**8, fsd.regression_spline),
    curve_fit("`local_polynomial`, defaults", 10**8, fsd.local_polynomial),
    curve_fit("`smoothing_spline`, defaults", 2 * 10**8, fsd.smoothing_spline, ordered=True),
    curve_fit("`smoothing_spline`, given λ", 2 * 10**8, fsd.smoothing_spline, ordered=True, lam=1),
    Large(
        "`gam`, four smooths, defaults", 10**9, additive, partial(fsd.gam, y="x4"), additive_error
    ),
    Large(
        "`pca`, 10 columns",
        2 * 10**8,
        table,
        fsd.pca,
        lambda result: np.abs(12 * result.explained_variance - 1).max(),
    ),
]


class Traffic(WorkerPlugin):
    """Counts the chunks that a worker generates, and the pickled bytes of all that tasks return."""

    name = "traffic"

    def setup(self, worker):
        self.worker, self.chunks, self.bytes = worker, 0, 0

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory"):
            self.bytes += len(pickle.dumps(self.worker.data[key]))


def take_counts(dask_worker):
    traffic = dask_worker.plugins["traffic"]
    counts = traffic.chunks, traffic.bytes
    traffic.setup(dask_worker)
    return counts


def peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(large, share, workers):
    rows = max(int(large.rows * share), 2 * CHUNK)
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit="2GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, Client(cluster) as client:
        client.register_plugin(Traffic())
        large.error(large.fit(*large.data(2 * workers * CHUNK)))  # compiles on every worker
        arrays = large.data(rows)
        start = time.perf_counter()
        wait(arrays[-1].map_blocks(np.sum, keepdims=True, dtype=float).persist())
        generating = time.perf_counter() - start

        client.run(take_counts)
        start, start_here = time.perf_counter(), time.process_time()
        error = large.error(large.fit(*arrays))
        took = time.perf_counter() - start
        serial = time.process_time() - start_here  # the client and the scheduler run here
        projected = (serial + took * workers / 100) * 1e10 / rows
        generated, sent = np.sum(list(client.run(take_counts).values()), axis=0)
        return (
            large.name,
            f"{rows:.0e}".replace("e+0", "e"),
            duration(took),
            number(generated / arrays[0].numblocks[0]),
            duration(generating),
            f"{number(rows / took / workers / 1e6)} million",
            f"{number(sent / generated / 1e3)} kB",
            f"{number(max(client.run(peak_memory).values()) / 1e6)} MB",
            f"{error:.2g}",
            duration(projected),
        )


HEADER = (
    "fit",
    "rows",
    "time",
    "passes",
    "a pass that only generates",
    "rows a second a core",
    "sent for a chunk in a pass",
    "a worker's peak memory",
    "error",
    "1e10 rows on 100 workers, projected",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.large", description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only fits whose name matches")
    parser.add_argument("--share", type=float, default=1, help="use this share of the rows")
    parser.add_argument("--workers", type=int, default=2, help="each has one core and 2 GB")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    if options.write and options.k:
        parser.error("--write replaces the whole table, so it does not go with -k")
    chosen = [large for large in FITS if re.search(options.k, large.name)]
    text = print_table(HEADER, (measure(large, options.share, options.workers) for large in chosen))
    if options.write:
        write_table("large", "Beyond memory, on Dask", text)


if __name__ == "__main__":
    main()
