"""The audit's speed in CPU seconds on one thread, beside shap, shapiq and woodelf where installed.

    python -m benchmarks.auditing [PAPER_DATA_FOLDER]

An evaluation is one interventional explanation on a fresh background, with the model already
parsed. Every result that is timed is checked.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import shap
import xgboost
from threadpoolctl import threadpool_limits

import veilshap
from veilshap.auditing.boxes import Floats
from veilshap.auditing.explainers import ProbabilityExplainer, TreeExplainer
from veilshap.models import load_model

Evaluation = Callable[[], Any]

_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Timing:
    work: str
    cpu_seconds: float
    peers: dict[str, float] = field(default_factory=dict)
    """The CPU seconds of each peer that is installed and can do this work."""
    disagreeing: dict[str, float] = field(default_factory=dict)
    """The peers whose values are not shap's, with the gap as a share of the largest value."""


def timings(paper: Path | None = None) -> Iterator[Timing]:
    """Without the folder of Baniecki and Biecek's data, only the generated workload runs."""
    with threadpool_limits(1):
        yield large_evaluation()
        if paper:
            yield heart_evaluation(paper)
            yield apartment_evaluation(paper)
            yield heart_run(paper)
            yield apartment_run(paper)


def large_evaluation() -> Timing:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(5000, 20)).astype(np.float32)).add_prefix("x")
    target = table @ random.normal(size=20) + np.sin(table.x0 * table.x1) + random.normal(size=5000)
    model = xgboost.XGBRegressor(n_estimators=100, max_depth=6, n_jobs=1).fit(table, target)
    work = "1,000 rows on 1,000, 100 trees of depth 6, 20 features"
    return _raw_evaluation(work, model, table[:1000], table[1000:2000])


def heart_evaluation(paper: Path) -> Timing:
    model, background = _scenario(paper, "heart", xgboost.XGBClassifier())
    row = pd.read_csv(paper / "heart_row.csv")[background.columns]
    ours = load_model(model)
    explainer = ProbabilityExplainer(ours, 0)
    cells = [ours.schema.encode(table, "heart") for table in (row, background)]
    peer = _shap(model, *cells, model_output="probability")
    return _race("heart, one evaluation", lambda: explainer.values(*cells), {"shap": peer}, peer())


def apartment_evaluation(paper: Path) -> Timing:
    model, background = _scenario(paper, "apartment", xgboost.XGBRegressor())
    return _raw_evaluation("apartment, one evaluation", model, background, background)


def heart_run(paper: Path) -> Timing:
    model, background = _scenario(paper, "heart", xgboost.XGBClassifier())
    row = pd.read_csv(paper / "heart_row.csv")[background.columns]
    what = {"row": row, "output": "probability"}
    original = veilshap.audit(model, background, drop=0, **what).original
    target = {name: value + np.sign(value) * 0.0441 for name, value in original.items()}
    what |= {"target": target | {"sex": -0.005}, "constant": "sex"}
    start = process_time()
    report = veilshap.audit(model, background, population=100, generations=500, **what)
    seconds = process_time() - start
    changed = report.manipulated_background.to_numpy(float)
    values = _shap(model, row.to_numpy(float), changed, model_output="probability")()
    _check("the heart run", list(report.manipulated.values()), values[0])
    _require(report.manipulated["sex"] <= 0.0722, "the heart run is worse than the paper's")
    return Timing("heart, the paper's whole run", seconds)


def apartment_run(paper: Path) -> Timing:
    model, background = _scenario(paper, "apartment", xgboost.XGBRegressor())
    what = {"target": dict.fromkeys(background, 150_000), "constant": ["baths", "bedrooms"]}
    start = process_time()
    report = veilshap.audit(model, background, population=100, generations=400, **what)
    seconds = process_time() - start
    changed = report.manipulated_background.to_numpy(float)
    importance = np.abs(_shap(model, changed, changed)()).mean(axis=0)
    _check("the apartment run", list(report.manipulated.values()), importance)
    _require(report.l1 >= 289_185, "the apartment run is worse than the paper's")
    return Timing("apartment, the paper's whole run", seconds)


def _scenario(paper: Path, name: str, model: Any) -> tuple[Any, pd.DataFrame]:
    model.load_model(paper / f"{name}_model.json")
    return model, pd.read_csv(paper / f"{name}_background.csv").drop(columns="target")


def _raw_evaluation(work: str, model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> Timing:
    ours = load_model(model)
    explainer = TreeExplainer(ours, 0)
    cells = [ours.schema.encode(table, work) for table in (rows, background)]
    peers = {"shap": _shap(model, *cells)}
    if find_spec("shapiq") and find_spec("shapiq.tree") and find_spec("shapiq.tree.interventional"):
        peers["shapiq"] = _shapiq(model, *cells)
    if find_spec("woodelf"):
        peers["woodelf"] = _woodelf(model, *(pd.DataFrame(c, columns=rows.columns) for c in cells))
    reference = _shap(model, cells[0][:100], cells[1])()
    return _race(work, lambda: explainer.values(*cells), peers, reference)


def _shap(model: Any, rows: Floats, background: Floats, **options: str) -> Evaluation:
    # XGBoost compares in float32, and shap leaves its background as it is.
    background = background.astype(np.float32).astype(np.float64)
    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional", **options)
    return lambda: explainer.shap_values(rows, check_additivity=False)


def _shapiq(model: Any, rows: Floats, background: Floats) -> Evaluation:
    """Its set-up for a background is left out, in its favour, since that parses the model too."""
    from shapiq.tree.interventional.computer import InterventionalTreeSHAPIQ

    explainer = InterventionalTreeSHAPIQ(model, background, max_order=1, index="SV")
    return lambda: [explainer.explain(row).get_n_order_values(1) for row in rows]


def _woodelf(model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> Evaluation:
    from woodelf import WoodelfExplainer

    parsed = WoodelfExplainer(model, background).model
    return lambda: WoodelfExplainer(parsed, background).shap_values(rows, verbose=False)


def _race(work: str, ours: Evaluation, peers: dict[str, Evaluation], reference: Floats) -> Timing:
    """`reference` holds shap's values for the first rows. Peers are compared with ours on all."""
    seconds, values = _time(ours)
    _check(f"{work}: veilshap", values[: len(reference)], reference)
    timing = Timing(work, seconds)
    for name, peer in peers.items():
        timing.peers[name], theirs = _time(peer)
        if (gap := _gap(theirs, values)) >= _TOLERANCE:
            timing.disagreeing[name] = gap
    return timing


def _time(evaluate: Evaluation) -> tuple[float, Any]:
    """The median call, over two CPU seconds or one longer call."""
    seconds: list[float] = []
    while sum(seconds) < 2:
        start = process_time()
        result = evaluate()
        seconds.append(process_time() - start)
    return float(np.median(seconds)), result


def _check(what: str, values: Any, expected: Floats) -> None:
    gap = _gap(values, expected)
    _require(gap < _TOLERANCE, f"{what} is off by {gap:.1e} of the largest value")


def _gap(values: Any, expected: Floats) -> float:
    return float(np.abs(np.asarray(values) - expected).max() / np.abs(expected).max())


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise RuntimeError(message)


def run(paper: Path | None = None) -> None:
    """Print a Markdown table."""
    print("| Work | CPU s | Peers, as multiples of that |\n|---|---|---|")
    for line in timings(paper):
        peers = (
            f"{name} {seconds / line.cpu_seconds:,.1f}"
            + (f" (values off by {gap:.2%})" if (gap := line.disagreeing.get(name)) else "")
            for name, seconds in line.peers.items()
        )
        print(f"| {line.work} | {line.cpu_seconds:.3g} | {', '.join(peers)} |", flush=True)


if __name__ == "__main__":
    run(Path(sys.argv[1]) if sys.argv[1:] else None)
