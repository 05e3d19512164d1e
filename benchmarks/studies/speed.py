"""Time, passes, memory and wrong features beside the peers, on matrices in memory.

Genotypes on disk are in `storage`, and start-up and the command line in `startup`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import chart, real, synthetic
from ..problem import Problem
from ..report import Row, Settings, at_least, at_most, below, skip_without_data, table, text
from ..timing import DEFAULT, MODE, NOTE, PASS, TWO_THREADS, Timings, measure

ABESS, GLMNET_CV = "abess.ebic", "glmnet.lasso_cv"
TWO_THREAD_PASS = "bregsparse.pass_on_two_threads"
PATHS = ("adelie.path", "glmnet.path")
# The peers that can fit each family. skglm compiles at each start, so it joins the main cases only.
PEERS = {
    "gaussian": (*PATHS, ABESS, "sklearn.omp", "l0learn.path"),
    "binomial": (*PATHS, ABESS, "l0learn.path"),
    **dict.fromkeys(("poisson", "mgaussian", "multinomial"), (*PATHS, ABESS)),
    "cox": PATHS,  # abess takes over a minute, hundreds of times as long
    **dict.fromkeys(("gamma", "exponential"), ("glmnet.path",)),
}
EFFECTS = {"binomial": 1.0, "multinomial": 1.0, "poisson": 0.3, "custom": 0.3, "quasi": 0.3}


@dataclass(frozen=True)
class Case:
    generate: Callable[[Generator], Problem]
    tier: str = "other"
    data_sets: int = 1
    ours: str = DEFAULT
    peers: tuple[str, ...] | None = None  # None for all that can fit the family
    speedup: float = 2
    seeded_as: str | None = None  # to share another case's data


def dense(family: str, n: int = 500, p: int = 20_000, k: int = 10, **options: Any) -> Any:
    return partial(synthetic.dense, family, n, p, k, EFFECTS.get(family, 0.5), **options)


def stored(convert: Callable[[np.ndarray], np.ndarray]) -> Case:
    def generate(rng: Generator) -> Problem:
        problem = dense("gaussian")(rng)
        return replace(problem, X=convert(problem.X))

    return Case(generate, data_sets=3, seeded_as="medium-gaussian")


def public(name: str) -> Case:
    return Case(lambda rng: real.load(name))


MAIN_FAMILIES = ("gaussian", "binomial", "poisson")
SEVERAL = ("mgaussian", "multinomial", "cox")
VARIANTS = ("wheat-2", "wheat-4", "wheat-5", "oaks-depth")  # of real sets that are timed
CASES = {
    **{
        f"small-{design}": Case(partial(synthetic.talk, design, 500, intercept=True), "small", 20)
        for design in synthetic.TALK_FAMILY
    },
    **{f"medium-{f}": Case(dense(f), "medium", 3, speedup=3) for f in MAIN_FAMILIES},
    **{
        f"large-{f}": Case(dense(f, 2000, 50_000, 20), "large", speedup=3)
        for f in MAIN_FAMILIES[:2]
    },
    **{
        f"family-{family}": Case(dense(family), speedup=3 if family in SEVERAL else 2)
        for family in synthetic.RESPONSES
        if family not in MAIN_FAMILIES
    },
    "float32": stored(lambda X: X.astype(np.float32)),
    "c-order": stored(np.ascontiguousarray),
    "data-frame": Case(lambda rng: replace(dense("gaussian")(rng), as_frame=True)),
    "sparse": Case(partial(synthetic.sparse_counts, 5000, 20_000, 0.05, 10, 0.5), peers=PATHS),
    "tall": Case(dense("gaussian", 200_000, 200)),
    "wide": Case(dense("gaussian", 200, 1_000_000, 5)),
    "rho0.95": Case(dense("gaussian", rho=0.95)),
    "100-signals": Case(dense("gaussian", 2000, 20_000, 100)),
    "factors": Case(partial(synthetic.on_factors, 600, 20_000, 20, 8, 0.4)),
    "noise": Case(dense("gaussian", k=0)),
    **{f"real-{name}": public(name) for name in real.SETS if name not in VARIANTS},
    "predict": Case(dense("gaussian"), ours="bregsparse.predict", peers=("abess.predict",)),
    "sis": Case(dense("gaussian"), ours="bregsparse.screen", peers=("sklearn.screen",)),
    "background": Case(
        dense("gaussian"), ours="bregsparse.background", peers=("sklearn.ridge_cv",)
    ),
    "10x-features": Case(dense("gaussian", p=200_000), peers=()),
    "10x-samples": Case(dense("gaussian", n=5000), peers=()),
}
# Cases judged against medium-gaussian: the largest ratios of time and of memory.
RELATIVE = {"c-order": (1.3, np.nan), "10x-features": (12, 12), "10x-samples": (12, 12)}


def _methods(settings: Settings, case: Case, family: str) -> list[str]:
    ours = [PASS, case.ours] + [MODE] * (case.ours == DEFAULT)
    peers = PEERS.get(family, ()) if case.peers is None else case.peers
    if case.tier != "other":
        ours += [TWO_THREADS] + [TWO_THREAD_PASS] * (case.tier == "large")
        peers += (GLMNET_CV, "skglm.mcp") + ("skglm.mcp_newton",) * (family != "poisson")
    return ours + list(peers) * settings.peers


def _targets(case: Case, timings: Timings, matrix_bytes: float) -> dict[str, str]:
    speedup, fit = timings.speedup, timings[case.ours]
    if case.tier == "small":
        return {
            "times as fast as glmnet's CV": at_least(speedup(DEFAULT, GLMNET_CV), 20),
            "mode: times as fast as the fastest peer": at_least(speedup(MODE), 2),
            "two threads against one": at_least(speedup(TWO_THREADS, DEFAULT), 1),
        }
    targets = {"times as fast as the fastest peer": at_least(speedup(case.ours), case.speedup)}
    if case.tier != "other":
        fewest_wrong = min((peer.wrong for peer in timings.peers()), default=np.nan)
        targets |= {
            "times as fast as abess": at_least(speedup(DEFAULT, ABESS), 10),
            "times as fast as glmnet's CV": at_least(speedup(DEFAULT, GLMNET_CV), 100),
            "mode: times as fast as the fastest peer": at_least(speedup(MODE), 5),
            "time against the mode's": at_most(speedup(MODE, DEFAULT), 2),
            "wrong features against the best peer": at_most(fit.wrong, fewest_wrong),
        }
    if case.tier == "large":
        targets |= {
            "mode: time in passes": at_most(speedup(PASS, MODE), 6),
            "extra memory, % of X": below(100 * fit.extra_bytes / matrix_bytes, 10),
            "two threads against one": at_least(speedup(TWO_THREADS, DEFAULT), 1.6),
            "the same for NumPy's pass": text(speedup(TWO_THREAD_PASS, PASS)),
        }
    return targets


def _relative(name: str, results: dict[str, Timings], sizes: dict[str, float]) -> Row:
    fit, base = results[name][DEFAULT], results["medium-gaussian"][DEFAULT]
    time_limit, memory_limit = RELATIVE[name]
    # With X, since the medium case fits into memory that the process already holds.
    memory = (sizes[name] + fit.extra_bytes) / (sizes["medium-gaussian"] + base.extra_bytes)
    return {
        "case": name,
        "time": at_most(fit.seconds / base.seconds, time_limit),
        "peak memory, X included": at_most(memory, memory_limit),
    }


def run(settings: Settings) -> None:
    results: dict[str, Timings] = {}
    sizes: dict[str, float] = {}
    verdicts: dict[str, list[Row]] = {"small": [], "medium": [], "large": [], "other": []}
    for name in settings.chosen(CASES):
        case = CASES[name]
        with skip_without_data(name):
            rngs = settings.rngs(case.seeded_as or name, settings.count(case.data_sets))
            problems = [case.generate(rng) for rng in rngs]
            family, (n, p) = problems[0].family, problems[0].X.shape
            results[name] = timings = measure(_methods(settings, case, family), problems)
            table(f"{name}: {n:,} × {p:,}, data sets: {len(problems)}", timings.rows(name))
            sizes[name] = 8 * n * p
            verdicts[case.tier].append({"case": name, **_targets(case, timings, sizes[name])})
            del problems  # the next case may need the memory
    for tier, rows in verdicts.items():
        table(f"Targets: {tier} cases", rows, f"{NOTE} The mode is posterior=False.")
    if "medium-gaussian" in results:
        rows = [_relative(name, results, sizes) for name in RELATIVE if name in results]
        table("As multiples of medium-gaussian", rows)
    chart.save(results)
