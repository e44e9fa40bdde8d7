"""Measuring time and memory, in this process, in a new one and in R."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

# A call is repeated until this many seconds are spent, so a slow one runs once.
BUDGET = 0.5

_R_TIMER = """
suppressMessages(library({peer.package}))
{variables}
{peer.setup}
.best <- Inf
.spent <- 0
invisible(gc())
while (.spent < {budget}) {{
  .start <- Sys.time()
  fit <- {{ {peer.code} }}
  .took <- as.double(Sys.time()) - as.double(.start)
  .best <- min(.best, .took)
  .spent <- .spent + .took
}}
.result <- as.array({{ {result} }})
writeBin(c(.best, as.double(aperm(.result))), "result")
"""


def best_time(call):
    """The shortest time of a call, in seconds, and what it returned."""
    best, spent = math.inf, 0.0
    while spent < BUDGET:
        returned = None  # frees the last result before the clock starts
        start = time.perf_counter()
        returned = call()
        took = time.perf_counter() - start
        best, spent = min(best, took), spent + took
    return best, returned


def r_has(package):
    """Whether R is installed, with this package."""
    command = ["Rscript", "-e", f"library({package})"]
    return bool(shutil.which("Rscript")) and not subprocess.call(command, stderr=subprocess.DEVNULL)


def best_time_in_r(peer, d, want_result):
    """As `best_time` for an `RPeer`. Its result comes back flat, row by row."""
    with tempfile.TemporaryDirectory() as folder:
        variables = []
        for name, value in vars(d).items():
            array = np.asarray(value)
            if array.dtype.kind in "biuf":
                array.T.astype(np.float64).tofile(Path(folder, f"{name}.bin"))
                variables.append(f'{name} <- readBin("{name}.bin", "double", {array.size})')
                if array.ndim > 1:
                    variables.append(f"dim({name}) <- c{array.shape}")
        script = _R_TIMER.format(
            peer=peer,
            variables="\n".join(variables),
            budget=BUDGET,
            result=peer.result if want_result else "0",
        )
        Path(folder, "peer.R").write_text(script)
        subprocess.run(["Rscript", "peer.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        numbers = np.fromfile(Path(folder, "result"))
    return numbers[0], numbers[1:]


def peak_bytes(call):
    """The most memory that a call holds at once, beyond its inputs. Compiling is left out."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def startup_seconds(code, *, cold):
    """How long a new process takes to run some code, with an empty compile cache or a full one."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        for _ in range(1 if cold else 2):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        return time.perf_counter() - start
