"""Threads, forks and Ctrl-C, on data large enough for the thread pool."""

import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from cases import KINDS, bits, estimator, problem
from scipy import sparse

from bregsparse._fit import core
from bregsparse._input.settings import thread_count

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def large(kind):
    X, y = problem(kind, n=128, p=8200)
    assert X.size > core._LEAST_THREADED_SIZE
    return X, y


def fitted_bits(n_jobs=2):
    return bits(estimator("gaussian", n_jobs=n_jobs).fit(*large("gaussian")))


@pytest.mark.parametrize(
    ("kind", "store"),
    [(kind, np.asarray) for kind in KINDS]
    + [("gaussian", store) for store in (np.asfortranarray, sparse.csr_array, sparse.csc_array)],
)
def test_the_thread_count_changes_no_bit(kind, store):
    X, y = large(kind)
    X = store(X)
    assert len({bits(estimator(kind, n_jobs=n_jobs).fit(X, y)) for n_jobs in (1, 3)}) == 1


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fitted_bits, [1, 2, 3, 2, 2, 1])) == {fitted_bits()}


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = fitted_bits()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_bits).get(timeout=60) == expected


def test_joblib_workers_with_a_shared_memory_map():
    X, y = large("gaussian")
    fits = (joblib.delayed(estimator("gaussian", n_jobs=2).fit)(X, y) for _ in range(2))
    assert set(map(bits, joblib.Parallel(2)(fits))) == {fitted_bits()}


ENDLESS_FITS = """
import numpy as np
from bregsparse import BregmanRegressor

rng = np.random.default_rng(0)
y = rng.normal(size=20_000)
# Sixty billion entries that overlap in memory, so that even one pass is long.
X = np.lib.stride_tricks.sliding_window_view(rng.normal(size=3_000_000), len(y)).T
# Here the first passes are brief, and the background's solves take the time.
tall = X[:, :6000]
polygenic = y + 0.05 * np.einsum("ij,j->i", tall, rng.normal(size=6000))
for n_jobs, data in [(1, (X, y)), (2, (X, y)), (1, (tall, polygenic))]:
    model = BregmanRegressor(n_jobs=n_jobs, max_features=1)
    try:
        print("fitting", flush=True)
        model.fit(*data)
    except KeyboardInterrupt:
        print("interrupted", model.fit(X[:50, :9], X[:50, 2]).selected_, flush=True)
"""


@posix_only
def test_ctrl_c_stops_a_fit_and_leaves_the_estimator_usable():
    command = [sys.executable, "-W", "ignore", "-c", ENDLESS_FITS]
    with (
        ThreadPoolExecutor(1) as reader,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child,
    ):
        try:
            for wait in (0.4, 0.4, 1.0):
                assert child.stdout.readline() == "fitting\n"
                time.sleep(wait)
                child.send_signal(signal.SIGINT)
                assert reader.submit(child.stdout.readline).result(10) == "interrupted [2]\n"
        finally:
            child.kill()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_joblib_worker_takes_its_share_of_the_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count(-1)
    assert thread_count(None) == cores
    with joblib.Parallel(2, backend=backend) as parallel:
        default, given = parallel(joblib.delayed(thread_count)(n_jobs) for n_jobs in (None, 3))
    assert default <= max(cores // 2, 1) and given == 3
