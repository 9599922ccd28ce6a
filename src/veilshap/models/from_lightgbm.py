"""LightGBM: text files, boosters and the scikit-learn wrappers."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilshap.models.building import (
    MAX_TREES,
    Imported,
    Unsupported,
    build_model,
    build_schema,
    build_tree,
    check_limit,
    choose,
    plain_labels,
    scaled,
    set_bits,
)
from veilshap.models.model import Tree
from veilshap.models.schema import NEAR_ZERO, Label, Link, Schema

LINKS: dict[str, Link] = {
    "binary": "logistic",
    "cross_entropy": "logistic",
    "cross_entropy_lambda": "softplus",
    "custom": "identity",
    "fair": "identity",
    "gamma": "exp",
    "huber": "identity",
    "lambdarank": "identity",
    "mape": "identity",
    "multiclass": "softmax",
    "multiclassova": "logistic",
    "poisson": "exp",
    "quantile": "identity",
    "rank_xendcg": "identity",
    "regression": "identity",
    "regression_l1": "identity",
    "tweedie": "exp",
}

# A split's decision_type: two flags, then two bits that say which values are missing.
IS_CATEGORY, DEFAULT_LEFT = 1, 2
NONE_MISSING, ZERO_MISSING, NAN_MISSING = range(3)

Fields = dict[str, str]
Codes = dict[int, Sequence[int]]
"""By category feature, the number that LightGBM's trees use for each label."""


def read_object(model: Any) -> Imported:
    booster = model.booster_ if hasattr(model, "fit") else model
    # Like predict and save_model, this stops at the best round.
    return read_text(booster.model_to_string(), getattr(model, "classes_", None))


def read_text(text: str, classes: Iterable[Any] | None = None) -> Imported:
    body, _, footer = text.replace("\r\n", "\n").partition("\nend of trees\n")
    # The last line holds the labels; without it, categories would be taken for their codes.
    if "\nend of parameters\n" not in footer:
        raise ValueError("it is cut short")
    sections = re.split(r"\nTree=\d+\n", body)
    check_limit(len(sections) - 1, MAX_TREES, "trees")
    header, *trees = map(_fields, sections)
    outputs = int(header["num_tree_per_iteration"])
    if len(header["tree_sizes"].split()) != len(trees) or len(trees) % outputs:
        raise ValueError("some of its trees are missing")

    names = header["feature_names"].split(" ")
    objective, *options = header.get("objective", "custom").split()
    settings = dict(option.partition(":")[::2] for option in options)
    if objective not in ("binary", "multiclass", "multiclassova"):
        classes = None
    elif classes is None:
        classes = range(max(2, outputs))
    labels, codes = _categories(header["feature_infos"].split(" "), footer)
    schema = build_schema(
        None if names == [f"Column_{n}" for n in range(len(names))] else names,
        int(header["max_feature_idx"]) + 1,
        outputs,
        labels=labels,
        classes=classes,
        float_bits=64,
        zero_is_missing="\n[zero_as_missing: 1]" in footer,
        link="square" if "sqrt" in settings else choose(LINKS, objective, "objective"),
        link_scale=float(settings.get("sigmoid", 1)),
    )
    weight = outputs / len(trees) if "average_output" in header else 1
    weighted = (scaled(_tree(schema, codes, fields), weight) for fields in trees)
    model = build_model(schema, ((n % outputs, tree) for n, tree in enumerate(weighted)), 0)
    return Imported(model, "lightgbm", partial(_library_raw, body, codes, weight))


def _fields(section: str) -> Fields:
    return dict(line.partition("=")[::2] for line in section.split("\n"))


def _categories(infos: list[str], footer: str) -> tuple[dict[int, tuple[Label, ...]], Codes]:
    """Labels and codes from what the training data held, whether or not a tree splits on them.

    A feature's info is "[low:high]" for numbers, "a:b:c" for categories, "none" for a constant.
    """
    codes: Codes = {
        feature: sorted(code for code in map(int, info.split(":")) if code >= 0)
        for feature, info in enumerate(infos)
        if info != "none" and not info.startswith("[")
    }
    labels = {feature: plain_labels(known) for feature, known in codes.items()}
    stored = re.search(r"^pandas_categorical:(.*)", footer, re.M)
    lists = [plain_labels(known) for known in (stored and json.loads(stored[1])) or []]
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.M)
    features = sorted({*codes, *map(int, declared[1].split(",") if declared else [])})
    for feature, known in zip(_pandas_columns(lists, features, infos), lists, strict=True):
        labels[feature], codes[feature] = known, range(len(known))
    return labels, codes


def _pandas_columns(
    lists: list[tuple[Label, ...]], categorical: list[int], infos: list[str]
) -> list[int]:
    """The feature of each list of labels. The file gives the lists in order, but no positions."""

    def fits(feature: int, labels: tuple[Label, ...]) -> bool:
        seen = [] if infos[feature] == "none" else infos[feature].strip("[]").split(":")
        return all(float(value) in range(-1, len(labels)) for value in seen)

    def first_fits(features: Iterable[int], lists: list[tuple[Label, ...]]) -> list[int]:
        remaining = iter(features)
        return [next((n for n in remaining if fits(n, labels)), -1) for labels in lists]

    if len(categorical) == len(lists) and all(map(fits, categorical, lists)):
        return categorical
    earliest = first_fits(range(len(infos)), lists)
    if -1 in earliest or earliest != first_fits(reversed(range(len(infos))), lists[::-1])[::-1]:
        raise Unsupported(
            "does not say which columns its pandas categories belong to. Train it with "
            "categorical_feature listing all columns of dtype category, and no others"
        )
    return earliest


def _tree(schema: Schema, codes: Codes, fields: Fields) -> Tree:
    if fields.get("is_linear", "0") != "0":
        raise Unsupported("has linear trees (linear_tree), which are not supported")
    splits = int(fields["num_leaves"]) - 1

    def array(name: str, dtype: type, length: int = splits) -> NDArray[Any]:
        values: NDArray[Any] = np.array(fields[name].split(), dtype)
        if len(values) != length:
            raise ValueError(f"a tree's {name} has the wrong length")
        return values

    def children(name: str) -> NDArray[np.int64]:
        child = array(name, np.int64)  # leaf k is written as ~k
        if np.any(child >= splits):
            raise ValueError("a node's child does not exist")
        return np.where(child < 0, splits + ~child, child)

    def with_leaves(of_splits: NDArray[Any]) -> NDArray[Any]:
        return np.append(of_splits, np.full(splits + 1, -1))

    feature, decision = array("split_feature", np.int64), array("decision_type", np.int64)
    threshold, missing = array("threshold", np.float64), (decision >> 2) & 3
    by_category = (decision & IS_CATEGORY) > 0
    if np.any(
        ~by_category & (missing == (NAN_MISSING if schema.zero_is_missing else ZERO_MISSING))
    ):
        raise Unsupported("mixes trees trained with and without zero_as_missing")
    # Where nothing was missing in training, NaN counts as 0.
    missing_left = np.where(missing == NONE_MISSING, threshold >= 0, decision & DEFAULT_LEFT)
    missing_left[by_category] = False

    code_sets = []
    if set_count := int(fields["num_cat"]):
        bounds = array("cat_boundaries", np.int64, set_count + 1)
        words = array("cat_threshold", np.uint32, bounds[-1])
        code_sets = [set_bits(words[start:end]) for start, end in pairwise(bounds)]
    categories = {}
    for node in np.flatnonzero(by_category | np.isin(feature, list(codes))).tolist():
        known = np.array(codes[feature[node]], np.int64)
        if by_category[node]:
            goes_left = np.isin(known, code_sets[range(set_count).index(threshold[node])])
        else:  # ordered categories are split by their codes
            goes_left = known <= threshold[node]
            goes_left[(known == 0) & (missing[node] == ZERO_MISSING)] = missing_left[node]
        categories[node] = np.flatnonzero(np.append(goes_left, missing_left[node])).tolist()

    leaf_counts = array("leaf_count", np.float64, splits + 1) if splits else [1]
    return build_tree(
        schema,
        left=with_leaves(children("left_child")),
        right=with_leaves(children("right_child")),
        feature=with_leaves(feature),
        threshold=with_leaves(_around_zero(threshold)),
        missing_left=with_leaves(missing_left),
        cover=np.append(array("internal_count", np.float64), leaf_counts),
        value=np.append(np.zeros(splits), array("leaf_value", np.float64, splits + 1)),
        categories=categories,
    )


def _around_zero(threshold: NDArray[np.float64]) -> NDArray[np.float64]:
    """Moves thresholds out of the range of values that LightGBM takes for zero."""
    outside = np.where(threshold < 0, np.nextafter(-NEAR_ZERO, -1), NEAR_ZERO)
    return np.where(np.abs(threshold) <= NEAR_ZERO, outside, threshold)


def _library_raw(body: str, codes: Codes, weight: float, rows: NDArray[np.float64]) -> Any:
    import lightgbm

    rows = rows.copy()
    for feature, known in codes.items():
        rows[:, feature] = np.append(known, np.nan)[
            np.nan_to_num(rows[:, feature], nan=-1).astype(int)
        ]
    # Given tree_sizes, LightGBM parses in threads, where an error would end the process.
    text = re.sub(r"\ntree_sizes=.*", "", body) + "\nend of trees\n"
    raw = lightgbm.Booster(model_str=text).predict(rows, raw_score=True, num_threads=1)
    return weight * np.asarray(raw)
