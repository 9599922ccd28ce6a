"""The searches reach their goals, stay plausible, and repeat for a seed."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import kendalltau
from sklearn.ensemble import RandomForestRegressor
from support import zoo
from support.shapley import interventional

import veilshap
from veilshap.auditing import measures

GENETIC = {"population": 16, "generations": 25}
QUICK = {"population": 6, "generations": 3}


def vector(values):
    return np.array(list(values.values()))


@pytest.mark.parametrize(
    "search", [GENETIC, {}, {"swaps": True}], ids=["genetic", "greedy", "swaps"]
)
@pytest.mark.parametrize("budget", [None, 15])
def test_changes_stay_plausible(search, budget):
    case = zoo.case("lightgbm-categories")
    before = case.table[:60].rename(columns={"blood pressure": "blood_pressure"})
    constant = "blood_pressure"
    report = veilshap.audit(case.model, before, constant=constant, move=9, budget=budget, **search)
    after = report.manipulated_background
    assert report.l1 > 0
    assert after.dtypes.equals(before.dtypes)
    assert after.isna().equals(before.isna())
    assert after[constant].equals(before[constant])
    assert after.age.equals(after.age.round())
    assert after.dose.equals(after.dose.round(1))
    numbers, labels = ["age", "dose"], ["smoker", "score"]
    for name in numbers:
        assert after[name].dropna().between(before[name].min(), before[name].max()).all()
    for name in labels:
        assert set(after[name]) <= set(before[name])
    movement = ((after[numbers] - before[numbers]).abs() / before[numbers].std(ddof=0)).sum().sum()
    movement += 2 * (after[labels] != before[labels]).sum().sum()
    assert movement == pytest.approx(report.changes.total_movement)
    assert movement <= (budget or np.inf)
    assert (np.diff(report.convergence) <= 0).all()
    if "swaps" in search:
        assert report.js_divergence == 0
    elif budget is None:
        assert not after[labels].equals(before[labels])


@pytest.mark.parametrize(
    ("search", "left"), [(GENETIC, 0.6), ({}, 0.05)], ids=["genetic", "greedy"]
)
@pytest.mark.parametrize("row", [None, 3])
def test_a_feature_is_hidden(search, left, row):
    case = zoo.case("boosting-regression")
    report = veilshap.audit(case.model, case.table[:30], row=row, hide="Blood_Pressure", **search)
    assert 0.75 <= report.convergence[0] <= 1
    assert abs(report.manipulated["blood pressure"]) < left * abs(report.original["blood pressure"])


@pytest.mark.parametrize("ranking", ["kendall", "weighted"])
def test_a_reachable_target_is_approached(ranking):
    case = zoo.case("boosting-regression")
    background = case.table[:30]
    shifted = background.assign(age=np.minimum(background.age + 12, background.age.max()))
    wanted = veilshap.audit(case.model, shifted, row=case.table[40:41]).original
    report = veilshap.audit(
        case.model, background, row=case.table[40:41], target=wanted, ranking=ranking, **GENETIC
    )
    start, end = (
        vector(values) - vector(wanted) for values in (report.original, report.manipulated)
    )
    assert np.abs(end).sum() < np.abs(start).sum() / 3


def evolve(**options):
    case = zoo.case("xgboost-multiclass")
    return veilshap.audit(
        case.model, case.table[:20], row=0, output="probability", **QUICK, **options
    )


def test_the_seed_alone_decides_the_result():
    alone = evolve(seed=5)
    assert evolve(seed=5, workers=3).model_dump() == alone.model_dump()
    assert evolve(seed=6).manipulated != alone.manipulated


def test_a_dask_cluster_gives_the_same_result():
    distributed = pytest.importorskip("distributed")
    client = distributed.Client(
        processes=False,
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        host="127.0.0.1",
        protocol="tcp",
    )
    with client, joblib.parallel_config(backend="dask"), distributed.get_task_stream() as tasks:
        spread = evolve(seed=5)
    assert tasks.data
    assert spread.model_dump() == evolve(seed=5).model_dump()


def test_a_function_gets_the_users_own_columns():
    background = zoo.case("lightgbm-categories").table[:12][["age", "dose", "smoker"]]
    background = background.assign(age=background.age.fillna(40).astype(int))

    def predict(table):
        assert table.dtypes.equals(background.dtypes)
        return table.age * (table.smoker == "blue") + np.sin(table.dose.fillna(2))

    def on_objects(rows):
        table = pd.DataFrame(rows, columns=background.columns).astype(background.dtypes)
        return predict(table).to_numpy()

    report = veilshap.audit(predict, background, row=1, hide="dose", **QUICK)
    row = background[1:2].to_numpy(object)
    for values, table in [
        (report.original, background),
        (report.manipulated, report.manipulated_background),
    ]:
        expected = interventional(on_objects, row, table.to_numpy(object))[0, :, 0]
        np.testing.assert_allclose(vector(values), expected, atol=1e-12)
    assert abs(report.manipulated["dose"]) < abs(report.original["dose"])
    assert (report.search, report.bounds) == ("genetic", None)
    assert report.verdict != "certified"


def test_a_tree_model_as_a_function_has_the_same_bounds():
    rows = np.random.default_rng(0).normal(size=(60, 3))
    forest = RandomForestRegressor(2, random_state=0).fit(rows, rows.prod(axis=1))
    tree, function = (veilshap.audit(model, rows[:8], drop=1) for model in (forest, forest.predict))
    np.testing.assert_allclose(vector(function.bounds), vector(tree.bounds), atol=1e-9)


def test_sampled_values_are_never_certified():
    rows, weights = np.random.default_rng(0).normal(size=(5, 11)), 10.0 ** np.arange(11)
    np.random.seed(3)
    report = veilshap.audit(lambda table: table @ weights, rows, row=np.full(11, 9.0), drop=0)
    np.testing.assert_allclose(
        vector(report.original), (9 - rows.mean(axis=0)) * weights, rtol=1e-4
    )
    assert (report.verdict, report.bounds) == ("unknown", None)
    assert np.random.random() == np.random.RandomState(3).random()


def test_measures_agree_with_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 40))
    tau = kendalltau(np.abs(first), np.abs(second)).statistic
    assert measures.kendall_distance(first, second) == pytest.approx((1 - tau) / 2)
    edges = np.histogram_bin_edges(np.r_[first, second], 8)
    expected = jensenshannon(np.histogram(first, edges)[0], np.histogram(second, edges)[0]) ** 2
    assert measures.Histogram.of(first, second, None).divergence == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "expected"), [([3, -2, 1], 0), ([2, 3, 1], 0.6), ([1, 2, 3], 1)]
)
def test_the_weighted_distance(values, expected):
    assert measures.weighted_distance(np.array([3, 2, 1]), np.array(values)) == expected
