"""The manual's `python` and `sh` blocks run as written. Those marked `bash` install, and do not."""

import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import bregsparse
from bregsparse import families

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
DATA_SETS = ["leukemia", "mice_hs", "height_chr22"]
TRUE_FEATURES = "[ 0  1  2  3  4 15 16 17 18 19]"

# What each page's prose promises, given its variables and all that it printed.
PROMISES = {
    "README.md": lambda names, out: TRUE_FEATURES in out,
    "quick-start.md": lambda names, out: all(
        re.search(rf"{kind} \[ *3 +8\b", out) for kind in ("classes", "counts", "survival")
    ),
    "expression-study.md": lambda names, out: (
        len(names["model"].selected_) == 1
        and "separated" in str(names["model"].summary())
        and Path("run/report.html").is_file()
    ),
    "genotype-study.md": lambda names, out: (
        "rs6180537" in out and 0 < len(names["model"].selected_) < len(names["sparse"].selected_)
    ),
    "summary-statistics.md": lambda names, out: (
        len(names["found"].credible_sets()) > 0 and Path("height/report.html").is_file()
    ),
    "uncertainty.md": lambda names, out: (
        np.allclose(names["model"].inclusion_probabilities_[:2], 0.5, atol=0.01)
        and [sorted(members) for members in names["model"].credible_sets()] == [[0, 1]]
        and names["model"].credible_intervals()[:3, 0].tolist() == [0, 0, 0]
        and names["model"].inclusion_probabilities_[2] < 0.5
    ),
    "coming-from.md": lambda names, out: np.allclose(
        names["posterior_mean"], names["model"].sample_posterior(4000).mean(axis=0), atol=0.1
    ),
    "adding-a-divergence.md": lambda names, out: (
        out == "[4]\n[4]\n"
        and np.isclose(
            names["custom"].divergence(names["y"], 2), families.Tweedie(3).divergence(names["y"], 2)
        )
    ),
    "background.md": lambda names, out: out.startswith("[7] "),
    "command-line.md": lambda names, out: len(list(Path("traits/models").iterdir())) == 2,
    "files.md": lambda names, out: names["G"].shape[0] == 1000,
    "model-file.md": lambda names, out: len(names["model"].selected_) == 10,
    "validation.md": lambda names, out: names["result"].scores.loc["auc", "score"] > 0.7,
    "panels.md": lambda names, out: len(names["model"].selected_) == 5,
    "scaling.md": lambda names, out: len(names["model"].selected_) > 0,
}


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def run_shell(code):
    script = f'bregsparse() {{ "$0" -m bregsparse "$@"; }}\n{code}'
    subprocess.run(["bash", "-euc", script, sys.executable], check=True, timeout=300)


def link_data(source, folder):
    """With the phenotypes of every third mouse alone, since a background's time grows as n³."""
    folder.mkdir()
    for path in source.iterdir():
        if path.name == "phenotypes.tsv":
            (folder / path.name).write_text("".join(path.read_text().splitlines(True)[::3]))
        else:
            (folder / path.name).symlink_to(path)


@pytest.mark.parametrize("page", PROMISES)
def test_a_page_runs_and_keeps_its_promises(page, request, tmp_path, monkeypatch, capfd):
    blocks = [block for block in BLOCK.findall(text(page)) if block[0] in ("python", "sh")]
    for name in DATA_SETS:
        if any(name in code for _, code in blocks):
            link_data(request.getfixturevalue("shared_data") / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    request.addfinalizer(lambda: plt.close("all"))
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            run_shell(code)
    out = capfd.readouterr().out
    print(out)
    assert PROMISES[page](names, out)


def test_no_python_example_goes_unrun():
    assert {page for page in PAGES if "```python" in text(page)} <= set(PROMISES)


def test_the_demo_finds_the_true_features():
    demo = [sys.executable, ROOT / "examples" / "simulated.py"]
    assert subprocess.check_output(demo, text=True, timeout=300).count(TRUE_FEATURES) == 2


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", BLOCK.sub("", text(page))):
        target = PAGES[page].parent / (file or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target.name).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_reference_names_the_whole_interface():
    names = {*bregsparse.__all__, *families.__all__, *families.BY_NAME}
    for kind in (bregsparse.BregmanRegressor, bregsparse.BregmanClassifier, bregsparse.BregmanCox):
        names |= set(inspect.signature(kind).parameters)
        for base in kind.__mro__:
            if base.__module__.startswith("bregsparse"):
                names |= {name for name in vars(base) if not name.endswith("_request")}
    public = {name for name in names if name[0] != "_"} - {"Family", "as_family"}
    assert public - set(re.findall(r"\w+", text("api.md"))) == set()


def test_the_release_files_agree_on_the_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
