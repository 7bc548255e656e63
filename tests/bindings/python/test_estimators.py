import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lamina

QUICK = {"epochs": 20, "members": 2}

# Many labels here are made from one column, which is a leak.
pytestmark = pytest.mark.filterwarnings("ignore:.*(label away|leak):lamina.LaminaWarning")


@pytest.mark.filterwarnings("ignore::lamina.LaminaWarning")
@parametrize_with_checks([lamina.Classifier(**QUICK), lamina.Regressor(**QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def flats():
    random = np.random.default_rng(0)
    rows = 90
    return pd.DataFrame(
        {
            "area": np.where(random.random(rows) < 0.1, np.nan, random.uniform(20, 90, rows)),
            "rooms": pd.array(random.choice([1, 2, 3, None], rows), "Int64"),
            "town": random.choice(["Bern", "Zürich, West", None], rows),
            "lift": random.random(rows) < 0.5,
            "sold": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 700, rows), "D"),
        }
    )


@pytest.mark.parametrize("kind", [lamina.Classifier, lamina.Regressor])
def test_a_frame_gives_the_bits_of_its_csv(flats, program, kind):
    price = (10 * flats.area.fillna(50) + 100 * flats.lift).rename("price")
    is_class = kind is lamina.Classifier
    y = price.gt(550).map({True: "dear", False: "cheap"}) if is_class else price
    flats.assign(price=y).to_csv("flats.csv", index=False)
    program("init", "flats.csv", "--out", "flats.json", "--set", "training.epochs=20")
    program("train", "flats.json", "--out", "run")
    program("predict", "run/model.safetensors", "flats.csv", "--out", "p.npy")
    before = set(Path().iterdir())
    model = kind(epochs=20).fit(flats, y)
    assert set(Path().iterdir()) == before
    assert model.findings_["dates"] == ["sold"]
    assert np.array_equal(model.network_.predict(flats), np.load("p.npy"))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(flats), model.predict(flats))
    assert model.score(flats, y) > 0.8


def test_the_types_of_columns_may_differ_in_prediction(flats):
    model = lamina.Regressor(**QUICK).fit(flats, flats.area.fillna(50))
    expected = model.predict(flats)
    other = flats.astype({"rooms": float, "town": "category", "lift": "boolean", "area": object})
    assert np.array_equal(model.predict(other.assign(sold=flats.sold.dt.date)), expected)
    alone = [model.predict(flats[row : row + 1])[0] for row in range(12)]
    assert np.array_equal(alone, expected[:12])


def test_free_text():
    random = np.random.default_rng(0)
    words = ["the", "a", "film", "was", "very", "plot", "actors", "quite", "rather", "story"]
    y = random.choice(["good", "awful"], 80)
    frame = pd.DataFrame({"review": [" ".join([*random.choice(words, 6), mood]) for mood in y]})
    model = lamina.Classifier().fit(frame, y)
    assert model.findings_["text"] == ["review"]
    new = pd.DataFrame({"review": ["the plot was good", "awful actors"]})
    assert model.predict(new).tolist() == ["good", "awful"]


def test_a_guess_is_told_and_an_array_gets_none():
    random = np.random.default_rng(0)
    x = np.column_stack([np.arange(60), random.random(60)])
    with pytest.warns(lamina.LaminaWarning, match=r"left out.*\['id'\]"):
        lamina.Regressor(**QUICK).fit(pd.DataFrame(x, columns=["id", "y"]), x[:, 1])
    assert lamina.Regressor(**QUICK).fit(x, x[:, 0]).score(x, x[:, 0]) > 0.9


@pytest.mark.parametrize(
    "classes",
    [
        ["NA", "1.0", "1", "na"],
        ["10", "8", "9", "100"],
        [-999, 1, 2, 3],
        [0.0, 1.0, 5.0, 7.0],
        pd.array([2**62, 2**62 + 1, 0, 1], "Int64"),
        pd.array([True, False, True, False], "boolean"),
    ],
)
def test_classes_keep_their_values(classes):
    x = pd.DataFrame({"x": np.repeat(np.arange(4.0), 15)})
    y = pd.Series(classes).repeat(15)
    model = lamina.Classifier(epochs=60, class_weight="balanced").fit(x, y)
    assert model.predict(x).tolist() == y.tolist()
    chosen = model.network_.top_classes(model.network_.predict(x))
    assert [best["name"] for (best,) in chosen][::15] == [
        str(int(c) if isinstance(c, float) else c) for c in classes
    ]


def test_several_labels_keep_their_two_values():
    x = np.random.default_rng(0).choice([-1.0, 1.0], (80, 2))
    for y in (x.astype(int), (x > 0) + 1):
        assert np.array_equal(lamina.Classifier().fit(x, y).predict(x), y)


def test_a_warning_names_the_class():
    x = np.random.default_rng(0).random((61, 2))
    with pytest.warns(lamina.LaminaWarning, match='"zebra"') as heard:
        lamina.Classifier(**QUICK).fit(x, ["cat", "dog"] * 30 + ["zebra"])
    assert len(heard) == 1


def test_times_keep_their_zone():
    frame = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=96, freq="h", tz="UTC")})
    model = lamina.Regressor(**QUICK).fit(frame, frame["at"].dt.hour)
    in_tokyo = frame.assign(at=frame["at"].dt.tz_convert("Asia/Tokyo"))
    assert np.array_equal(model.predict(in_tokyo), model.predict(frame))
    with pytest.warns(lamina.LaminaWarning, match="time zone None, but was in UTC"):
        model.predict(frame.assign(at=frame["at"].dt.tz_localize(None)))


def test_the_kinds_of_columns():
    random = np.random.default_rng(0)
    weeks = pd.Series(pd.date_range("2020-01-06", periods=90, freq="W"))
    frame = pd.DataFrame(
        {
            "\ufeffcode ": pd.Categorical(random.integers(0, 3, 90)),
            "day": pd.Categorical(weeks),
            "week": weeks.dt.to_period("W"),
            "postcode": random.choice(["01234", "02139", "10115"], 90),
        }
    )
    with pytest.warns(lamina.LaminaWarning, match=r"read as numbers: \['postcode'\]"):
        found = lamina.Regressor(**QUICK).fit(frame, random.random(90)).findings_
    assert (found["categorical"], found["dates"]) == (["code"], ["day", "week"])
    model = lamina.Regressor(**QUICK, overrides={"data.table.categorical": ["postcode"]})
    assert model.fit(frame, random.random(90)).findings_["categorical"] == ["code", "postcode"]


def test_missing_values_warn_only_where_training_had_none():
    x = np.random.default_rng(0).random((60, 2))
    x[::5, 0] = np.nan
    model = lamina.Regressor(**QUICK).fit(x, x[:, 1] ** 2)
    masked = np.ma.masked_array([[1e3, 0.5]], [[True, False]])
    assert model.predict(masked) == model.predict([[np.nan, 0.5]])
    with pytest.warns(lamina.LaminaWarning, match='empty cells.*"x1"'):
        model.predict([[0.5, np.nan]])


@pytest.mark.parametrize("kind", [lamina.Classifier, lamina.Regressor])
def test_grid_search_on_two_jobs(kind):
    x, y = load_iris(return_X_y=True)
    order = np.random.default_rng(0).permutation(150)
    pipeline = make_pipeline(StandardScaler(), kind(**QUICK))
    rate = f"{kind.__name__.lower()}__learning_rate"
    search = GridSearchCV(pipeline, {rate: [1e-7, 0.01]}, cv=2, n_jobs=2, error_score="raise")
    search.fit(x[order], y[order])
    assert search.best_params_ == {rate: 0.01}
    assert search.best_score_ > 0.85


def test_seeds_decide_and_threads_do_not(flats):
    model = lamina.Classifier(**QUICK, threads=1)
    found = [
        clone(model).set_params(**change).fit(flats, flats.lift).predict_proba(flats)
        for change in ({}, {"threads": 2}, {"random_state": 1})
    ]
    assert np.array_equal(found[0], found[1])
    assert not np.array_equal(found[0], found[2])


def test_scikit_learn_and_pandas_are_optional(python):
    done = python("""
import sys
sys.modules["sklearn"] = sys.modules["pandas"] = None
from lamina import *
print(Network([layers.Output(2)], input=[1]).output([[0]]))
import lamina
lamina.Classifier
""")
    assert done.stdout == "[[0.5 0.5]]\n"
    assert "ImportError: lamina.Classifier and lamina.Regressor need scikit-learn" in done.stderr
