"""scikit-learn: trees, forests and both kinds of gradient boosting, live or in a skops file."""

import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from veilshap.models.building import (
    MAX_LEAVES,
    Imported,
    Unsupported,
    build_model,
    build_schema,
    build_tree,
    check_limit,
    choose,
    plain_labels,
    set_bits,
)
from veilshap.models.model import Tree
from veilshap.models.schema import Label, Link, Schema

MAX_UNPACKED_BYTES = 2**30

# skops leaves these to its caller. They hold plain data, which `build_tree` checks before any use.
TRUSTED_TYPES = [
    "functools.partial",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
]

LINKS: dict[str, tuple[Link, float]] = {
    "HalfLogitLink": ("logistic", 2),
    "IdentityLink": ("identity", 1),
    "LogitLink": ("logistic", 1),
    "LogLink": ("exp", 1),
    "MultinomialLogit": ("softmax", 1),
}


def read_skops(content: bytes) -> Imported:
    import skops.io

    members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    if "schema.json" not in (member.filename for member in members):
        raise Unsupported("is a zip archive, but not a skops file")
    check_limit(sum(member.file_size for member in members), MAX_UNPACKED_BYTES, "bytes unpacked")
    if untrusted := set(skops.io.get_untrusted_types(data=content)) - set(TRUSTED_TYPES):
        raise Unsupported(
            f"holds types that are not trusted, as loading them could run code: "
            f"{', '.join(sorted(untrusted))}. Save the tree model alone, in its library's format"
        )
    return read_object(skops.io.loads(content, trusted=TRUSTED_TYPES))


def read_object(estimator: Any) -> Imported:
    for kinds, read in READERS:
        if isinstance(estimator, kinds):
            check_is_fitted(estimator)
            return read(estimator)
    if isinstance(estimator, Pipeline):
        raise Unsupported("is a Pipeline: give its last step, and rows transformed by the others")
    if hasattr(estimator, "best_estimator_"):
        raise Unsupported(f"is a {type(estimator).__name__}: give its best_estimator_")
    raise Unsupported(
        f"is a {type(estimator).__name__}. From scikit-learn, DecisionTree, RandomForest, "
        "ExtraTrees, GradientBoosting and HistGradientBoosting are supported"
    )


def _read_forest(estimator: Any) -> Imported:
    members = getattr(estimator, "estimators_", [estimator])
    classifies = is_classifier(estimator)
    if classifies and estimator.n_outputs_ > 1:
        raise Unsupported("is a classifier with several targets, which is not supported")
    columns = range(estimator.n_classes_ if classifies else estimator.n_outputs_)
    if classifies and len(columns) == 2:
        columns = columns[1:]
    schema = _schema(estimator, len(columns), {}, float_bits=32)
    leaves = sum((member.tree_.node_count + 1) // 2 for member in members)
    check_limit(leaves * len(columns), MAX_LEAVES, "leaves over all its outputs")

    def trees() -> Iterator[tuple[int, Tree]]:
        for member in members:
            values = member.tree_.value.reshape(member.tree_.node_count, -1) / len(members)
            for output, column in enumerate(columns):
                yield output, _tree(schema, member.tree_, values[:, column])

    def predict(rows: NDArray[np.float64]) -> Any:
        return estimator.predict_proba(rows)[:, columns] if classifies else estimator.predict(rows)

    return _imported(estimator, schema, trees(), 0, predict)


def _read_boosting(estimator: Any) -> Imported:
    start = estimator.init_
    is_constant = start == "zero" or isinstance(start, DummyClassifier | DummyRegressor)
    if not is_constant or getattr(start, "strategy", None) == "stratified":
        raise Unsupported(f"starts from a {type(start).__name__} (init), which is not a constant")
    schema = _schema(estimator, estimator.estimators_.shape[1], {}, float_bits=32)
    trees = (
        (output, _tree(schema, member.tree_, member.tree_.value[:, 0, 0] * estimator.learning_rate))
        for (_, output), member in np.ndenumerate(estimator.estimators_)
    )
    base = estimator._raw_predict_init(np.zeros((1, len(schema.features))))[0]
    predict = getattr(estimator, "decision_function", estimator.predict)
    return _imported(estimator, schema, trees, base, predict)


def _read_histogram_boosting(estimator: Any) -> Imported:
    # The trees number the category features first, and see codes in place of their labels.
    features = np.arange(estimator.n_features_in_)
    labels = {}
    if estimator.is_categorical_ is not None:
        features = np.argsort(~estimator.is_categorical_, kind="stable")
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        for feature, known in zip(features.tolist(), encoder.categories_, strict=False):
            labels[feature] = plain_labels(known[~pd.isna(known)])
    schema = _schema(estimator, estimator.n_trees_per_iteration_, labels, float_bits=64)
    trees = (
        (output, _histogram_tree(schema, predictor, features))
        for predictors in estimator._predictors
        for output, predictor in enumerate(predictors)
    )

    def predict(rows: NDArray[np.float64]) -> Any:
        frame = pd.DataFrame(rows)
        for feature, known in labels.items():
            frame[feature] = frame[feature].map(dict(enumerate(known)))
        return estimator._raw_predict(
            frame.set_axis(schema.features if schema.named else frame.columns, axis=1)
        )

    return _imported(estimator, schema, trees, estimator._baseline_prediction[0], predict)


def _schema(
    estimator: Any, outputs: int, labels: dict[int, tuple[Label, ...]], *, float_bits: int
) -> Schema:
    link_name = type(estimator._loss.link).__name__ if hasattr(estimator, "_loss") else None
    link, link_scale = choose(LINKS, link_name or "IdentityLink", "link")
    return build_schema(
        getattr(estimator, "feature_names_in_", None),
        estimator.n_features_in_,
        outputs,
        labels=labels,
        classes=estimator.classes_ if is_classifier(estimator) else None,
        float_bits=float_bits,
        link=link,
        link_scale=link_scale,
    )


def _tree(schema: Schema, arrays: Any, value: NDArray[np.float64]) -> Tree:
    if np.any(arrays.children_left < -1):
        raise ValueError("a node's child does not exist")
    return build_tree(
        schema,
        left=arrays.children_left,
        right=arrays.children_right,
        feature=arrays.feature,
        threshold=arrays.threshold,
        missing_left=arrays.missing_go_to_left,
        cover=arrays.weighted_n_node_samples,
        value=value,
        categories={},
    )


def _histogram_tree(schema: Schema, predictor: Any, features: NDArray[np.int64]) -> Tree:
    nodes = predictor.nodes
    if np.any(nodes["feature_idx"] < 0):
        raise ValueError("a split is on a feature that does not exist")
    feature = features[nodes["feature_idx"]]
    categories = {}
    for node in np.flatnonzero(nodes["is_categorical"]).tolist():
        unseen = len(schema.categories[feature[node]] or ())
        codes = set(set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])) - {unseen}
        categories[node] = codes | {unseen} if nodes["missing_go_to_left"][node] else codes
    return build_tree(
        schema,
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        feature=feature,
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        cover=nodes["count"],
        value=nodes["value"],
        categories=categories,
    )


def _imported(
    estimator: Any,
    schema: Schema,
    trees: Iterator[tuple[int, Tree]],
    base: Any,
    predict: Callable[[NDArray[np.float64]], Any],
) -> Imported:
    def library_raw(rows: NDArray[np.float64]) -> Any:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # rows have no names
            return predict(rows)

    model = build_model(schema, trees, base)
    return Imported(
        model, "sklearn", library_raw, takes_missing=get_tags(estimator).input_tags.allow_nan
    )


READERS: list[tuple[Any, Callable[[Any], Imported]]] = [
    (DecisionTreeClassifier | DecisionTreeRegressor, _read_forest),
    (ensemble.RandomForestClassifier | ensemble.RandomForestRegressor, _read_forest),
    (ensemble.ExtraTreesClassifier | ensemble.ExtraTreesRegressor, _read_forest),
    (ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor, _read_boosting),
    (
        ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor,
        _read_histogram_boosting,
    ),
]
