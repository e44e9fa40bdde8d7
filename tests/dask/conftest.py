import dask
import pytest
from distributed import Client, LocalCluster


def start_cluster():
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )


# It ends with this package: its threads allocate even when idle, and tracemalloc, by which other
# tests measure memory, counts every thread.
@pytest.fixture(scope="package")
def client():
    """One real cluster, of two worker processes on loopback. It is not Dask's default scheduler."""
    with start_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def _in_this_thread():
    """Tests that do not ask for the cluster run their graphs here, which is much quicker."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def cluster(client, _in_this_thread):
    """Run a test's graphs on the cluster. Gives its client."""
    client.wait_for_workers(2, timeout=120)  # a worker that a test stopped is replaced
    # Dask's configuration must not hold the client itself: it is pickled for a new worker.
    with client.as_current():
        yield client
