"""XGBoost: JSON and UBJSON files, boosters and the scikit-learn wrappers."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilshap.models.building import (
    MAX_OUTPUTS,
    Imported,
    Unsupported,
    build_model,
    build_schema,
    build_tree,
    category_codes,
    check_limit,
    choose,
    scaled,
)
from veilshap.models.model import Tree
from veilshap.models.schema import Label, Link, Schema

UNLABELLED_CODES = 256
"""The codes of a feature without stored labels. Counting those in the splits would reveal them."""

LINKS: dict[str, Link] = {
    "binary:hinge": "step",
    "binary:logistic": "logistic",
    "binary:logitraw": "logistic",
    "count:poisson": "exp",
    "multi:softmax": "softmax",
    "multi:softprob": "softmax",
    "rank:map": "identity",
    "rank:ndcg": "identity",
    "rank:pairwise": "identity",
    "reg:absoluteerror": "identity",
    "reg:expectileerror": "identity",
    "reg:gamma": "exp",
    "reg:linear": "identity",
    "reg:logistic": "logistic",
    "reg:pseudohubererror": "identity",
    "reg:quantileerror": "identity",
    "reg:squarederror": "identity",
    "reg:squaredlogerror": "identity",
    "reg:tweedie": "exp",
    "survival:aft": "exp",
    "survival:cox": "exp",
}


def read_object(model: Any) -> Imported:
    is_wrapper = hasattr(model, "get_booster")
    booster = model.get_booster() if is_wrapper else model
    imported = _read(json.loads(booster.save_raw("json")), is_wrapper=is_wrapper)
    if is_wrapper and model.missing is not None and np.isfinite(model.missing):
        schema = imported.model.schema.model_copy(update={"missing_marker": float(model.missing)})
        return replace(imported, model=replace(imported.model, schema=schema))
    return imported


def read_document(document: dict[str, Any]) -> Imported:
    return _read(document, is_wrapper="scikit_learn" in document["learner"]["attributes"])


def _read(document: dict[str, Any], *, is_wrapper: bool) -> Imported:
    learner = document["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise Unsupported("is a linear model (gblinear), not a tree model")
    forest = booster.get("gbtree", booster)["model"]
    schema = _schema(learner, forest)
    per_round = int(forest["gbtree_model_param"].get("num_parallel_tree", 1)) * len(schema.outputs)
    _check_numbering(forest, per_round)

    # After early stopping the wrappers predict with the best round, and a booster with all.
    rounds, used = 0, len(forest["trees"])
    if is_wrapper and "best_iteration" in learner["attributes"]:
        rounds = int(learner["attributes"]["best_iteration"]) + 1
        used = rounds * per_round
    weights = booster.get("weight_drop", forest.get("weight_drop", [1] * len(forest["trees"])))

    def trees() -> Iterator[tuple[int, Tree]]:
        parts = zip(forest["trees"], forest["tree_info"], weights, strict=True)
        for index, (arrays, output, weight) in enumerate(parts):
            tree = _tree(schema, arrays)
            if index < used:
                yield output, scaled(tree, float(weight))

    model = build_model(schema, trees(), _base(learner))
    return Imported(model, "xgboost", partial(_library_raw, document, rounds))


def _schema(learner: dict[str, Any], forest: dict[str, Any]) -> Schema:
    sizes, objective = learner["learner_model_param"], learner["objective"]["name"]
    outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    check_limit(outputs, MAX_OUTPUTS, "outputs")
    classifies = objective.startswith("multi:" if outputs > 1 else "binary:")
    kinds = learner.get("feature_types", [])
    if "c" in kinds and "cats" not in forest:
        raise Unsupported(
            "has category features, but XGBoost before 3.1 saved no labels. Train it again with "
            "3.1 or later; or load and save it there, and give rows that hold the category codes"
        )
    stored = forest.get("cats", {}).get("enc")
    return build_schema(
        learner.get("feature_names") or None,
        int(sizes["num_feature"]),
        outputs,
        labels={
            feature: _labels(stored[feature]) if stored else category_codes(UNLABELLED_CODES)
            for feature, kind in enumerate(kinds)
            if kind == "c"
        },
        classes=range(max(2, outputs)) if classifies else None,
        float_bits=32,
        refuses_unseen=bool(stored),
        link=choose(LINKS, objective, "objective"),
    )


def _labels(stored: dict[str, Any]) -> tuple[Label, ...]:
    if "offsets" not in stored:
        return tuple(stored["values"])
    text = bytes(byte % 256 for byte in stored["values"])
    if not text.isascii():  # XGBoost counts characters where it should count bytes
        raise Unsupported(
            "has category labels with letters outside ASCII, which XGBoost stores cut short. "
            "Train it on labels in plain ASCII"
        )
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"]))


def _base(learner: dict[str, Any]) -> NDArray[np.float64]:
    """The base score is stored after the link, except for softmax and raw objectives."""
    scores = learner["learner_model_param"]["base_score"].strip("[]").split(",")
    base = np.array(scores, np.float32).astype(np.float64)
    objective = learner["objective"]["name"]
    if LINKS[objective] == "logistic" and objective != "binary:logitraw":
        return np.log(base / (1 - base))
    return np.log(base) if LINKS[objective] == "exp" else base


def _tree(schema: Schema, arrays: dict[str, Any]) -> Tree:
    if int(arrays["tree_param"]["size_leaf_vector"]) > 1:
        raise Unsupported(
            'has vector leaves, which are not supported: use multi_strategy="one_output_per_tree"'
        )
    _check_nodes(arrays)
    conditions = np.array(arrays["split_conditions"], np.float32)
    categories = {}
    for index, node in enumerate(arrays.get("categories_nodes", [])):
        start = arrays["categories_segments"][index]
        go_right = set(arrays["categories"][start : start + arrays["categories_sizes"][index]])
        known = len(schema.categories[arrays["split_indices"][node]] or ())
        if max(go_right) >= known > 0:
            raise Unsupported(
                f"splits on category codes past {known - 1} without storing their labels: "
                "train it on pandas categories with XGBoost 3.1 or later"
            )
        categories[node] = set(range(known + 1)) - go_right
    return build_tree(
        schema,
        left=arrays["left_children"],
        right=arrays["right_children"],
        feature=arrays["split_indices"],
        threshold=np.nextafter(conditions, np.float32(-np.inf)),  # XGBoost tests x < condition
        missing_left=arrays["default_left"],
        cover=np.array(arrays["sum_hessian"], np.float32),
        value=conditions,
        categories=categories,
    )


def _check_numbering(forest: dict[str, Any], per_round: int) -> None:
    """XGBoost follows these numbers unchecked, so damage to them would crash the import check."""
    count = int(forest["gbtree_model_param"]["num_trees"])
    ids = [tree["id"] for tree in forest["trees"]]
    if count != len(ids) or ids != list(range(count)):
        raise ValueError("its trees are missing or misnumbered")
    starts = forest.get("iteration_indptr", [0, count])
    if per_round < 1 or starts != sorted(starts) or (starts[0], starts[-1]) != (0, count):
        raise ValueError("its rounds do not match its trees")


def _check_nodes(arrays: dict[str, Any]) -> None:
    """Like `_check_numbering`, for the parts of a tree that only XGBoost itself reads."""
    left, parents = np.array(arrays["left_children"]), np.array(arrays["parents"][1:], np.int64)
    sizes, codes = arrays.get("categories_sizes", []), arrays.get("categories", [])
    by_category = np.flatnonzero(arrays.get("split_type", [])).tolist()
    if not (
        int(arrays["tree_param"]["size_leaf_vector"]) >= 0
        and np.all((left >= -1) & (left < len(left)))
        and np.all((parents >= 0) & (parents < len(left)))
        and arrays.get("categories_nodes", []) == by_category
        and np.cumsum([0, *sizes]).tolist() == [*arrays.get("categories_segments", []), len(codes)]
        and min([0, *codes]) == 0
    ):
        raise ValueError("a tree refers to a node or a category that does not exist")


def _library_raw(document: dict[str, Any], rounds: int, rows: NDArray[np.float64]) -> Any:
    import xgboost

    with xgboost.config_context(verbosity=0):
        booster = xgboost.Booster(
            {"nthread": 1}, model_file=bytearray(json.dumps(document), "utf8")
        )
        return booster.inplace_predict(
            rows, iteration_range=(0, rounds), predict_type="margin", validate_features=False
        )
