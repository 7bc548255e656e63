"""Sets Lamina's estimators beside scikit-learn's multi-layer perceptrons, both with their defaults.

usage: compare_estimators.py [CSV:LABEL...]
It always runs scikit-learn's own small tables. A label of over 20 different numbers is an amount.
Each figure is the mean of three splits, which hold out a quarter of the rows.
"""

import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import compose, datasets, impute, metrics, model_selection, neural_network
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import lamina


def tables(arguments: list[str]) -> Iterator[tuple[str, Any, Any]]:
    for name in ("breast_cancer", "digits", "diabetes"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield name, x, y
    for argument in arguments:
        path, label = argument.rsplit(":", 1)
        table = pd.read_csv(path).dropna(subset=label)
        yield Path(path).stem, table.drop(columns=label), table[label]


def perceptron(is_regression: bool) -> Any:
    """With the filling, scaling and encoding that it needs, and Lamina does itself."""
    numbers = make_pipeline(impute.SimpleImputer(add_indicator=True), StandardScaler())
    columns = compose.make_column_transformer(
        (numbers, compose.make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", max_categories=128),
    )
    if not is_regression:
        return make_pipeline(columns, neural_network.MLPClassifier(random_state=0))
    model = neural_network.MLPRegressor(random_state=0)
    scaled = compose.TransformedTargetRegressor(model, transformer=StandardScaler())
    return make_pipeline(columns, scaled)


def measure(model: Any, x: Any, y: Any, is_regression: bool) -> str:
    rows = []
    for seed in range(3):
        x_train, x_test, y_train, y_test = model_selection.train_test_split(
            x, y, random_state=seed, stratify=None if is_regression else y
        )
        start = time.perf_counter()
        model.fit(x_train, y_train)
        seconds = time.perf_counter() - start
        if is_regression:
            error = metrics.root_mean_squared_error(y_test, model.predict(x_test))
        else:
            error = metrics.log_loss(y_test, model.predict_proba(x_test))
        rows.append((model.score(x_test, y_test), error, seconds))
    return "{:.3f} | {:.3g} | {:.1f}".format(*np.mean(rows, axis=0))


def main(*arguments: str) -> None:
    warnings.simplefilter("ignore")
    print(
        "table | rows | Lamina: accuracy or R2 | log loss or RMSE | seconds | the same for the MLP"
    )
    for name, x, y in tables(list(arguments)):
        is_regression = y.dtype.kind in "fi" and y.nunique() > 20
        ours = (lamina.Regressor if is_regression else lamina.Classifier)(progress=False)
        both = [measure(model, x, y, is_regression) for model in (ours, perceptron(is_regression))]
        print(name, len(y), *both, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
