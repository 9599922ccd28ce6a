"""Compares an imported model with its library, on the rows where importers go wrong."""

from itertools import product
from math import factorial

import numpy as np
import pandas as pd


def hard_rows(case):
    """Training rows, each with one cell on a threshold, one float beside it, or at an extreme."""
    model = case.model
    kind = np.float32 if model.schema.float_bits == 32 else np.float64
    extremes = [0.0, -0.0, 1e-36, -1e-36, float(np.float32(-1e-35)), 1e30, -1e30]
    if case.library != "boosting":
        extremes.append(np.nan)
    if case.library in ("histogram", "xgboost", "lightgbm", "catboost"):
        extremes += [np.inf, -np.inf]
    parts = [case.table]
    for feature, labels in enumerate(model.schema.categories):
        if labels is not None:
            continue
        own = np.concatenate(
            [tree.threshold[tree.feature == feature] for trees in model.trees for tree in trees]
        )
        own = np.unique(own[np.abs(own) < 1e30])
        narrow = own.astype(kind)
        beside = [np.nextafter(at, way) for at in (own, narrow) for way in (-np.inf, np.inf)]
        values = np.repeat(np.concatenate([own, *beside, extremes]), 12)
        part = case.table.sample(len(values), replace=True, random_state=feature)
        part.isetitem(feature, values)
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def assert_same_raw(case, table=None, model=None):
    table = hard_rows(case) if table is None else table
    model = model or case.model
    theirs = case.library_raw(table)
    ours = model.raw(model.schema.encode(table, "rows"))
    precision = 2e-6 if case.library == "xgboost" else 1e-12
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=precision * np.abs(theirs).max())


def assert_same_predictions(case):
    ours = case.model.schema.predictions(case.model.raw(case.rows))
    theirs = np.reshape(case.estimator.predict(case.table), (len(ours), -1))
    if case.model.schema.classes is None:
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
        return
    assert ours["prediction"].tolist() == theirs.ravel().tolist()
    assert list(ours)[1:] == [f"proba_{label}" for label in case.estimator.classes_]
    probabilities = case.estimator.predict_proba(case.table)
    np.testing.assert_allclose(ours.iloc[:, 1:], probabilities, rtol=0, atol=1e-6)


def assert_same_contributions(case):
    theirs = case.library_shap(case.table[:40])
    ours = path_dependent_shap(case.model, case.rows[:40])
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())


def path_dependent_shap(model, rows):
    """By the definition, over all subsets of the features: (rows, features, outputs)."""
    count = rows.shape[1]
    subsets = np.array(list(product([False, True], repeat=count)))

    def expected(tree, node):
        if tree.left[node] < 0:
            return np.full((len(rows), len(subsets)), tree.value[node])
        feature, children = tree.feature[node], [tree.left[node], tree.right[node]]
        left, right = (expected(tree, child) for child in children)
        goes_left = tree.goes_left(np.full(len(rows), node), rows[:, feature])
        left_share, right_share = tree.cover[children] / tree.cover[node]
        known = np.where(goes_left[:, None], left, right)
        return np.where(subsets[:, feature], known, left_share * left + right_share * right)

    weight = np.array([factorial(k) * factorial(count - 1 - k) for k in range(count)] + [0])
    sizes = subsets.sum(axis=1, keepdims=True)
    weights = np.where(subsets, weight[sizes - 1], -weight[sizes]) / factorial(count)
    games = [sum(expected(tree, 0) for tree in trees) for trees in model.trees]
    return np.stack([game @ weights for game in games], axis=-1)
