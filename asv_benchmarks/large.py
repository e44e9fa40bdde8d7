"""Fit lazily generated data that is far larger than the memory of the Dask workers."""

import argparse
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, SchedulerPlugin, wait

import fastsmooth.dask as fsd

from .report import duration, number, print_table, write_table

CHUNK = 2_000_000
GRID = np.linspace(0, 1, 101)


def _x_chunk(ordered, block_id, block_info):
    """Uniform on [0, 1]; if ordered, one point at random in each of n equal cells."""
    info = block_info[None]
    (start, stop), n = info["array-location"][0], info["shape"][0]
    x = np.random.default_rng((0, *block_id)).random(stop - start)
    return (x + np.arange(start, stop)) / n if ordered else x


def truth(x):
    return 64 * x * (x - 0.3) * (x - 0.8) * (x - 1)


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
    return np.random.default_rng(block_id).random(block_info[None]["chunk-shape"])


def table(n):
    """Ten uniform columns, so every variance is 1/12."""
    chunks = _chunks(n, CHUNK // 4), (10,)
    return (da.map_blocks(_table_chunk, chunks=chunks, meta=np.empty((0, 0))),)


class Large(NamedTuple):
    """``error(fit(*data(rows)))``, of which the fit is timed."""

    name: str
    rows: int
    data: Callable[[int], tuple[da.Array, ...]]
    fit: Callable[..., Any]
    error: Callable[[Any], float]


FITS = [
    Large(
        "pca, 10 columns",
        2 * 10**8,
        table,
        lambda X: fsd.pca(X),
        lambda result: np.abs(12 * result.explained_variance - 1).max(),
    ),
]


class Traffic(SchedulerPlugin):
    """Counts the graphs that reach every chunk, and the bytes that the chunks' tasks return."""

    def __init__(self):
        self.passes = self.bytes = 0

    def start(self, scheduler):
        self.scheduler = scheduler

    def reset(self, chunks):
        self.chunks, self.passes, self.bytes = chunks, 0, 0

    def update_graph(self, scheduler, *, tasks, **_):
        roots = sum(
            not scheduler.tasks[key].dependencies for key in tasks if key in scheduler.tasks
        )
        self.passes += roots // self.chunks

    def transition(self, key, start, finish, *_, **__):
        task = self.scheduler.tasks.get(key)
        if (start, finish) == ("processing", "memory") and not task.dependencies:
            self.bytes += task.nbytes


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
    )
    with cluster, Client(cluster) as client:
        traffic = Traffic()
        traffic.reset(1)
        traffic.start(cluster.scheduler)
        cluster.scheduler.add_plugin(traffic)
        large.fit(*large.data(2 * workers * CHUNK))  # compiles on every worker
        arrays = large.data(rows)
        chunks = arrays[0].numblocks[0]

        start = time.perf_counter()
        wait(arrays[-1].map_blocks(np.sum, keepdims=True, dtype=float).persist())
        generating = time.perf_counter() - start

        traffic.reset(chunks)
        start = time.perf_counter()
        fit = large.fit(*arrays)
        took = time.perf_counter() - start
        return (
            large.name,
            f"{rows:.0e}".replace("e+0", "e"),
            duration(took),
            str(traffic.passes),
            duration(generating),
            f"{number(rows / took / workers / 1e6)} million",
            f"{number(traffic.bytes / chunks / 1e3)} kB",
            f"{number(max(client.run(peak_memory).values()) / 1e6)} MB",
            f"{large.error(fit):.2g}",
        )


HEADER = (
    "fit",
    "rows",
    "time",
    "passes",
    "a pass that only generates",
    "rows a second a core",
    "sent for a chunk, all passes",
    "a worker's peak memory",
    "error",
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
