import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastsmooth as fs
from fastsmooth._runtime.blas import one_blas_thread
from fastsmooth._runtime.threads import reusing_threads, run, run_ranges, thread_count


def test_the_limit_comes_from_the_block_then_the_environment(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert thread_count() == 5
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    with fs.threads(7):
        assert thread_count() == 7
    assert thread_count() == 3
    with pytest.raises(ValueError, match="at least 1"), fs.threads(0):
        pass


def test_tasks_run_side_by_side_and_nested_ones_do_not():
    barrier = threading.Barrier(3, timeout=60)
    with fs.threads(3):
        assert run(lambda k: (barrier.wait(), k, thread_count())[1:], range(3)) == [
            (0, 1),
            (1, 1),
            (2, 1),
        ]


def test_an_interrupt_stops_the_tasks_that_wait():
    started = []

    def task(k):
        started.append(k)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        threading.Event().wait(0.01)

    with fs.threads(2), pytest.raises(KeyboardInterrupt):
        run(task, range(10_000))
    assert len(started) < 5_000


def test_ranges_cover_everything_once():
    assert run_ranges(lambda start, stop: (start, stop), 10, 4) == [(0, 3), (3, 6), (6, 10)]


def test_an_error_on_another_thread_reaches_the_caller():
    barrier = threading.Barrier(2, timeout=60)
    caller = threading.current_thread()

    def task(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise ZeroDivisionError

    with fs.threads(2), pytest.raises(ZeroDivisionError):
        run(task, range(2))


def test_a_block_shares_its_threads_and_ends_them():
    barrier = threading.Barrier(3, timeout=60)

    def task(_):
        barrier.wait()
        return threading.current_thread()

    with fs.threads(3), reusing_threads():
        used = {*run(task, range(3)), *run(task, range(3))}
    assert sorted(thread.is_alive() for thread in used) == [False, False, True]


def test_the_caller_does_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with fs.threads(3):
        assert run(abs, [-1, -2, -3]) == [1, 2, 3]


def test_blas_is_held_to_one_thread_and_then_freed():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with one_blas_thread():  # loads SciPy's BLAS too
        pass
    with threadpool_limits(2, "blas"):
        before = counts()
        with one_blas_thread(), one_blas_thread():
            assert counts() == {1}
        assert counts() == before
