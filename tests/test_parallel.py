import os
import signal
import subprocess
import sys

import joblib
import psutil
import pytest
from distributed import Client, LocalCluster
from samples import DESIGN, refused, simulated, with_blanks
from threadpoolctl import threadpool_info

import svymi
from svymi.parallel import run_tasks

INCOMPLETE = with_blanks(simulated(), "y", "x", "sick")


def analyse(**options):
    settings = {"m": 4, "seed": 1, "variance": "bootstrap", "resamples": 20, "auxiliary": "sick"}
    return svymi.fit("y ~ x + I(x**2)", INCOMPLETE, DESIGN, **settings, **options).to_frame()


@pytest.fixture(scope="module")
def serial():
    return analyse(n_jobs=1)


def test_the_number_of_workers_does_not_change_the_result(serial):
    assert analyse(n_jobs=2).equals(serial)


def test_a_dask_cluster_gives_the_same_result(serial):
    cluster = LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        assert analyse().equals(serial)
        assert any(client.run(lambda: "svymi.imputation.run" in sys.modules).values())


def test_only_large_jobs_get_workers():
    assert set(run_tasks(os.getpid, [(), ()], None, 0.1)) == {os.getpid()}
    in_workers = os.getpid() not in set(run_tasks(os.getpid, [(), ()], None, 100))
    assert in_workers == (joblib.cpu_count() > 1)


def test_running_workers_serve_a_short_job_unless_it_runs_the_callers_code():
    def in_workers(runs_callers_code):
        return os.getpid() not in set(run_tasks(os.getpid, [(), ()], None, 1, runs_callers_code))

    assert not in_workers(False)
    list(run_tasks(os.getpid, [(), ()], 2, 0))
    assert not in_workers(True)
    assert in_workers(False) == (joblib.cpu_count() > 1)


def test_blas_runs_on_one_thread_in_a_task():
    for workers in (1, 2):
        for pools in run_tasks(threadpool_info, [(), ()], workers, 0):
            assert {pool["num_threads"] for pool in pools} <= {1}


def test_a_workers_death_is_a_clear_error():
    with refused("worker process died"):
        list(run_tasks(os._exit, [(1,), (1,)], 2, 0))


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_stops_the_workers():
    script = (
        "import os, signal, time; from svymi.parallel import run_tasks\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def work(): os.write(1, b'%d\\n' % os.getpid()); time.sleep(600)\n"
        "try: list(run_tasks(work, [(), ()], 2, 0))\n"
        "except KeyboardInterrupt: input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.send_signal(signal.SIGINT)
        _, alive = psutil.wait_procs(workers, timeout=60)
        parent.communicate(b"\n")
    assert not alive
