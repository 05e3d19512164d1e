import os
import signal
import subprocess
import sys
import time

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bregsparse import BregmanClassifier, BregmanRegressor, fit_many, sis
from bregsparse.distributed import Spread, spread
from bregsparse.io import Matrix, read_plink

N, P = 302, 3000
SIGNALS = [3, 700, 1499, 1500, 2999]
ESTIMATORS = {"gaussian": BregmanRegressor, "binary": BregmanClassifier}


@pytest.fixture(scope="module")
def shared_client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=60)
    with dask.config.set(scheduler=shared_client), shared_client.as_current():
        yield shared_client


@pytest.fixture(scope="module")
def array():
    return np.random.default_rng(0).standard_normal((N, P))


@pytest.fixture(scope="module")
def genotypes(tmp_path_factory):
    """A view of two files with missing calls, less two samples and every eleventh variant."""
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("plink")
    paths = [folder / "chr1.bed", folder / "chr2.bed"]
    for path, p in zip(paths, (1300, 2000), strict=True):
        dosages = rng.binomial(2, rng.uniform(0.2, 0.8, p), (N + 2, p)).astype(float)
        dosages[rng.random(dosages.shape) < 0.02] = np.nan
        to_bed(path, dosages, properties={"sid": [f"{path.stem}_{j}" for j in range(p)]})
    return read_plink(paths)[rng.permutation(N + 2)[:N], np.arange(3300) % 11 > 0]


@pytest.fixture(params=["dask", "plink"])
def pair(request, client, array, genotypes):
    """The same X here and on the cluster."""
    if request.param == "dask":
        return array, da.from_array(array, chunks=(N, 300))
    return genotypes, spread(genotypes, client, n_blocks=10)


def trait(X, kind="gaussian", seed=0):
    columns = np.asarray(X[:, SIGNALS])
    eta = ((columns - columns.mean(axis=0)) / columns.std(axis=0)).sum(axis=1)
    y = eta + np.random.default_rng([2, seed]).standard_normal(len(eta))
    return y if kind == "gaussian" else y > 0


def assert_same_model(model, expected, remote, local):
    assert_array_equal(model.selected_, expected.selected_)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-9)
    assert_allclose(model.log_evidence_, expected.log_evidence_, rtol=1e-9)
    assert_allclose(model.inclusion_probabilities_, expected.inclusion_probabilities_, atol=1e-9)
    assert_allclose(model.credible_intervals(), expected.credible_intervals(), atol=1e-9)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    assert_allclose(getattr(model, method)(remote), getattr(expected, method)(local), atol=1e-9)


def tasks_named(stream, name):
    return [task for task in stream.data if name in str(task["key"])]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_model_equals_the_single_machine_one(pair, kind):
    local, remote = pair
    y, age = trait(local, kind), np.random.default_rng(3).standard_normal((N, 1))
    model, expected = (ESTIMATORS[kind](unpenalized=[9]).fit(X, y) for X in (remote, local))
    assert list(model.selected_) == SIGNALS
    assert_same_model(model, expected, remote, local)
    model, expected = (ESTIMATORS[kind]().fit(X, y, covariates=age) for X in (remote, local))
    assert_allclose(model.coef_, expected.coef_, rtol=1e-9)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_fit_many_equals_the_single_machine_one(pair, kind):
    local, remote = pair
    Y = np.column_stack([trait(local, kind, seed) for seed in range(3)]).astype(float)
    Y[:20, 1] = np.nan
    models, expected = (fit_many(ESTIMATORS[kind](), X, Y) for X in (remote, local))
    for model, alone in zip(models, expected, strict=True):
        assert_same_model(model, alone, remote, local)


@pytest.mark.parametrize("solver", ["dense", "matrix-free"])
def test_a_background_equals_the_single_machine_one(client, array, genotypes, solver, monkeypatch):
    monkeypatch.setenv("BREGSPARSE_SOLVER", solver)
    # Matrix-free, every step is a round trip, and so it gets the smaller task.
    local = genotypes[:, :100] if solver == "dense" else array[:, :20]
    remote, rng = spread(local, client, n_blocks=2), np.random.default_rng(4)
    values = np.asarray(local)
    y = rng.normal(2 * values[:, 3] + values @ rng.normal(0, 0.2, local.shape[1]))
    Y = np.column_stack([y, y > np.median(y)])[:, : 2 if solver == "dense" else 1]
    estimator = BregmanRegressor(background=True)
    for model, alone in zip(*(fit_many(estimator, X, Y) for X in (remote, local)), strict=True):
        assert model.background_probability_ > 0.95 and 3 in model.selected_
        assert_allclose(model.background_share_, alone.background_share_, rtol=1e-6)
        assert_allclose(model.inclusion_probabilities_, alone.inclusion_probabilities_, atol=1e-6)
        assert_allclose(model.predict(remote), alone.predict(local), atol=1e-6)


def test_screening(pair):
    local, remote = pair
    assert_array_equal(sis(remote, trait(local), 20), sis(local, trait(local), 20))


def test_genotypes_keep_names_and_alleles(client, genotypes):
    y = trait(genotypes)
    model = BregmanRegressor().fit(spread(genotypes), y)
    assert_array_equal(model.feature_names_in_, genotypes.feature_names)
    assert_allclose(model.predict(genotypes[:5, ::-1]), model.predict(genotypes)[:5])


@pytest.mark.parametrize("form", ["matrix", "frame", "sparse", "named_dask"])
def test_other_forms_of_x(client, array, form):
    names, y = [f"gene{j}" for j in range(P)], trait(array)
    local = {
        "frame": lambda: pd.DataFrame(array.astype(np.float32), columns=names),
        "sparse": lambda: Matrix(sparse.csr_array(array * (abs(array) > 1)), None, names),
    }.get(form, lambda: Matrix(array, None, names))()
    given = Matrix(da.from_array(array, (100, P)), None, names) if form == "named_dask" else local
    remote = spread(given, client, n_blocks=3)
    model = BregmanRegressor().fit(remote, y)
    assert list(model.feature_names_in_) == names
    assert_same_model(model, BregmanRegressor().fit(local, y), remote, local)


@pytest.mark.parametrize("chunks", [(100, 1000), (N, (1, 0, 2998, 1)), (N, P)])
def test_any_chunks_and_no_cluster(array, chunks):
    remote, y = da.from_array(array, chunks), trait(array)
    model, expected = (BregmanRegressor().fit(X, y) for X in (remote, array))
    assert_same_model(model, expected, remote, array)


@pytest.mark.parametrize("columns", [[2999, 0, 300, 299, 0, 2999], []])
def test_columns_come_in_the_order_asked(client, array, columns):
    assert_array_equal(spread(array, n_blocks=10).gather(columns), array[:, columns])


def test_chunks_are_computed_once_for_a_fit_and_as_needed_to_predict(client, array, tmp_path):
    log = tmp_path / "log"

    def load(block):
        with log.open("a") as file:
            file.write("x")
        return block

    X = da.from_array(array, (N, 300)).map_blocks(load, meta=array[:0, :0])
    model = BregmanRegressor(posterior=False).fit(X, trait(array))
    assert len(log.read_text()) == 10
    model.predict(X * 2)
    assert len(log.read_text()) <= 10 + len(SIGNALS)


def test_workers_share_the_passes_and_read_no_text(client, genotypes):
    remote, y = spread(genotypes, n_blocks=10), trait(genotypes)
    folder = genotypes.packed[0].filename.parent
    texts = [*folder.glob("*.bim"), *folder.glob("*.fam")]
    try:
        for path in texts:
            path.rename(f"{path}.away")
        with get_task_stream(client) as stream:
            BregmanRegressor().fit(remote, y)
    finally:
        for path in texts:
            os.rename(f"{path}.away", path)
    assert len({task["worker"] for task in tasks_named(stream, "_answer-")}) == 2


def test_a_request_travels_once_to_each_worker(client, array, monkeypatch):
    remote, sizes, scan = spread(array, n_blocks=20), [], Spread.scan

    def counted(self, request):
        sizes.append(len(request))
        return scan(self, request)

    def fetched(dask_worker):
        keys = [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]
        dask_worker.transfer_incoming_log.clear()
        return sum(str(key).startswith("bytes") for key in keys)

    monkeypatch.setattr(Spread, "scan", counted)
    client.run(fetched)
    with get_task_stream(client) as stream:
        BregmanRegressor().fit(remote, trait(array))
    assert len(tasks_named(stream, "bytes")) == len(sizes)
    assert 0 < sum(client.run(fetched).values()) <= len(sizes)


FITS_OF_TWO_SIZES = """
import sys, threading, time
import dask.array as da, numpy as np, psutil
from distributed import Client
from bregsparse import BregmanRegressor

def watch():
    while True:
        resident.append(psutil.Process().memory_info().rss)
        time.sleep(0.005)

resident = []
threading.Thread(target=watch, daemon=True).start()
with Client(sys.argv[1]):
    for p in (2000, 32_000):
        X = da.random.default_rng(0).random((2000, p), chunks=(2000, p // 8))
        y = 4 * X[:, :3].sum(axis=1).compute() + np.random.default_rng(1).normal(size=2000)
        model = BregmanRegressor().fit(X, y)
        assert list(model.selected_) == [0, 1, 2] and model.score(X, y) > 0.7
        print(max(resident))
"""


def test_client_memory_does_not_grow_with_x(client):
    # In a process of its own, since this one holds the scheduler. X has 32 MB, then 512 MB.
    command = [sys.executable, "-c", FITS_OF_TWO_SIZES, client.scheduler.address]
    small, large = map(int, subprocess.check_output(command).split())
    assert large < small + 25e6


def test_blocks_are_freed_with_the_result(client, array):
    def n_held():
        return sum("ndarray" in str(key) for key in client.who_has())

    remote = spread(array, n_blocks=4)
    model = BregmanRegressor().fit(remote, trait(array))
    assert n_held() == 4
    del remote
    deadline = time.monotonic() + 30
    while n_held() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert n_held() == 0 and list(model.selected_) == SIGNALS


def test_a_worker_error_arrives_intact(client, array):
    X = array.copy()
    X[17, 2345] = np.nan
    errors = []
    for given in (X, da.from_array(X, (N, 300))):
        with pytest.raises(ValueError, match="2345") as error:
            BregmanRegressor().fit(given, trait(array))
        errors.append(str(error.value))
    assert errors[0] == errors[1]


def test_bad_dask_arrays_are_refused(array):
    X, y = da.from_array(array, (N, 300)), trait(array)
    for bad, message in [
        (X[:, X[0] > 0], "compute_chunk_sizes"),
        (X[:, 0], "2D"),
        (X[:, :0], "0 feature"),
        (X.map_blocks(lambda block: block[:, 1:], dtype=float), "declares"),
    ]:
        with pytest.raises(ValueError, match=message):
            BregmanRegressor().fit(bad, y)


def test_pgen_is_refused_with_the_remedy(client, tmp_path):
    pgenlib = pytest.importorskip("pgenlib")
    to_bed(tmp_path / "g.bed", np.ones((4, 1)))
    with pgenlib.PgenWriter(bytes(tmp_path / "g.pgen"), 4, 1, nonref_flags=False) as writer:
        writer.append_biallelic(np.ones(4, np.int8))
    with pytest.raises(ValueError, match="--make-bed"):
        spread(read_plink(tmp_path / "g.pgen"))


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['dask'] = None; import bregsparse.distributed"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[dask]"' in result.stderr


@pytest.mark.parametrize("form", ["dask", "plink", "uploaded"])
def test_a_worker_is_killed_during_the_fit(client, array, genotypes, form, tmp_path):
    local = genotypes if form == "plink" else array
    remote = da.from_array(array, (N, 300)) if form == "dask" else spread(local, n_blocks=10)
    y, marker = trait(local, "binary"), tmp_path / "killed"

    def arm():
        """The first worker to start its thirteenth task dies in it, after the first pass."""
        from bregsparse._input import dask_blocks

        design, calls = dask_blocks._design, iter(range(10**6))

        def dying(*arguments):
            if next(calls) == 12:
                dask_blocks._design = design
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return design(*arguments)
                os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            return design(*arguments)

        dask_blocks._design = dying
        return os.getpid()

    before = set(client.run(arm).values())
    model = BregmanClassifier().fit(remote, y)
    assert marker.exists()
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_same_model(model, BregmanClassifier().fit(local, y), remote, local)


def test_a_panel_is_the_local_one(client, array, genotypes):
    estimator = BregmanRegressor(n_features_to_select=7)
    for X in array, genotypes:
        y = np.asarray(X[:, SIGNALS[:4]]).sum(axis=1) + np.random.default_rng(2).normal(size=N)
        local = estimator.fit(X, y).coef_
        assert_allclose(estimator.fit(spread(X, client), y).coef_, local, atol=1e-4)
