import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import statsmodels.api as sm
from cli_support import DATA, SIGNALS, run, write_study
from genotype_support import random_dosages, write_bed

import bregsparse
from bregsparse.report.drawing import Genome
from bregsparse.report.effects import Measure


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    @property
    def text(self):
        return " ".join(" ".join(self.texts).split())

    def all(self, wanted):
        return [attributes for tag, attributes in self.elements if tag == wanted]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_study()


def report(flags):
    run(f"fit {DATA} {flags} --out run")
    return Page("run/report.html")


@pytest.mark.parametrize(
    ("flags", "measure"),
    [
        ("--trait height", "Effect"),
        ("--trait subtype", "Odds ratio"),
        ("--trait height,width --lam 1", "Effect"),
        ("--trait reads --exposure depth --family poisson", "Rate ratio"),
        ("--trait amount --family gamma", "Ratio of means"),
        ("--time days --event died", "Hazard ratio"),
    ],
)
def test_the_page_is_complete_and_self_contained(study, flags, measure):
    page = report(flags)
    assert len(page.all("svg")) == 2 and not page.all("script")
    for _, attributes in page.elements:
        assert not {"src", "href"} & set(attributes)
        assert attributes.get("xlink:href", "#").startswith(("#", "data:"))
    parts = ["2 signals were found", f"{measure} per SD", "120 samples used", "SHA-256"]
    for part in (*SIGNALS, *parts, "bregsparse fit --x X.csv"):
        assert part in page.text
    assert f"bregsparse {bregsparse.__version__}" in page.text


def test_odds_ratios_are_those_of_a_logistic_regression(study):
    X, table = study
    text = report("--trait status --case tumour --covariate-names sex,depth").text
    counts = table["status"].value_counts()
    assert f"normal ({counts['normal']} samples), tumour ({counts['tumour']} samples)" in text
    terms = X[SIGNALS].assign(depth=table["depth"], male=1.0 * (table["sex"] == "M"), one=1.0)
    coef = sm.Logit(table["status"] == "tumour", terms).fit(disp=0).params

    def logs(start, count):
        cells = re.search(re.escape(start) + r" (\S+) \(.*?\)" * count, text).groups()
        return np.log([float(cell) for cell in cells])

    assert logs("g3 >99%", 2) == pytest.approx(coef["g3"] * np.r_[X["g3"].std(), 1], rel=0.1)
    per_sd, per_unit = logs("depth", 2)
    assert per_sd == pytest.approx(per_unit * table["depth"].std(), rel=0.1)
    assert logs("sex=M (against F)", 1) == pytest.approx([coef["male"]], abs=0.1)


def test_a_set_is_one_row(study):
    X, _ = study
    X.assign(twin=X["g3"]).to_csv("X.csv")
    text = report("--trait height").text
    assert "2 signals were found" in text and re.search(r"Or else (twin|g3) \((49|50|51)%\)", text)


@pytest.mark.parametrize("flags", ["", "--max-features 0"])
def test_the_empty_model(study, flags):
    page = report(f"--trait noise {flags}")
    assert "No signal was found." in page.texts
    assert "nan" not in str(page.elements)


@pytest.mark.parametrize("flags", ["", "--all-traits"])
def test_warnings_come_first(study, flags):
    _, table = study
    table.assign(copies=30.5).to_csv("pheno.csv")
    text = report(f"--trait height --weights copies --max-features 1 {flags}").text
    assert (
        text.index("weights are frequencies") < text.index("size cap") < text.index("samples used")
    )


@pytest.mark.parametrize("flags", ["", "--all-traits"])
def test_names_stay_text(study, flags):
    X, table = study
    name = "<script>alert(1)</script>"
    X.rename(columns={"g3": name, "g17": "基因$x$"}).to_csv("X.csv")
    table = table.rename(columns={"subtype": "<img>", "sex": "<video>"})
    table.replace({"A": "<iframe>", "M": "<audio>"}).to_csv("pheno.csv")
    page = report(f"--trait <img> --covariate-names <video> {flags}")
    assert not {"script", "img", "video", "iframe", "audio"} & {tag for tag, _ in page.elements}
    assert {name, "基因$x$"} <= set(page.texts) and "Glyph" not in page.text


def test_many_traits_have_one_page(study):
    _, table = study
    table.assign(same=1).to_csv("pheno.csv")
    run(f"fit {DATA} --all-traits --trait height,status,noise,same --out run", exit_code=3)
    text = Page("run/report.html").text
    assert text.index("same was not fitted") < text.index("2 of 4 traits have a signal")
    assert "status 1 g3 >99%" in text and "Odds ratio" in text


def test_genotypes_get_manhattan_and_qq_plots(study):
    _, table = study
    write_bed("g", random_dosages(len(table), 50), iid=table.index, bp_position=np.arange(1, 51))
    for flags, is_drawn in ("", True), ("--manhattan no", False), ("--clusters depth", False):
        run(f"fit --bfile g --y pheno.csv --trait status {flags} --out run --overwrite")
        assert ("λ = " in Page("run/report.html").text) == is_drawn
    assert (
        "no Manhattan plot: associations take one"
        in report("--trait subtype --manhattan yes --overwrite").text
    )


def test_no_report_leaves_a_page_of_the_users_alone(study):
    Path("run").mkdir()
    Path("run/report.html").write_text("mine")
    for flags in "", "--overwrite":
        run(f"fit {DATA} --trait height --no-report --out run {flags}")
    assert Path("run/report.html").read_text() == "mine" and Path("run/model.npz").exists()


def test_the_page_ignores_the_settings_of_matplotlib(study):
    report("--trait height")
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        run(f"fit {DATA} --trait height --out again")
        assert matplotlib.rcParams["text.usetex"]
    assert Path("again/report.html").read_bytes() == Path("run/report.html").read_bytes()


@pytest.mark.parametrize(
    ("ratio", "text"), [(2.345678, "2.35"), (1.00041, "1.00041"), (1e9, ">1,000,000"), (1, "1")]
)
def test_a_ratio_keeps_the_digits_that_matter(ratio, text):
    assert Measure("", True, "").number(np.log(ratio)) == text


def test_variants_lie_in_the_order_of_the_genome():
    genome = Genome.of(np.array(["X", "10", "2", "2"]), np.array([500, 900, 800, 100]))
    assert [name for _, name in genome.ticks] == ["2", "10", "X"]
    assert genome.places.argsort().tolist() == [3, 2, 1, 0]
