import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from bregsparse import BregmanClassifier, BregmanCox, BregmanRegressor, families, load
from bregsparse._store.upgrade import VERSION
from bregsparse.io import read_plink

FIXTURES = Path(__file__).parent / "fixtures"

# Legacy RandomState never changes its stream, so the fixtures' predictions stay valid.
rng = np.random.RandomState(0)
X = rng.binomial(2, 0.4, (80, 12)).astype(float)
signal = 1.5 * (X[:, 0] - X[:, 1])
y = signal + rng.normal(size=80)
amounts = np.exp(y / 3)
frame = pd.DataFrame(X, columns=[f"g{j}" for j in range(12)])
covariates = pd.DataFrame({"age": rng.normal(50, 9, 80), "sex": rng.choice(["f", "m"], 80)})
# Two blocks of 25 near-copies, and 250 columns with tiny effects.
linked = rng.normal(size=(80, 300))
linked[:, :50] = rng.normal(size=(80, 2)).repeat(25, axis=1) + 0.01 * linked[:, :50]
linked_y = rng.normal(9 * (linked[:, 0] - linked[:, 25]) + 0.1 * linked[:, 50:].sum(axis=1))


def genotypes(folder, dosages=X, alleles="AG"):
    dosages = dosages.copy()
    dosages[:3, 0] = np.nan
    properties = {"allele_1": [alleles[0]] * 12, "allele_2": [alleles[1]] * 12}
    to_bed(folder / f"{alleles}.bed", dosages, properties=properties)
    return read_plink(folder / alleles)


def specimens(folder):
    """Between them these fill every part of the format: estimator, X, y, other arguments."""
    polygenic = 2 * y + X[:, 2:] @ np.resize([1.0, -1.0], 10)
    classes = np.array(["low", "mid", "top"], dtype=object)[np.digitize(y, [-1, 1])]
    return {
        "background": (
            BregmanRegressor(background=True, unpenalized=[5]),
            *(genotypes(folder), polygenic, {"covariates": covariates}),
        ),
        "linked": (BregmanRegressor(background=True, size_penalty=2.0), linked, linked_y, {}),
        "weighed": (
            BregmanRegressor(prior_weights={"g3": 5.0, "g4": 0}, effort=1e-9),
            *(frame, y, {}),
        ),
        "classes": (BregmanClassifier(class_weight={"top": 2}), frame, classes, {}),
        "cox": (BregmanCox(), X, np.c_[np.exp(-y), X[:, 4] < 2], {}),
        "counts": (
            BregmanRegressor(families.NegativeBinomial(4.0), lam=[0.5, 1.0], posterior=False),
            *(X, (3 * amounts).round(), {"offset": X[:, 3] / 9}),
        ),
        "matched": (BregmanClassifier(), X, y > 0, {"strata": np.arange(80) // 4}),
        "centres": (
            BregmanCox(),
            *(X, np.c_[np.exp(-y) / 9, np.exp(-y), X[:, 4] < 2], {"strata": covariates["sex"]}),
        ),
        "outliers": (
            BregmanRegressor(),
            frame.rename(index="s{}".format),
            np.where(np.arange(80) == 7, -999, y),
            {"covariates": (2000.0 + np.arange(80)[:, None] % 9) ** [1, 2, 3]},
        ),
        "panel": (BregmanClassifier(n_features_to_select=3), frame, y > 0, {}),
        "ranks": (BregmanRegressor(feature_transform="rank", impute=True), X, y, {}),
        "responses": (BregmanRegressor(), X, pd.DataFrame({"u": y, "v": amounts}), {}),
    }


def results(model, X, **others):
    found = {"coef": model.coef_, "intercept": model.intercept_}
    found["mean"] = getattr(model, "predict_proba", model.predict)(X, **others)[:5]
    if model.posterior:
        found |= {"pip": model.inclusion_probabilities_, "interval": model.credible_intervals()}
        members = [np.isin(range(model.n_features_in_), each) for each in model.credible_sets()]
        found["sets"] = np.array(members, dtype=int)
    if isinstance(model, BregmanCox):
        found["survival"] = model.predict_survival_function(X, [1.0], **others)[:5]
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def reloaded(model, folder):
    model.save(folder / "model.npz")
    return load(folder / "model.npz")


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_entries(path, contents):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def leaves(tree, prefix=""):
    """The name, holder and key of each value in a header."""
    for key, value in tree.items():
        if isinstance(value, dict) and "entry" not in value:
            yield from leaves(value, f"{prefix}{key}/")
        else:
            yield prefix + key, tree, key


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    cases = specimens(tmp_path_factory.mktemp("data")).items()
    with pytest.warns(UserWarning, match="set aside|raise effort"):
        return {name: (model.fit(X, y, **more), X, more) for name, (model, X, y, more) in cases}


def test_a_loaded_model_is_the_saved_one(fitted, tmp_path):
    for model, X, others in fitted.values():
        loaded = reloaded(model, tmp_path)
        assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
        assert results(loaded, X, **others) == results(model, X, **others)
        assert str(loaded.summary()) == str(model.summary())
        if model.posterior:
            assert_array_equal(*(m.predict_interval(X, **others) for m in (loaded, model)))
        loaded.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "model.npz").read_bytes()


def test_this_version_has_fixtures(fitted):
    """Writes them if they are absent, as after a rise of VERSION. Released ones never change."""
    folder = FIXTURES / f"v{VERSION}"
    if not folder.exists():
        folder.mkdir(parents=True)
        for name, (model, X, others) in fitted.items():
            model.save(folder / f"{name}.npz")
            (folder / f"{name}.json").write_text(json.dumps(results(model, X, **others)) + "\n")
        pytest.fail(f"wrote {folder}; commit it")
    assert {path.stem for path in folder.glob("*.npz")} == set(fitted)


def test_the_fixtures_fill_every_key_and_the_manual_names_it():
    """A failure means that the record changed: see "Changing the format" in docs/model-file.md."""
    is_filled = {}
    for path in (FIXTURES / f"v{VERSION}").glob("*.npz"):
        for name, part, key in leaves(json.loads(entries(path)["header.json"])["model"]):
            is_filled[name] = is_filled.get(name) or part[key] not in (None, [])
    for name in is_filled:
        assert any(f"{other}/".startswith(f"{name}/") and is_filled[other] for other in is_filled)
    manual = (FIXTURES.parents[1] / "docs" / "model-file.md").read_text(encoding="utf-8")
    assert set("/".join(is_filled).split("/")) <= set(re.findall(r"\w+", manual))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_still_predict_the_same(fitted, version):
    paths = sorted((FIXTURES / f"v{version}").glob("*.npz"))
    assert paths
    for path in paths:
        _, X, others = fitted[path.stem]
        found = results(load(path), X, **others)
        for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
            # The ends of an interval come from an approximate search, which may improve.
            tolerance = 1e-3 if name == "interval" else 1e-9
            assert_allclose(found[name], expected, tolerance, tolerance, err_msg=f"{path} {name}")
    for name in ("background", "linked"):
        assert load(FIXTURES / f"v{version}" / f"{name}.npz").background_share_ > 0.1
    assert min(map(len, load(FIXTURES / f"v{version}" / "linked.npz").credible_sets())) > 20


@pytest.mark.parametrize(
    "family",
    [
        *families.BY_NAME.values(),
        families.Linex(-0.3),
        families.Tweedie(np.float32(1.25)),
        families.Mahalanobis(np.eye(80) + 0.01),
    ],
    ids=repr,
)
def test_every_built_in_family(family, tmp_path):
    model = BregmanRegressor(family).fit(X, amounts / (1 + amounts))
    loaded = reloaded(model, tmp_path)
    assert loaded.family == family
    assert_array_equal(*(m.predict_interval(X[:3], kind="observation") for m in (loaded, model)))


@pytest.mark.parametrize(
    "family", [families.Quasi(np.ones_like), families.Custom(np.exp, np.exp, np.exp)]
)
def test_a_family_of_python_code_is_refused_before_writing(family, tmp_path):
    model = BregmanRegressor(family).fit(X, y / 9)
    with pytest.raises(ValueError, match=f"{type(family).__name__}.*only data"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["contrôle", "病例"]),
        np.array(["001", "1"], dtype=object),
        np.array([b"a", b"b"]),
        np.array([False, True]),
        np.array([-1, 1], dtype=np.int8),
        np.array([1.0, 2.0]),
        np.array(["2020-01-01", "2021-01-01"], dtype="M8[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type(labels, tmp_path):
    weight = "balanced" if labels.dtype.kind == "M" else {labels[1]: 2.0}
    model = BregmanClassifier(class_weight=weight)
    loaded = reloaded(model.fit(X, labels[(y > 0).astype(int)]), tmp_path)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.class_weight == model.class_weight


@pytest.mark.parametrize(
    "parameters",
    [
        {"unpenalized": pd.Index(["g3"]), "lam": np.array([0.5, 2]), "tau": np.float32(1e-5)},
        {"unpenalized": ("g3", np.int64(4)), "lam": range(1, 3), "max_features": np.int64(5)},
        {"unpenalized": np.arange(12) == 3, "lam": np.array(0.5), "fit_intercept": np.False_},
        {"unpenalized": "g3", "random_state": np.random.RandomState(0)},
    ],
)
def test_loaded_parameters_fit_the_same_model(parameters, tmp_path):
    model = BregmanRegressor(**parameters).fit(frame, y)
    assert_allclose(reloaded(model, tmp_path).fit(frame, y).coef_, model.coef_)


def test_names_are_kept_whole_and_compactly(tmp_path):
    names = ["x" * 5000, "nul\0", "a\nb", "", "\udc80", *(f"rs{j}" for j in range(20_000))]
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(10, len(names))))
    wide.columns = pd.Index(names, dtype=object)
    loaded = reloaded(BregmanRegressor(posterior=False).fit(wide, y[:10]), tmp_path)
    assert loaded.feature_names_in_.tolist() == names
    assert (tmp_path / "model.npz").stat().st_size < 5 * len(names)


def test_a_loaded_model_matches_alleles_and_imputes(fitted, tmp_path):
    model, X_fitted, others = fitted["background"]
    predictions = reloaded(model, tmp_path).predict(
        genotypes(tmp_path, 2 - X, "GA")[:, ::-1], **others
    )
    assert_allclose(predictions, model.predict(X_fitted, **others))


def test_a_run_folder_opens_and_numpy_reads_its_file(fitted, tmp_path):
    model = fitted["cox"][0]
    with pytest.raises(FileNotFoundError, match=r"model\.npz"):
        load(tmp_path)
    model.save(str(tmp_path / "model.npz"))
    assert_array_equal(load(tmp_path).coef_, model.coef_)
    with np.load(tmp_path / "model.npz", allow_pickle=False) as archive:
        assert_array_equal(archive["model/baseline/times"], model.event_times_)


def test_a_failed_save_leaves_the_earlier_file(fitted, tmp_path, monkeypatch):
    model, path = fitted["cox"][0], tmp_path / "m"
    path.write_text("earlier")
    with pytest.raises(NotFittedError):
        BregmanCox().save(path)
    with pytest.raises(ValueError, match="folder"):
        model.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        model.save(tmp_path / "absent" / "m")

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_saving_again_keeps_links_and_permissions(fitted, tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    fitted["cox"][0].save(tmp_path / "link")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    assert isinstance(load(tmp_path / "private"), BregmanCox)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_bad_files_name_the_file_and_the_cause(tmp_path):
    source, path = FIXTURES / "v1" / "cox.npz", tmp_path / "bad.npz"
    good = entries(source)
    newer = json.dumps(json.loads(good["header.json"]) | {"version": VERSION + 1})
    features = "model/solution/modes/features.npy"
    for content, cause in [
        (b"", "not a bregsparse model"),
        (pickle.dumps(BregmanCox()), "not a bregsparse model"),
        ({"x.npy": npy(X)}, "not a bregsparse model"),
        (source.read_bytes()[:-30], "cut short"),
        ({"header.json": newer}, "upgrade"),
        ({"header.json": good["header.json"]}, "missing"),
        (good | {features: npy(np.array([0, 12]))}, "features holds an index out of range"),
        (good | {features: npy(np.array([0, 1], dtype=object))}, "allow_pickle=False"),
    ]:
        (write_entries if isinstance(content, dict) else Path.write_bytes)(path, content)
        with pytest.raises(ValueError, match=rf"bad\.npz .*{cause}"):
            load(path)


def load_or_none(path):
    try:
        return load(path)
    except ValueError as error:
        assert str(path) in str(error)
        return None


def test_damaged_bytes_never_give_another_model(tmp_path):
    source, path, rng = FIXTURES / "v1" / "classes.npz", tmp_path / "m", np.random.default_rng(0)
    expected, refused = results(load(source), frame), 0
    for _ in range(200):
        content = bytearray(source.read_bytes())
        at = rng.integers(len(content))
        content[at] ^= 1 << int(rng.integers(8))
        path.write_bytes(content[:at] if rng.random() < 0.1 else content)
        model = load_or_none(path)
        refused += model is None
        assert model is None or results(model, frame) == expected
    assert refused > 100


def altered(contents, rng):
    """With one value or array changed, under valid checksums."""
    header = json.loads(contents["header.json"])
    places = list(leaves(header["model"]))
    _, holder, key = places[rng.integers(len(places))]
    name = holder[key]["entry"] if isinstance(holder[key], dict) else ""
    if name.endswith(".npy") and rng.random() < 0.9:
        array = np.load(io.BytesIO(contents[name]))
        options = [array[1:], array[::-1], array[None], array + 1, -1 * array, array * 0, array.T]
        options += [array * np.nan, array.astype(str), np.concatenate([array, array]), array[:0]]
        return contents | {name: npy(options[rng.integers(len(options))])}
    options = [None, -1, 0, 2, 10**30, 0.5, np.nan, True, False, "text", [], [[]], {}]
    holder[key] = options[rng.integers(len(options))]
    return contents | {"header.json": json.dumps(header)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_an_altered_model_is_refused_or_usable(fitted, path, tmp_path):
    contents, rng = entries(path), np.random.default_rng(0)
    _, X, others = fitted[path.stem]
    refused = 0
    for _ in range(50):
        write_entries(tmp_path / "m", altered(contents, rng))
        model = load_or_none(tmp_path / "m")
        refused += model is None
        if model is not None:
            assert str(model.summary()) and model.path_.coef.size
            if hasattr(model, "inclusion_probabilities_"):
                assert model.sample_posterior(5).shape[-1] == model.n_features_in_
            try:
                assert len(model.predict(X, **others)) == 80
            except ValueError as error:
                # It is a sound model, but of other data.
                assert "was fitted with" in str(error)
    assert refused > 25
