import _thread
import multiprocessing
import os
import signal
import threading
import time
import tracemalloc
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.engines.fused.engine import FusedEngine
from brian_conn.engines.network.engine import NetworkEngine
from brian_conn.simulation import dispatch

RULE = "rescorla_wagner"
RANDOM = bc.Protocol(
    {"G": {"Train": "!3AB+/3A-", "Test": "#B"}, "H": {"Train": "2B+"}}, iti=(5, 20)
)
OPTIONS = {"sweep": {"theta": [0.05, 0.3], "gap": [0, 1]}, "subjects": 45, "seed": 3}


def assert_same_run(actual, expected, tolerance=1e-5):
    labels = ["group", "subject", "trial", "type"]
    assert actual.trials[labels].equals(expected.trials[labels])
    assert list(actual.data) == list(expected.data)
    for name, array in expected.data.items():
        if name != "peak_time":  # ill-conditioned at a flat peak
            atol = 100 * tolerance if name.startswith("response") else tolerance
            np.testing.assert_allclose(actual.data[name], array, atol=atol, rtol=tolerance)


@pytest.fixture
def expected():
    return bc.simulate(RULE, RANDOM, **OPTIONS, record=False, threads=1)


@pytest.mark.parametrize("size", [1, 7, 50])
def test_task_size_and_thread_count_do_not_change_results(size, expected, monkeypatch):
    assert_same_run(expected.rerun(threads=size), expected)
    monkeypatch.setattr(dispatch, "_MAX_RUNS_PER_TASK", size)
    with ThreadPoolExecutor(2) as pool:
        assert_same_run(expected.rerun(executor=pool), expected)


@pytest.mark.parametrize("record", [False, "v"])
@pytest.mark.parametrize("engine_options", [{}, {"engine": "network", "dt": 0.5}])
def test_each_task_receives_its_subjects_initial_state_and_parameters(
    engine_options, record, monkeypatch
):
    subject_params = {"theta": np.linspace(0.05, 0.5, 5)}
    protocol = RANDOM.replace(cs_duration=3, iti=(1, 3))
    earlier = bc.simulate(RULE, protocol, subject_params=subject_params, seed=1)
    expected = earlier.rerun(initial=earlier, seed=2, record=record, **engine_options)
    monkeypatch.setattr(dispatch, "_MAX_RUNS_PER_TASK", 6)
    with ThreadPoolExecutor(3) as pool:
        assert_same_run(expected.rerun(executor=pool), expected)


def test_process_pool_runs_simulation_and_fit(expected):
    data = bc.simulate(RULE, "blocking", subject_params={"theta": [0.1, 0.3]}).trials
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same_run(expected.rerun(executor=pool), expected)
        fitted = bc.fit(
            RULE, "blocking", data, {"theta": (0.01, 1)}, by_subject=True, executor=pool
        )
    assert list(fitted.params.theta) == pytest.approx([0.1, 0.3], rel=0.01)


def test_dask_with_cold_cache_recovers_from_worker_exit(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    cache, exit_marker = tmp_path / "cache", str(tmp_path / "exited")

    def run_and_exit_once(function, *arguments):
        outputs = function(*arguments)
        try:
            os.mkdir(exit_marker)
        except FileExistsError:
            return outputs
        os._exit(1)

    class CrashingExecutor(Executor):
        def submit(self, function, *arguments):
            return client.get_executor().submit(run_and_exit_once, function, *arguments)

    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            n_workers=2,
            threads_per_worker=2,
            env={"CYTHON_CACHE_DIR": str(cache)},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert_same_run(expected.rerun(executor=CrashingExecutor()), expected)
        assert_same_run(expected.rerun(executor=client.get_executor()), expected)
        with pytest.raises(bc.InputError, match=r"client\.get_executor"):
            expected.rerun(executor=client)
    assert os.path.isdir(exit_marker)
    # The workers share one kernel for the tasks of 32 runs, and one for the last task's 8.
    assert len(list(cache.glob("*/_brian_conn_*.sha256.lock"))) == 2


def test_failed_task_raises_and_cancels_other_tasks(expected):
    tasks = []

    class FailingExecutor(Executor):
        def submit(self, function, *arguments):
            tasks.append(Future())
            if len(tasks) == 2:
                tasks[1].set_exception(MemoryError())
            return tasks[-1]

    with pytest.raises(MemoryError):
        expected.rerun(executor=FailingExecutor())
    assert len(tasks) > 2 and all(task.done() for task in tasks)


@pytest.mark.usefixtures("default_interrupt_handler")
@pytest.mark.parametrize("threads", [1, 2])
def test_keyboard_interrupt_stops_long_sweep(threads, expected):
    thread_count, timer = threading.active_count(), threading.Timer(0.3, _thread.interrupt_main)
    protocol = bc.Protocol({"G": {"Train": "100000A+", "Test": "#A"}})
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        bc.simulate(
            RULE, protocol, sweep={"theta": np.linspace(0, 1, 10**5)}, keep="Test", threads=threads
        )
    timer.join()
    assert threading.active_count() <= thread_count
    assert_same_run(expected.rerun(), expected)


@pytest.mark.usefixtures("default_interrupt_handler")
@pytest.mark.parametrize("job", ["fused", "network", "pooled fit", "fit by subject"])
def test_keyboard_interrupt_cancels_running_thread_pool_tasks(job, monkeypatch):
    engine_class = NetworkEngine if job == "network" else FusedEngine
    run_engine, outcomes = engine_class.run_batch, []
    first_task, interrupted = threading.Lock(), threading.Event()

    def interrupt_and_run(*arguments):
        if threading.current_thread() is threading.main_thread():
            return run_engine(*arguments)
        if first_task.acquire(blocking=False):
            time.sleep(0.5)  # an interrupt while `as_completed` takes its locks would leak one
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(timeout=60)
        outcomes.append("cancelled")
        outputs = run_engine(*arguments)
        outcomes[-1] = "finished"
        return outputs

    protocol = bc.Protocol({"G": {"Train": "20000A+", "Test": "4#A"}})
    data = {"trial": [20001, 20002, 20003, 20004], "subject": 0, "response": [0.1, 0.2, 0.1, 0.2]}
    monkeypatch.setattr(engine_class, "run_batch", interrupt_and_run)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # a pool loses a thread whose start is interrupted
        with pytest.raises(KeyboardInterrupt):
            if "fit" in job:
                options = {"by_subject": job == "fit by subject", "executor": pool}
                bc.fit(RULE, protocol, pd.DataFrame(data), {"theta": (0.01, 1)}, **options)
            else:
                sweep = {"theta": np.linspace(0, 1, 64)}
                bc.simulate(RULE, protocol, sweep=sweep, keep="Test", engine=job, executor=pool)
        interrupted.set()
        assert pool.submit(int, "1").result() == 1
    assert outcomes == ["cancelled"]


def test_memory_scales_with_kept_trials(expected):
    def measure_peak_memory(trial_count):
        protocol = bc.Protocol({"G": {"Train": f"{trial_count}A+", "Test": "#A"}})
        tracemalloc.start()
        sweep = {"theta": np.linspace(0, 1, 2000)}
        assert (
            len(bc.simulate(RULE, protocol, sweep=sweep, keep="Test", record=False).trials) == 2000
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(100) < 1.2 * measure_peak_memory(1)


def test_progress_bar_appears_only_on_request(expected, capsys):
    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            expected.rerun(executor=executor)
            assert capsys.readouterr().err == ""
            expected.rerun(executor=executor, progress=True)
            assert "Simulating" in capsys.readouterr().err
