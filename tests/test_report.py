from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import DATA, SIGNALS, run, write_study

import bregsparse
from bregsparse.report import charts
from bregsparse.report.canvas import Axis


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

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
    "flags", ["--trait height", "--trait subtype", "--trait height,width --lam 1"]
)
def test_the_page_is_complete_and_self_contained(study, flags):
    page = report(flags)
    assert len(page.all("svg")) == 4
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.elements)
    assert all(0 <= float(point["cx"]) <= 920 for point in page.all("circle"))
    text = " ".join(page.texts)
    for part in (*SIGNALS, "120 samples used", "bregsparse fit --x X.csv", "SHA-256"):
        assert part in text
    assert f"bregsparse {bregsparse.__version__}" in text


@pytest.mark.parametrize("flags", ["", "--max-features 0"])
def test_the_empty_model(study, flags):
    page = report(f"--trait noise {flags}")
    assert "No feature was selected." in page.texts
    assert "nan" not in str(page.elements)
    # The score and the evidence differ by rounding alone, which must not set the scale.
    ticks = charts.evidence(bregsparse.load("run")._model).y_axis.ticks
    assert len({text for _, text in ticks}) == len(ticks) > 1
    assert all(value % 1 == 0 for value, _ in ticks)


def test_names_stay_text(study):
    X, table = study
    name = "<script>alert(1)</script>"
    X.rename(columns={"g3": name}).to_csv("X.csv")
    table = table.rename(columns={"subtype": "<img>", "sex": "<video>"})
    table.replace({"A": "<iframe>", "M": "<audio>"}).to_csv("pheno.csv")
    page = report("--trait <img> --covariate-names <video>")
    assert not {"script", "img", "video", "iframe", "audio"} & {tag for tag, _ in page.elements}
    assert name in page.texts


def variants(chromosomes, positions, pip):
    columns = {"chromosome": chromosomes, "position": positions, "pip": pip}
    table = pd.DataFrame(columns).assign(feature="v", selected=0)
    return table.assign(credible_set=pd.Series(dtype="Int64"))


def test_variants_lie_in_the_order_of_the_genome():
    table = variants(["X", "10", "2", "2"], [500, 900, 800, 100], [0.4, 0.3, 0.2, 0.1])
    chart = charts.inclusion(table)
    assert [name for _, name in chart.x_axis.ticks] == ["2", "10", "X"]
    assert [hint[-5:] for *_, hint in sorted(chart.points)] == ["0.100", "0.200", "0.300", "0.400"]


def test_a_million_features_make_a_small_chart():
    order = np.arange(1_000_000)
    pip = np.random.default_rng(0).random(len(order))
    chart = charts.inclusion(variants(pd.Categorical(order // 20), order % 20, pip))
    assert len(chart.points) + len(chart.bands) + len(chart.labels) + len(chart.x_axis.ticks) < 700
    assert chart.n_hidden + len(chart.points) == (pip >= 0.001).sum()


@pytest.mark.parametrize("values", [[0], [-3e7, -3e7], [1e-9, 4e-9], [-1234567.1, -1234560.2]])
def test_an_axis_holds_its_values_and_has_distinct_ticks(values):
    axis = Axis.over(values, "")
    assert all(0 < axis.share(value) < 1 for value in values)
    assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 8
