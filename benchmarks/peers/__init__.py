"""Other frameworks on the same model. They have no SHAP, so they predict.

SPU needs NumPy 1, so the peers may live in another environment. Each program there reads the model
as complete trees from a file, and prints its predictions and its costs as JSON.
"""

import json
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.explaining import generated
from benchmarks.running import check_close
from veilshap.models import Model, load_model

DEPTH = 4
PROGRAMS = [
    ("SPU, Cheetah", "2-passive", "spu", ["with_spu.py", "CHEETAH", "2"]),
    ("SPU, ABY3", "3-passive", "spu", ["with_spu.py", "ABY3", "3"]),
    ("MPyC", "3-passive", "mpyc", ["with_mpyc.py"]),
]


def _complete(model: Model) -> dict[str, np.ndarray]:
    """Splits (trees, 2^depth - 1) and leaves (trees, 2^depth), level by level."""
    splits, leaves = [], []
    for tree in model.trees[0]:
        nodes, above = np.zeros(1, int), []
        for _ in range(DEPTH):
            above.append(nodes)
            children = np.stack([tree.left[nodes], tree.right[nodes]], axis=1)
            nodes = np.where(children < 0, nodes[:, None], children).reshape(-1)
        inner = np.concatenate(above)
        splits.append((np.maximum(tree.feature[inner], 0), np.nan_to_num(tree.threshold[inner])))
        leaves.append(tree.value[nodes])
    features, thresholds = map(np.array, zip(*splits, strict=True))
    one_hot = np.eye(len(model.schema.features), dtype=np.int32)[features]
    return {"one_hot": one_hot, "thresholds": thresholds, "leaves": np.array(leaves)}


def run(python: Path, folder: Path) -> None:
    fitted, table = generated(trees=60, depth=DEPTH, features=100)
    model, rows = load_model(fitted), table[:100].to_numpy()
    trees = _complete(model)
    # The peers compute in fixed point, which is exact on a grid with thresholds between its points.
    rows, cuts = np.round(rows * 256) / 256, (np.floor(trees["thresholds"] * 256) + 0.5) / 256
    np.savez(folder / "work.npz", **trees | {"thresholds": cuts}, rows=rows)
    print("\n### Peers, predicting 100 rows with 60 trees of depth 4\n")
    print("| peer | setting | CPU s |\n|---|---|---|")
    for name, setting, module, (script, *options) in PROGRAMS:
        if subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode:
            print(f"| {name} | {setting} | not installed |")
            continue
        line = [python, Path(__file__).with_name(script), folder / "work.npz", *options]
        output = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout
        result = json.loads(output.splitlines()[-1])
        check_close(result["predictions"] + model.base, model.raw(rows)[:, 0], tolerance=1e-3)
        print(f"| {name} | {setting} | {result['cpu_seconds']:.2f} |", flush=True)
