"""scikit-learn estimators, which train what `lamina init` would choose for the same table."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._errors import InputError, warn
from ._json import c_json, c_options, settings
from ._monitor import Monitor
from ._network import Network
from ._results import Result, ResultHandle
from ._rows import NamedColumns, c_rows, columns_of, is_categorical, is_frame

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "lamina.Classifier and lamina.Regressor need scikit-learn 1.6 or later; run: pip install"
        " --upgrade scikit-learn"
    ) from error

__all__ = ["Classifier", "Regressor"]


class _TableEstimator(BaseEstimator):
    def __init__(
        self,
        *,
        epochs: int | None = None,
        members: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        overrides: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.epochs = epochs
        self.members = members
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.overrides = overrides
        self.random_state = random_state
        self.threads = threads
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _start_fit(self, X: Any, y: Any) -> NamedColumns:
        vars(self).pop("network_", None)  # which a failure must not leave beside other classes
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        columns = self._columns(X, reset=True)
        check_consistent_length(columns[0][1], y)
        if len(columns[0][1]) < 2:
            raise InputError("there is nothing to learn from 1 sample; give more rows")
        return columns

    def _columns(self, X: Any, reset: bool) -> NamedColumns:
        if is_frame(X) and min(X.shape) > 0:
            validate_data(self, X, reset=reset, skip_check_array=True)
            values = [column for _, column in columns_of(X)]
        else:
            X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
            values = list(np.asfortranarray(X).T)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(len(values))])
        return list(zip(names, values, strict=True))

    def _train(
        self,
        features: NamedColumns,
        labels: NamedColumns,
        task: Literal["classification", "regression"],
        class_weights: NDArray[np.float64] | None = None,
    ) -> Network:
        rows = c_rows(features + labels)
        findings = self._propose(rows, features, [name for name, _ in labels], task)
        config = findings["config"]
        self._report_guesses(config["data"]["table"])
        if self.learning_rate is not None:
            config["network"]["updater"]["learning_rate"]["initial"] = self.learning_rate
        if class_weights is not None:
            config["network"]["layers"][-1]["class_weights"] = class_weights.tolist()
        result, handle = ResultHandle(), _library.NetworkHandle()
        options = c_options(overrides=settings(None, threads=self._threads()))
        with Monitor(self.progress, keeps_lines=False, on_warning=_warn) as monitor:
            _library.train_rows(c_json(config), rows, options, monitor, result, handle)
        self.findings_, self.config_ = findings, config
        self.validation_ = result.json().get("validation", {})
        network = Network._of_handle(handle)
        if self.threads is None and options is not None:  # a worker's limit is not the model's
            network = Network.from_bytes(network.to_bytes(), config.get("runtime"))
        return network

    def _propose(
        self, rows: _library.Rows, features: NamedColumns, labels: list[str], task: str
    ) -> Result:
        # Without names, nothing tells an id or a date from an amount, so none is guessed at.
        is_plain = not hasattr(self, "feature_names_in_")
        numeric = [name for name, values in features if is_plain and _holds_numbers(values)]
        overrides = {
            "training.epochs": self.epochs,
            "training.members": self.members,
            "training.batch_size": self.batch_size,
            "network.seed": self._seed(),
        }
        given = {key: value for key, value in overrides.items() if value is not None}
        listed = _listed_columns(self.overrides or {})
        options = c_options(
            label=labels,
            task=task,
            numeric=[n for n in numeric if n not in listed]
            + (labels if task == "regression" else []),
            categorical=[n for n, values in features if is_categorical(values) and n not in listed],
            threads=self._threads(),
            overrides=settings({**given, **(self.overrides or {})}),
        )
        monitor = Monitor(self.progress, keeps_lines=False)
        return monitor.call(_library.init_rows, rows, options).result()

    def _report_guesses(self, table: dict[str, Any]) -> None:
        guesses = {
            "ignore": "these columns are left out, since they seem to be ids or to be empty",
            "missing": "these values are taken as missing in every column",
        }
        for key, guess in guesses.items():
            if table.get(key) and f"data.table.{key}" not in (self.overrides or {}):
                warn(
                    f"{guess}: {table[key]}; overrides={{'data.table.{key}': [...]}} says otherwise"
                )

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _threads(self) -> int | None:
        # joblib tells its workers their share of the CPUs in this way.
        share = os.environ.get("OMP_NUM_THREADS", "")
        is_limited = self.threads is None and share.isdecimal() and int(share) > 0
        return min(int(share), os.cpu_count() or 1) if is_limited else self.threads

    def _outputs(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        rows = c_rows(self._columns(X, reset=False))
        monitor = Monitor(self.progress, keeps_lines=False, on_warning=_warn)
        result = monitor.call(_library.network_predict_rows, self.network_._handle, rows, None)
        return result.array().astype(np.float64)


class Classifier(ClassifierMixin, _TableEstimator):
    """Predicts a class, or several labels, from numbers, categories, dates and text.

    Values may be missing, and need no scaling. A parameter that is None follows the data.

    Parameters
    ----------
    epochs, batch_size : int or None
    members : int or None
        How many networks are averaged. Each validates on its own part of the rows.
    learning_rate : float or None
        The peak of the schedule.
    class_weight : "balanced", dict or None
    overrides : dict or None
        Changes to the config, such as {"network.layers[0].n_out": 64}.
    random_state : int, RandomState or None
    threads : int or None
    progress : bool or None
        True also keeps lines for the epochs, and False shows nothing.

    Attributes
    ----------
    network_ : Network
        The model. `network_.save(path)` gives a file for the program, C and C++.
    findings_ : Result
        Print it, to read what was found in the data and what was chosen.
    config_ : dict
    validation_ : dict
        The figures on the rows that were held out.
    classes_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        *,
        epochs: int | None = None,
        members: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
        overrides: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        super().__init__(
            epochs=epochs,
            members=members,
            batch_size=batch_size,
            learning_rate=learning_rate,
            overrides=overrides,
            random_state=random_state,
            threads=threads,
            progress=progress,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> "Classifier":
        """`y` has a class for each row, or a column of 0 and 1 for each of several labels."""
        features = self._start_fit(X, y)
        labels = check_array(y, input_name="y", dtype=None, ensure_2d=False)
        check_classification_targets(labels)
        if type_of_target(labels) == "multilabel-indicator":
            return self._fit_labels(features, labels, y)
        labels = column_or_1d(labels, warn=True)
        self.classes_, ids = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class, so there is nothing to learn; give two or more")
        weights = None
        if self.class_weight is not None:
            weights = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
        network = self._train(features, _label_columns(ids, y, features), "classification", weights)
        network.class_names = [str(name) for name in self.classes_]
        self.network_, self._indicator_type = network, None
        return self

    def _fit_labels(self, features: NamedColumns, labels: NDArray[Any], y: Any) -> "Classifier":
        if self.class_weight is not None:
            raise InputError("class_weight is for one class in each row; leave it out")
        columns = _label_columns((labels > 0).astype(np.int64), y, features)
        self.classes_ = np.arange(labels.shape[1])
        self.network_ = self._train(features, columns, "classification")
        self._indicator_type = labels.dtype
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        outputs = self._outputs(X)
        if self._indicator_type is not None:
            return outputs
        return outputs / outputs.sum(axis=1, keepdims=True)  # beyond float32's rounding

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        probabilities = self.predict_proba(X)
        thresholds = self.network_.thresholds
        if self._indicator_type is not None:
            return np.asarray(probabilities > (thresholds or 0.5), self._indicator_type)
        ids = probabilities[:, 1] > thresholds[0] if thresholds else probabilities.argmax(axis=1)
        return np.asarray(self.classes_[ids.astype(np.intp)])


class Regressor(RegressorMixin, _TableEstimator):
    """Predicts one number or several from numbers, categories, dates and text.

    Its parameters and attributes are those of Classifier, but for `class_weight` and `classes_`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> "Regressor":
        features = self._start_fit(X, y)
        labels = check_array(y, input_name="y", dtype=[np.float64, np.float32], ensure_2d=False)
        self.network_ = self._train(features, _label_columns(labels, y, features), "regression")
        self._is_flat = labels.ndim == 1
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X)
        return outputs[:, 0] if self._is_flat else outputs


def _holds_numbers(column: Any) -> bool:
    return getattr(column.dtype, "kind", "") in ("f", "i", "u")


def _listed_columns(overrides: Mapping[str, Any]) -> set[str]:
    """Those whose kind the caller has chosen."""
    keys = ("numeric", "categorical", "dates", "text", "ignore")
    return {name for key in keys for name in overrides.get(f"data.table.{key}", ())}


def _label_columns(labels: NDArray[Any], y: Any, features: NamedColumns) -> NamedColumns:
    """They keep the names that they have in `y`, unless a feature has taken one."""
    values = list(labels.reshape(len(labels), -1).T)
    names = list(y.columns) if is_frame(y) else [getattr(y, "name", None)] * len(values)
    taken = {name.strip().casefold() for name, _ in features}
    columns = []
    for given, column in zip(names, values, strict=True):
        stem = name = given.strip() if isinstance(given, str) and given.strip() else "y"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}{number}"
        taken.add(name.casefold())
        columns.append((name, column))
    return columns


def _warn(message: str) -> None:
    warn(message.removeprefix("rows: "))
