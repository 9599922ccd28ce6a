"""Plaintext SHAP against brute force and against shap."""

import numpy as np
import pytest
import shap
from support import zoo
from support.imports import hard_rows
from support.shapley import interventional

from veilshap.auditing import games
from veilshap.auditing.explainers import ProbabilityExplainer, TreeExplainer
from veilshap.models import Model, Schema, Tree


@pytest.mark.parametrize("name", zoo.NAMES)
def test_tables_and_pairs_give_the_shapley_values(name):
    case = zoo.case(name)
    model = case.model
    hard = np.random.default_rng(0).permutation(model.schema.encode(hard_rows(case), "rows"))
    rows, background = hard[:25], hard[25:65]
    expected = interventional(model.raw, rows, background)
    for output in range(len(model.trees)):
        explainer = TreeExplainer(model, output)
        assert explainer.games.short_rules(25, 40) == len(explainer.games)
        by_pairs = explainer.pairs(rows, background).mean(axis=2)
        np.testing.assert_allclose(by_pairs, expected[..., output], atol=1e-12)
        np.testing.assert_allclose(explainer.values(rows, background), by_pairs, atol=1e-12)
        np.testing.assert_allclose(explainer.games.output(rows), model.raw(rows)[:, output])


@pytest.mark.parametrize("sizes", [(1, 30), (30, 1), (6, 9), (9, 6), (40, 40)])
def test_deep_trees_with_weights_in_small_blocks(sizes, monkeypatch):
    monkeypatch.setattr(games, "_STATE_BYTES", 4000)
    case = zoo.fit("forest", "regression", max_depth=None, n_estimators=2)
    rows, background = case.rows[: sizes[0]], case.rows[-sizes[1] :]
    weights = np.random.default_rng(1).normal(size=background.shape)
    each = [interventional(case.model.raw, rows, one[None])[..., 0] for one in background]
    explainer = TreeExplainer(case.model, 0)
    weighted = np.einsum("zxf,zf->xf", each, weights)
    np.testing.assert_allclose(explainer.total(rows, background, weights), weighted, atol=1e-11)
    np.testing.assert_allclose(explainer.values(rows, background), np.mean(each, 0), atol=1e-12)


def test_a_path_through_three_hundred_features():
    """The model is an AND, so the features that the background row lacks share its worth."""
    depth = 300
    splits, leaves = np.arange(depth, dtype=np.int32), np.full(depth + 1, -1, np.int32)
    tree = Tree(
        feature=np.r_[splits, leaves],
        left=np.r_[splits + depth + 1, leaves],
        right=np.r_[splits + 1, leaves],
        threshold=np.full(2 * depth + 1, 0.5),
        missing_left=np.ones(2 * depth + 1, bool),
        categories={},
        cover=np.ones(2 * depth + 1),
        value=np.eye(2 * depth + 1)[depth],
    )
    schema = Schema(features=tuple(map(str, splits)), categories=(None,) * depth, outputs=("y",))
    explainer = TreeExplainer(Model(schema, ((tree,),), np.zeros(1)), 0)
    background = (splits >= 20)[None].astype(float)
    values = explainer.values(np.ones((1, depth)), background)
    np.testing.assert_allclose(values, (1 - background) / 20, atol=1e-14)


def test_the_probability_scale_is_shaps():
    case = zoo.case("lightgbm-binary")
    rows = case.rows[np.isfinite(case.rows).all(axis=1)]
    theirs = shap.TreeExplainer(case.estimator, rows[:50], model_output="probability")
    ours = ProbabilityExplainer(case.model, 0).values(rows[50:60], rows[:50])
    np.testing.assert_allclose(ours, theirs.shap_values(rows[50:60]), atol=1e-6)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_values_add_up_to_the_probability(task):
    case = zoo.fit("xgboost", task, n_estimators=12, learning_rate=1.0)
    chances = case.estimator.predict_proba(case.table[:40])[:, -len(case.model.trees) :]
    for output, chance in enumerate(chances.T):
        values = ProbabilityExplainer(case.model, output).values(case.rows[:5], case.rows[:40])
        np.testing.assert_allclose(values.sum(axis=1), chance[:5] - chance.mean(), atol=1e-6)
