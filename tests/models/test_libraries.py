"""Every kind of model, against its library's own predictions and contributions."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import zoo
from support.imports import (
    assert_same_contributions,
    assert_same_predictions,
    assert_same_raw,
)

from veilshap.errors import InputError
from veilshap.models import Schema, from_xgboost, load_model
from veilshap.tables import read_table

BOOSTERS = ("boosting", "histogram", "xgboost", "lightgbm", "catboost")


@pytest.mark.parametrize("name", zoo.NAMES)
def test_live_models_predict_as_their_library(name):
    assert_same_raw(zoo.case(name))
    assert_same_predictions(zoo.case(name))


@pytest.mark.parametrize("name", zoo.NAMES)
def test_files_predict_as_their_library(name, tmp_path):
    case = zoo.case(name)
    model = load_model(case.save(tmp_path))
    assert model.schema == case.model.schema
    assert_same_raw(case, model=model)


@pytest.mark.parametrize(
    "name", sorted(set(zoo.NAMES) - {"histogram-categories", "boosting-multiclass"})
)
def test_covers_give_the_librarys_contributions(name):
    assert_same_contributions(zoo.case(name))


@pytest.mark.parametrize("name", zoo.NAMES)
def test_trees_keep_the_promises_of_their_type(name):
    model = zoo.case(name).model
    assert len(model.trees) == len(model.base) == (3 if "multiclass" in name else 1)
    assert Schema.model_validate_json(model.schema.model_dump_json()) == model.schema
    for tree in (tree for trees in model.trees for tree in trees):
        splits = np.flatnonzero(tree.left >= 0)
        assert sorted([0, *tree.left[splits], *tree.right[splits]]) == list(range(len(tree.left)))
        assert (tree.cover[splits] > 0).all()
        assert (tree.threshold.astype(f"float{model.schema.float_bits}") == tree.threshold).all()
        labelled = {n for n in splits if model.schema.categories[tree.feature[n]] is not None}
        assert set(tree.categories) == labelled


@pytest.mark.parametrize("library", BOOSTERS[1:])
def test_the_schema_says_nothing_about_the_trees(library):
    case = zoo.case(f"{library}-categories")
    assert any(tree.categories for tree in case.model.trees[0])
    other_target = (case.table["blood pressure"] > 120).to_numpy(int)
    stumps = {"depth": 1} if library == "catboost" else {"max_depth": 1}
    fitted = zoo.estimator(library, "categories", **stumps).fit(case.table, other_target)
    other = zoo.Case(library, fitted, case.table, other_target).model
    assert not any(tree.categories for tree in other.trees[0])
    assert other.schema == case.model.schema


@pytest.mark.parametrize("name", zoo.CATEGORICAL)
def test_categories_are_matched_by_label_in_a_csv_file(name, tmp_path):
    case = zoo.case(name)
    case.table.iloc[:, ::-1].assign(id="x").to_csv(tmp_path / "rows.csv", index=False)
    rows = case.model.schema.encode(read_table(tmp_path / "rows.csv"), "rows.csv")
    np.testing.assert_array_equal(rows, case.rows)


@pytest.mark.parametrize("library", ["histogram", "lightgbm", "catboost"])
def test_unseen_labels_go_where_the_library_sends_them(library):
    case = zoo.case(f"{library}-categories")
    assert_same_raw(case, case.table.assign(smoker=pd.Categorical(["mauve", "blue"] * 150)))
    assert_same_raw(case, case.table.assign(score=pd.Categorical([1000, -1, 0] * 100)))


@pytest.mark.parametrize("library", ["histogram", "xgboost", "lightgbm"])
@pytest.mark.parametrize("missing_in_training", [False, True])
def test_missing_labels_go_where_the_library_sends_them(library, missing_in_training):
    table, target = zoo.dataset("categories")
    gaps = (target == 1) & (np.arange(300) % 2 == 0)
    holed = table.assign(smoker=table.smoker.mask(gaps), score=table.score.mask(gaps[::-1]))
    fitted = zoo.estimator(library, "categories").fit(
        holed if missing_in_training else table, target
    )
    case = zoo.Case(library, fitted, holed, target)
    assert_same_raw(case)
    assert_same_raw(case, holed.assign(smoker=table.smoker.mask(~gaps)))


@pytest.mark.parametrize("library", zoo.LIBRARIES)
def test_models_without_names_take_columns_by_position(library):
    table, target = zoo.dataset("binary", missing=False)
    fitted = zoo.estimator(library, "binary").fit(table.to_numpy(), target)
    schema = load_model(fitted).schema
    assert not schema.named
    assert list(schema.select(table, "rows")) == list(table)
    with pytest.raises(InputError, match="6 columns and the model takes 5"):
        schema.encode(table.assign(label=target), "rows")


@pytest.mark.parametrize("library", ["forest", "boosting", "histogram", "lightgbm", "catboost"])
@pytest.mark.parametrize("labels", [["well", "ill"], [30, 10, 20], [True, False]])
def test_class_labels_are_kept(library, labels):
    table, target = zoo.dataset("binary" if len(labels) == 2 else "multiclass", missing=False)
    target = np.array(labels)[target]
    fitted = zoo.estimator(library, "binary").fit(table, target)
    assert_same_predictions(zoo.Case(library, fitted, table, target))


@pytest.mark.parametrize("library", zoo.LIBRARIES)
@pytest.mark.parametrize("size", [1e-6, 1e9])
def test_tiny_and_huge_leaves_keep_their_precision(library, size):
    table, target = zoo.dataset("regression", missing=False)
    table["smoker"] = 1.0
    fitted = zoo.estimator(library, "regression").fit(table, target * size)
    assert_same_raw(zoo.Case(library, fitted, table, target))


@pytest.mark.parametrize("library", zoo.LIBRARIES[:-1])
def test_a_single_leaf(library):
    table, _ = zoo.dataset("regression", missing=False)
    model = load_model(zoo.estimator(library, "regression").fit(table, np.full(300, 2.5)))
    assert {len(tree.left) for tree in model.trees[0]} == {1}
    assert model.raw(np.zeros((1, 5))).item() == pytest.approx(2.5)


@pytest.mark.parametrize("library", zoo.LIBRARIES)
def test_an_unfitted_model_is_named_as_such(library):
    with pytest.raises(InputError, match="has not been fitted"):
        load_model(zoo.estimator(library, "binary"))


def test_a_wrong_import_is_caught_by_the_library(monkeypatch):
    def one_float_off(schema, arrays, read=from_xgboost._tree):
        tree = read(schema, arrays)
        moved = np.nextafter(tree.threshold.astype(np.float32), np.inf).astype(float)
        return dataclasses.replace(tree, threshold=moved)

    monkeypatch.setattr(from_xgboost, "_tree", one_float_off)
    with pytest.raises(InputError, match="predicts differently here than in its own library"):
        load_model(zoo.case("xgboost-binary").estimator)


def test_files_load_without_their_library_and_without_heavy_imports(tmp_path):
    paths = [tmp_path / "model.ubj"]
    zoo.case("xgboost-categories").estimator.save_model(paths[0])
    for library in BOOSTERS[2:]:
        (tmp_path / library).mkdir()
        paths.append(zoo.case(f"{library}-categories").save(tmp_path / library))
    script = """
import sys
sys.modules.update(dict.fromkeys(["xgboost", "lightgbm", "catboost"]))
from veilshap.models import load_model
print([len(load_model(path).trees[0]) for path in sys.argv[1:]])
print({"pandas", "sklearn", "numba"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert output == "[4, 4, 4, 4]\nset()\n"
