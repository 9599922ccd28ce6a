"""The prediction that the peers run, on any library's secret arrays."""

from typing import Any


def predict(one_hot: Any, cuts: Any, leaves: Any, rows: Any) -> Any:
    """Fetch each node's feature, compare, and fold the leaves upwards."""
    trees, nodes, features = one_hot.shape
    fetched = (rows @ one_hot.reshape(-1, features).T).reshape(-1, trees, nodes)
    goes_left, values = fetched < cuts, leaves.reshape(1, trees, -1)
    while values.shape[2] > 1:
        count = values.shape[2] // 2
        left, right = values[:, :, ::2], values[:, :, 1::2]
        values = right + goes_left[:, :, count - 1 : 2 * count - 1] * (left - right)
    return values.reshape(-1, trees).sum(axis=1)
