"""A container's limits, read from files laid out as Linux lays them out."""

import os

import pytest

from fastsmooth._runtime import machine
from fastsmooth._runtime.threads import thread_count


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Make a host of 64 cores whose control groups are the given files."""
    for variable in "NUMBA_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine, "ROOT", tmp_path)

    def make(membership, files):
        paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        if membership:
            paths["proc/self/cgroup"] = membership
        for name, text in paths.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return make


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        (None, {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "125000 50000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/a:b", {"pod/cpu.max": "300000 100000", "pod/a:b/cpu.max": "800000 100000"}, 3),
        ("2:cpu,cpuacct:/\n0::/", version_1("cpu", -1), 64),
        ("2:cpu,cpuacct:/docker/unseen\n0::/", version_1("cpu", 400000), 4),
        ("3:cpuset:/a\n2:cpu:/b", version_1("cpu/a", 100000) | version_1("cpu/b", 500000), 5),
    ],
)
def test_threads_keep_to_a_cpu_quota(container, membership, files, count):
    container(membership, files)
    assert thread_count() == count


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job", {"memory.max": 800_000_000, "job/memory.max": "max"}),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 800_000_000}),
    ],
)
def test_results_keep_to_a_memory_limit(container, membership, files):
    container(membership, files)
    machine.refuse_oversize((10**7, 10), "ask for less")
    with pytest.raises(ValueError, match=r"needs 1\.6 GB, and there are 0\.8 GB.*ask for less"):
        machine.refuse_oversize((10**7, 20), "ask for less")
