"""`associations` with a background beside BOLT-LMM's infinitesimal model.

Simulated traits have 1,000 effects on the odd chromosomes, so the even ones are null.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from bregsparse import associations
from bregsparse.io import Genotypes, read_genotypes

from .. import cohort, real
from ..report import Row, Settings, skip_without_data, table

CASES = ["mice-weight", "mice-simulated", "cohort-3000", "cohort-10000"]


def _bolt(prefix: Path, samples: pd.DataFrame) -> pd.DataFrame:
    """`samples` has FID, IID, y and perhaps sex."""
    with tempfile.TemporaryDirectory() as name:
        samples.to_csv(Path(name, "trait"), sep=" ", index=False)
        variants = pd.read_csv(f"{prefix}.bim", sep=r"\s+", header=None, dtype={0: str})
        variants[2], variants[3] = 0, np.arange(len(variants)) + 1  # it wants them in order
        variants.to_csv(Path(name, "g.bim"), sep="\t", header=False, index=False)
        flags = [f"--bed={prefix}.bed", "--bim=g.bim", f"--fam={prefix}.fam", "--lmmInfOnly"]
        flags += ["--phenoFile=trait", "--phenoCol=y", "--statsFile=stats", "--numThreads=1"]
        flags += ["--covarFile=trait", "--covarCol=sex"] if "sex" in samples else []
        subprocess.run(["bolt", *flags], cwd=name, check=True, capture_output=True)
        return pd.read_csv(Path(name, "stats"), sep="\t")


def _is_null(G: Genotypes) -> np.ndarray:
    return (pd.to_numeric(G.variants["chromosome"], errors="coerce") % 2 == 0).to_numpy()


def _simulated(G: Genotypes, rng: np.random.Generator) -> np.ndarray:
    causal = rng.choice(np.flatnonzero(~_is_null(G)), 1000, replace=False)
    genetic = stats.zscore(G[:, causal].to_numpy() @ rng.normal(size=1000))
    return genetic + rng.normal(size=len(G))


def _row(case: str, settings: Settings) -> Row:
    is_mice = case.startswith("mice")
    prefix = real.folder("mice_hs") / "mice" if is_mice else cohort.files(settings.seed)[0]
    G = read_genotypes(prefix)[: None if is_mice else int(case.partition("-")[2])]
    samples, covariates = G.samples[["FID", "IID"]].copy(), None
    if case == "mice-weight":
        samples["y"] = real.responses("mice_hs")["Obesity.EndNormalBW"].to_numpy()
        samples["sex"] = G.samples["SEX"]
        G, samples = G[samples["y"].notna().to_numpy()], samples.dropna()
        covariates = samples[["sex"]]
    else:
        samples["y"] = _simulated(G, settings.rng(case))
    started = time.process_time()
    ours = associations(G, samples["y"], covariates=covariates, n_jobs=1)
    row: Row = {"Case": case, "CPU seconds": time.process_time() - started}
    best = ours.loc[ours["p"].idxmin()]
    row["Best"] = f"chromosome {best['chromosome']}, p = {best['p']:.1e}"
    plain = associations(G, samples["y"], covariates=covariates, background=False)
    found = {"ours": ours, "no background": plain}
    if settings.peers:
        theirs = _bolt(prefix, samples).set_index("SNP").loc[ours["feature"]].reset_index()
        found["BOLT"] = theirs.rename(columns={"BETA": "beta", "SE": "se"})
    z = {name: each["beta"] / each["se"] for name, each in found.items()}
    if settings.peers:
        row["BOLT's p there"] = f"{theirs['P_BOLT_LMM_INF'][best.name]:.1e}"
        row["Correlation of z"] = z["ours"].corr(z["BOLT"])
        row["Of effects"] = ours["beta"].corr(theirs["BETA"])
        row["Slope of z"] = (z["ours"] * z["BOLT"]).sum() / (z["BOLT"] ** 2).sum()
    if case != "mice-weight":
        row |= {f"Null χ², {name}": (each[_is_null(G)] ** 2).mean() for name, each in z.items()}
    return row


def run(settings: Settings) -> None:
    rows = []
    for case in settings.chosen(CASES):
        with skip_without_data(case):
            rows.append(_row(case, settings))
    table("Associations with a background", rows)
