"""Speed on genotypes in a .bed file, at biobank scale (5 GB in TMPDIR), and on sparse X."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import bed, synthetic
from ..report import Row, Settings, at_least, below, table
from ..timing import DEFAULT, MODE, NOTE, PASS, TWO_THREADS, measure

CASES = ["genotypes", "biobank", "sparse"]
OPENED, OPENED_TWO_THREADS = "bregsparse.opened", "bregsparse.opened_two_threads"


@contextmanager
def _bed_file(settings: Settings, n: int, p: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder) / "simulated"
        bed.write_random(prefix, n, p, settings.rng("variants"))
        yield prefix


def _genotypes(settings: Settings) -> None:
    with _bed_file(settings, 10_000, 50_000) as prefix:
        rng = settings.rng("genotypes")
        problem = synthetic.trait_on_genotypes(prefix, 50_000, "gaussian", 20, 0.1, rng)
        peers = ["adelie.path"] if settings.peers else []
        ours = [PASS, DEFAULT, MODE, TWO_THREADS, OPENED, OPENED_TWO_THREADS]
        timings = measure(ours + peers, [problem])
    note = (
        f"{NOTE} A pass is one of our own over the file. Our time runs from the .bed to the "
        "posterior; adelie's leaves out the conversion to its own format. Times as fast as adelie: "
        f"{at_least(timings.speedup(DEFAULT), 10)}. Two threads against one: "
        f"{at_least(timings.speedup(TWO_THREADS, DEFAULT), 1.6)}; for the fit alone, with the "
        f"files open: {at_least(timings.speedup(OPENED_TWO_THREADS, OPENED), 1.6)}."
    )
    table("Genotypes: 10,000 × 50,000, 20 signals", timings.rows("genotypes"), note)


def _biobank(settings: Settings) -> None:
    n, p = 100_000, 200_000
    rows: list[Row] = []
    with _bed_file(settings, n, p) as prefix:
        for family, effect in (("gaussian", 0.04), ("binomial", 0.08)):
            rng = settings.rng(f"biobank-{family}")
            problem = synthetic.trait_on_genotypes(prefix, p, family, 50, effect, rng, 10)
            timings = measure([PASS, DEFAULT], [problem])
            one_pass, fit = timings.rows(family)
            fit["time in passes"] = below(timings.speedup(PASS, DEFAULT), 40)
            fit["extra MB"] = below(timings[DEFAULT].extra_bytes / 1e6, 2000)
            rows += [one_pass, fit]
    table("Biobank: 100,000 × 200,000, 10 covariates, 50 signals", rows)


def _sparse(settings: Settings) -> None:
    problem = synthetic.sparse_counts(50_000, 20_000, 0.05, 20, 0.15, settings.rng("sparse"))
    peers = ["adelie.path", "glmnet.path"] if settings.peers else []
    timings = measure([PASS, DEFAULT, MODE, *peers], [problem])
    note = f"Times as fast as the fastest peer: {at_least(timings.speedup(DEFAULT), 3)}."
    table("Sparse: 50,000 × 20,000 at 5% density, 20 signals", timings.rows("sparse"), note)


def run(settings: Settings) -> None:
    for case in settings.chosen(CASES):
        {"genotypes": _genotypes, "biobank": _biobank, "sparse": _sparse}[case](settings)
