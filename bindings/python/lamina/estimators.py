"""scikit-learn estimators, which train what `lamina init` would choose for the same table."""

import os
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._errors import InputError, warn
from ._json import c_json, c_options, settings
from ._monitor import Monitor
from ._network import Network
from ._results import ResultHandle
from ._rows import NamedColumns, c_rows

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted

    from . import _estimator_data as data
except ImportError as error:
    raise ImportError(
        "lamina.Classifier and lamina.Regressor need scikit-learn 1.6 or later; run: pip install"
        " --upgrade scikit-learn"
    ) from error

__all__ = ["Classifier", "Regressor"]


class _TableEstimator(BaseEstimator):
    network_: Network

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
        with suppress(AttributeError):
            del self.network_  # which a failure must not leave beside other classes
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        features = data.feature_columns(self, X, reset=True)
        check_consistent_length(features[0][1], y)
        if len(features[0][1]) < 2:
            raise InputError("there is nothing to learn from 1 sample; give more rows")
        self._time_zones = data.TimeZones.of(features)
        return features

    def _propose(self, features: NamedColumns, labels: NamedColumns, task: str) -> _library.Rows:
        """Sets `findings_` and `config_`, and returns the table that they are for."""
        own: dict[str, Any] = {
            "training.epochs": self.epochs,
            "training.members": self.members,
            "training.batch_size": self.batch_size,
            "network.seed": self._seed(),
        }
        overrides = {key: value for key, value in own.items() if value is not None}
        overrides.update(self.overrides or {})
        kinds = self._known_kinds(features, labels if task == "regression" else [])
        for kind, names in kinds.items():
            if f"data.table.{kind}" in overrides:  # which would replace them
                overrides[f"data.table.{kind}"] = [*overrides[f"data.table.{kind}"], *names]
        options = c_options(
            label=[name for name, _ in labels],
            task=task,
            threads=self._threads(),
            overrides=settings(overrides),
            **kinds,
        )
        rows, result = c_rows(features + labels), ResultHandle()
        with self._monitor() as monitor:
            _library.propose_rows(rows, options, monitor, result)
        self.findings_ = result.result()
        self.config_ = self.findings_["config"]
        if self.learning_rate is not None:
            self.config_["network"]["updater"]["learning_rate"]["initial"] = self.learning_rate
        return rows

    def _known_kinds(self, features: NamedColumns, amounts: NamedColumns) -> dict[str, list[str]]:
        """The columns that their types decide, of those that the caller has not listed."""
        listed = self._listed_columns()
        unlisted = [column for column in features if column[0] not in listed]
        # Without names, nothing tells an id or a date from an amount, so none is guessed at.
        if not hasattr(self, "feature_names_in_"):
            amounts = unlisted + amounts
        return {
            "numeric": [name for name, values in amounts if data.holds_numbers(values)],
            "categorical": [name for name, values in unlisted if data.holds_categories(values)],
        }

    def _train(self, rows: _library.Rows, features: NamedColumns) -> Network:
        said = self._report_guesses(features)
        result, handle = ResultHandle(), _library.NetworkHandle()
        options = c_options(overrides=settings(None, threads=self._threads()))
        with self._monitor(said) as monitor:
            _library.train_rows(c_json(self.config_), rows, options, monitor, result, handle)
        self.validation_ = result.json().get("validation", {})
        network = Network._of_handle(handle)
        if self.threads is None and options is not None:  # a worker's limit is not the model's
            network = Network.from_bytes(network.to_bytes(), self.config_.get("runtime"))
        return network

    def _report_guesses(self, features: NamedColumns) -> list[str]:
        table, listed = self.config_["data"]["table"], self._listed_columns()
        numeric = set(self.findings_.get("numeric", ())) - listed
        texts = [name for name, values in features if name in numeric and data.holds_text(values)]
        guesses = {
            "ignore": (table["ignore"], "these columns seem to be ids or empty, and are left out"),
            "missing": (table.get("missing"), "these values are taken as missing in every column"),
            "categorical": (texts, "these columns hold text, which is read as numbers"),
        }
        lines = self.findings_.text.splitlines()
        messages = [
            line.removeprefix("warning: ") for line in lines if line.startswith("warning: ")
        ]
        for key, (found, guess) in guesses.items():
            if found and f"data.table.{key}" not in (self.overrides or {}):
                messages.append(f"{guess}: {found}; set data.table.{key} to change that")
        for message in messages:
            warn(_for_estimators(message))
        return messages

    def _listed_columns(self) -> set[str]:
        """Those whose kind the caller has chosen."""
        keys = ("numeric", "categorical", "dates", "text", "ignore")
        return {
            name for key in keys for name in (self.overrides or {}).get(f"data.table.{key}", ())
        }

    @contextmanager
    def _monitor(self, said: Container[str] = ()) -> Iterator[_library.MonitorHandle]:
        def warn_once(message: str) -> None:
            if message.removeprefix("rows: ") not in said:
                warn(_for_estimators(message))

        try:
            with Monitor(self.progress, keeps_lines=False, on_warning=warn_once) as handle:
                yield handle
        except InputError as error:
            raise InputError(_for_estimators(str(error))) from None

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
        rows = c_rows(self._time_zones.applied(data.feature_columns(self, X, reset=False)))
        result = ResultHandle()
        with self._monitor() as monitor:
            _library.network_predict_rows(self.network_._handle, rows, None, monitor, result)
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

    # The two values of a `y` with several labels.
    _no_and_yes: NDArray[Any] | None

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
        labels = data.class_labels(y)
        check_classification_targets(labels)
        if type_of_target(labels) == "multilabel-indicator":
            return self._fit_labels(features, labels, y)
        labels = column_or_1d(labels, warn=True)
        self.classes_, ids = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class, so there is nothing to learn; give two or more")
        rows = self._propose_classes(features, ids, y)
        if self.class_weight is not None:
            weights = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
            self.config_["network"]["layers"][-1]["class_weights"] = weights[self._order].tolist()
        network = self._train(rows, features)
        network.class_names = [data.class_name(label) for label in self.classes_[self._order]]
        self.network_, self._no_and_yes = network, None
        return self

    def _propose_classes(self, features: NamedColumns, ids: NDArray[Any], y: Any) -> _library.Rows:
        """Sets `_order`: for each of the network's classes, its place among `classes_`."""
        names = [data.class_name(label) for label in self.classes_]
        with suppress(InputError):
            labels = data.label_columns(np.array(names, object)[ids], y, features)
            rows = self._propose(features, labels, "classification")
            if sorted(self.findings_["classes"]) == sorted(names):
                self._order = [names.index(name) for name in self.findings_["classes"]]
                return rows
        # A table would merge some of these names, or take one such as "NA" as missing.
        self._order = list(range(len(names)))
        return self._propose(features, data.label_columns(ids, y, features), "classification")

    def _fit_labels(self, features: NamedColumns, labels: NDArray[Any], y: Any) -> "Classifier":
        if self.class_weight is not None:
            raise InputError("class_weight is for one class in each row; leave it out")
        no_and_yes = np.unique(labels)
        if len(no_and_yes) < 2:
            raise InputError("y has only one value, so there is nothing to learn; give two")
        columns = data.label_columns((labels == no_and_yes[1]).astype(np.int64), y, features)
        self.classes_ = np.arange(labels.shape[1])
        network = self._train(self._propose(features, columns, "classification"), features)
        self.network_, self._no_and_yes = network, no_and_yes
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        outputs = self._outputs(X)
        if self._no_and_yes is None:
            outputs /= outputs.sum(axis=1, keepdims=True)  # beyond float32's rounding
            outputs = outputs[:, np.argsort(self._order)]
        return outputs

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        probabilities = self.predict_proba(X)
        thresholds = self.network_.thresholds
        if self._no_and_yes is not None:
            return self._no_and_yes[(probabilities > (thresholds or 0.5)).astype(np.intp)]
        if thresholds:
            first, second = self._order
            ids = np.where(probabilities[:, second] > thresholds[0], second, first)
            return np.asarray(self.classes_[ids])
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])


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
        rows = self._propose(features, data.label_columns(labels, y, features), "regression")
        self.network_ = self._train(rows, features)
        self._is_flat = labels.ndim == 1
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X)
        return outputs[:, 0] if self._is_flat else outputs


def _for_estimators(message: str) -> str:
    """The library calls the table "rows", and knows nothing of the parameter for config keys."""
    message = message.removeprefix("rows: ").removeprefix("overrides: ")
    return (
        f"{message} (keys go in overrides)" if re.search(r"(set|in) data\.", message) else message
    )
