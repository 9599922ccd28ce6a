"""Names and targets as people type them."""

import difflib
import json
import os
from collections.abc import Sequence
from math import nan
from typing import Any

from veilshap.errors import InputError
from veilshap.files import read_bytes
from veilshap.tables.columns import fold, quoted

_MAX_FILE_BYTES = 2**22
_EXAMPLE = 'such as {"age": 0.1, "sex": 0}'


def find_name(name: object, names: Sequence[str], kind: str, source: str) -> int:
    """The position of a feature or class, whatever its letter case."""
    if str(name) in names:
        return names.index(str(name))
    folded = [fold(each) for each in names]
    if folded.count(fold(name)) == 1:
        return folded.index(fold(name))
    if closest := difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.5):
        hint = f"Closest: {quoted(names[folded.index(closest[0])])}."
    else:
        hint = f"It has {', '.join(map(quoted, names[:8]))}{' and more' * (len(names) > 8)}."
    raise InputError(f"{source}: the model has no {kind} {quoted(name)}. {hint}")


def read_target(target: Any, features: Sequence[str], is_global: bool) -> dict[int, float]:
    """The wanted value of each feature that a mapping, a Series or a JSON file names."""
    is_file = isinstance(target, str | os.PathLike)
    source = str(target) if is_file else "target"
    pairs = _parse(source) if is_file else tuple(getattr(target, "items", tuple)())
    if not isinstance(pairs, tuple) or not pairs:
        raise InputError(f"{source} must map features to numbers, {_EXAMPLE}.")
    wanted: dict[int, float] = {}
    for name, given in pairs:
        feature = find_name(name, features, "feature", source)
        if feature in wanted:
            raise InputError(f"{source} names {quoted(features[feature])} twice.")
        value = _number(given)
        if not abs(value) < 1e100:
            raise InputError(
                f"{source}: the value for {quoted(name)} must be a finite number, such as 0.25."
            )
        if is_global and value < 0:
            raise InputError(
                f"{source}: the value for {quoted(name)} is negative, and importance cannot be. "
                "To audit one row's values, choose a row."
            )
        wanted[feature] = value
    return wanted


def _number(given: Any) -> float:
    try:
        return nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        return nan


def _parse(path: str) -> Any:
    """An object becomes a tuple of pairs, so that a repeated name shows."""
    content = read_bytes(path, limit=_MAX_FILE_BYTES)
    try:
        return json.loads(content, object_pairs_hook=tuple, parse_int=float)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: this is not JSON. Put names in "
            "straight double quotes, use decimal points, and leave out comments and a last comma, "
            f"{_EXAMPLE}."
        ) from None
    except (UnicodeDecodeError, RecursionError):
        raise InputError(f"{path} is not JSON in UTF-8, {_EXAMPLE}.") from None
