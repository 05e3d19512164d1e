import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from matplotlib import pyplot
from numpy.testing import assert_allclose

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor, plot
from bregsparse.io import read_plink

matplotlib.use("agg")
PLOTS = [plot.path, plot.evidence, plot.inclusion, plot.intervals]
NAMES = [r"$\nonsense$", "<script>", "_hidden"]

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 40))
signal = X[:, :3] @ [1.5, -1.0, 1.0]
y = signal + rng.normal(size=120)
FITS = {
    "empty": (BregmanRegressor(), np.ones(120)),
    "one lambda": (BregmanRegressor(lam=1.0, unpenalized=[5]), y),
    "responses": (BregmanRegressor(), signal[:, None] + rng.normal(size=(120, 12))),
    "classes": (BregmanClassifier(), (3 * X[:, :3] + rng.gumbel(size=(120, 3))).argmax(axis=1)),
    "cox": (BregmanCox(), np.c_[rng.exponential(np.exp(-signal)), np.ones(120)]),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    frame = pd.DataFrame(X, columns=NAMES + [f"g{j}" for j in range(3, 40)])
    return BregmanRegressor().fit(frame, y)


def as_svg(ax):
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text, format="svg")
    return text.getvalue()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", FITS)
def test_every_kind_of_model_draws_on_the_given_axes(kind):
    estimator, response = FITS[kind]
    estimator.fit(X, response)
    figure, axes = pyplot.subplots(2, 2)
    for draw, ax in zip(PLOTS, axes.flat, strict=True):
        assert draw(estimator, ax) is ax
    assert pyplot.get_fignums() == [figure.number]
    assert as_svg(ax).count("No feature") == (3 if kind == "empty" else 0)


@pytest.mark.parametrize("draw", [plot.path, plot.inclusion, plot.intervals])
def test_names_stay_text(model, draw):
    svg = as_svg(draw(model))
    assert r"$\nonsense$" in svg and "&lt;script&gt;" in svg and "_hidden" in svg


def test_path_shows_standardised_coefficients(model):
    largest = plot.path(model).lines[1]
    assert_allclose(largest.get_xdata(), model.path_.lam)
    assert_allclose(largest.get_ydata(), model.path_.coef[:, 0] * X[:, 0].std())


def test_evidence_peaks_at_the_chosen_lambda(model):
    _, score, chosen = plot.evidence(model).lines
    assert score.get_xdata()[score.get_ydata().argmax()] == chosen.get_xdata()[0] == model.lam_


def test_inclusion_shows_the_probabilities(model):
    columns, heights = plot.inclusion(model).collections[1].get_offsets().T
    assert set(model.selected_) <= set(columns)
    assert_allclose(heights, model.inclusion_probabilities_[columns.astype(int)])


def test_intervals_are_those_given_inclusion(model):
    segments = np.array(plot.intervals(model, level=0.8).collections[0].get_segments())
    assert_allclose(segments[:3, :, 0], model.credible_intervals(0.8, conditional=True)[:3])


@pytest.mark.parametrize("layout", ["two chromosomes", "one chromosome", "no positions"])
def test_inclusion_along_the_genome(tmp_path, layout):
    dosages = np.random.default_rng(1).binomial(2, 0.4, (120, 20)).astype(float)
    chromosomes = ["2" if layout == "one chromosome" else "1"] * 10 + ["2"] * 10
    positions = np.tile(np.arange(1, 11), 2) * (0 if layout == "no positions" else 10**6)
    properties = {"chromosome": chromosomes, "bp_position": positions}
    to_bed(tmp_path / "g.bed", dosages, properties=properties)
    ax = plot.inclusion(
        BregmanRegressor().fit(read_plink(tmp_path / "g"), 3 * dosages[:, 14] + X[:, 9])
    )
    ((ring, _),) = ax.collections[-1].get_offsets()
    if layout == "two chromosomes":
        assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2"]
        assert ring == pytest.approx(ax.get_xticks()[1])
    else:
        assert ring == (5 if layout == "one chromosome" else 14)


def test_a_chromosome_without_positions_is_named(tmp_path):
    properties = {"chromosome": list("11XX"), "bp_position": [10, 20, 0, 0]}
    to_bed(tmp_path / "g.bed", (X[:, :4] > 0).astype(float), properties=properties)
    ax = plot.inclusion(BregmanRegressor().fit(read_plink(tmp_path / "g"), y))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "X"]


def test_the_mode_alone_has_no_uncertainty_to_draw():
    mode = BregmanRegressor(posterior=False).fit(X, y)
    for draw in (plot.inclusion, plot.intervals):
        with pytest.raises(ValueError, match="posterior=True"):
            draw(mode)
    assert not pyplot.get_fignums()
    assert plot.path(mode).has_data() and plot.evidence(mode).has_data()


def test_intervals_per_sd_are_labelled_as_ratios():
    estimator, response = FITS["cox"]
    ax = plot.intervals(estimator.fit(3 * X, response), per_sd=True)
    segments = np.array(ax.collections[0].get_segments())
    expected = estimator.credible_intervals(conditional=True)[:3] * 3 * X.std(axis=0)[:3, None]
    assert_allclose(segments[:3, :, 0], expected)
    assert ax.get_xlabel().startswith("Hazard ratio per SD")
    assert_allclose(
        [float(tick.get_text()) for tick in ax.get_xticklabels()], np.exp(ax.get_xticks())
    )


def test_a_million_p_values_make_a_small_chart_with_the_same_peak():
    p = np.random.default_rng(0).random(1_000_000)
    p[[5, 700_000]] = np.nan, 1e-30
    tests = pd.DataFrame({"p": p})
    columns, heights = plot.manhattan(tests).lines[0].get_data()
    assert len(columns) < 100_000 and columns[heights.argmax()] == 700_000
    ax = plot.qq(tests)
    expected, observed = ax.lines[0].get_data()
    assert observed.max() == heights.max() == pytest.approx(30)
    assert_allclose(observed[expected < 3], expected[expected < 3], atol=0.05)
    assert ax.texts[0].get_text() == "λ = 1.00"
