"""Open a trained tree, and write it out for people to read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from veilshap.circuits.floats import float_of
from veilshap.circuits.numbers import value_of
from veilshap.engines import Bits, Engine, concatenate
from veilshap.models.schema import Schema
from veilshap.training.plan import Plan
from veilshap.trees.rules import Comparison, Test
from veilshap.trees.sharing import SUPPORT_UNIT_BITS


@dataclass(frozen=True)
class Leaf:
    path: tuple[Test, ...]
    rows: int
    outputs: tuple[float, ...]


def reveal_leaves(
    engine: Engine, plan: Plan, raw: Mapping[str, Bits], to: Sequence[int]
) -> list[Leaf] | None:
    """The leaves from left to right at the parties `to`, and None at the others."""
    opened = engine.reveal(concatenate([bits.reshape(-1) for bits in raw.values()]), to)
    if opened is None:
        return None
    arrays = np.split(opened, np.cumsum([bits.size for bits in raw.values()])[:-1])
    plain = {name: x.reshape(raw[name].shape) for name, x in zip(raw, arrays, strict=True)}
    sizes, leaves = plan.model_sizes(), []
    scales = np.exp2(value_of(plain.pop("exponents"), signed=True))
    offsets = value_of(plain.pop("offsets"), signed=True)
    for number in range(sizes.parts):
        part = {name: x[0, number] for name, x in plain.items()}
        values = value_of(plain["values"][:, number].transpose(1, 2, 0), signed=True)
        rows = np.ldexp(value_of(part["support"], signed=True), -SUPPORT_UNIT_BITS) * plan.rows
        features, thresholds = (
            value_of(part["features"], signed=False),
            float_of(part["thresholds"]),
        )
        for leaf in np.flatnonzero(rows).tolist():
            path = []
            for slot in np.flatnonzero(part["used"][0, :, leaf]).tolist():
                at = slot * sizes.leaves + leaf
                feature, limit, codes = int(features[at]), float(thresholds[at]), None
                if feature in sizes.categorical:
                    limit, codes = 0.0, frozenset(np.flatnonzero(part["categories"][at]).tolist())
                comparison = Comparison(feature, limit, codes, bool(part["if_missing"][at]))
                path.append(Test(comparison, bool(part["wanted"][0, slot, leaf])))
            outputs = (values[leaf] + offsets) * scales
            leaves.append(Leaf(tuple(path), round(rows[leaf]), tuple(outputs.tolist())))
    return sorted(leaves, key=lambda leaf: [not test.wanted for test in leaf.path])


def describe(leaves: Sequence[Leaf], schema: Schema) -> str:
    """A line for each branch, indented by its depth, with a leaf's result at the end of its own."""
    return "\n".join(_lines(leaves, schema))


def _lines(leaves: Sequence[Leaf], schema: Schema) -> Iterator[str]:
    written: tuple[Test, ...] = ()
    for leaf in leaves:
        lines = [
            "    " * depth + _condition(test, schema)
            for depth, test in enumerate(leaf.path)
            if written[: depth + 1] != leaf.path[: depth + 1]
        ] or ["every row"]
        yield from lines[:-1]
        yield f"{lines[-1]}: {_result(leaf, schema)}"
        written = leaf.path


def _printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def _condition(test: Test, schema: Schema) -> str:
    (feature, threshold, codes, if_missing), holds = test
    name, labels = _printable(schema.features[feature]), schema.categories[feature] or ()
    verb = "is" if holds else "is not"
    if codes is not None:
        known = [_printable(labels[code]) for code in codes if code < len(labels)]
        return f"{name} {verb} {'missing' if if_missing else (known or ['another category'])[0]}"
    if threshold == inf:
        return f"{name} {'is not' if holds else 'is'} missing"
    text = f"{name} {'<=' if holds else '>'} {np.float32(threshold)!s}"
    return f"{text} or missing" if if_missing == holds else text


def _result(leaf: Leaf, schema: Schema) -> str:
    rows = f"{leaf.rows:,} row{'s' * (leaf.rows > 1)}"
    if schema.classes is None:
        return f"{leaf.outputs[0]:.7g} ({rows})"
    shares = leaf.outputs if len(leaf.outputs) > 1 else (1 - leaf.outputs[0], leaf.outputs[0])
    best = int(np.argmax(shares[-len(schema.classes) :]))
    return f"{_printable(schema.classes[best])} ({max(shares):.0%} of {rows})"
