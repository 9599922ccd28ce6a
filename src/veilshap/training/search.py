"""Each node's best split. A candidate is the gap after one place of one order."""

from typing import NamedTuple

import numpy as np

from veilshap.circuits.integers import subtract
from veilshap.circuits.logic import any_of
from veilshap.circuits.numbers import constant
from veilshap.circuits.partitions import partition, permute
from veilshap.circuits.scans import Segments, fill, following, greatest, previous, running_total
from veilshap.engines import Bits, concatenate, stack, zeros
from veilshap.training.orders import Orders
from veilshap.training.plan import Plan
from veilshap.training.scores import Tally, numerators, scores


class Choice(NamedTuple):
    """At each place, what its node does, and how many rows the node has."""

    splits: Bits
    order: Bits
    place: Bits
    size: Bits


def places(plan: Plan) -> Bits:
    """How many rows there are up to and with each place: (bits, rows)."""
    return constant(np.arange(plan.rows) + 1, plan.count_bits)


def running_sums(plan: Plan, targets: Bits) -> Bits:
    return running_total(targets, (plan.rows * (2**plan.target_bits - 1)).bit_length())


def since_start(segments: Segments, running: Bits) -> Bits:
    """Running sums that begin anew in each segment."""
    return subtract(running, segments.first(previous(running)))


def best_splits(plan: Plan, orders: Orders, nodes: Segments, level: int) -> Choice:
    running = running_sums(plan, orders.targets)
    before = nodes.first(previous(running[..., :1]))
    passed = since_start(nodes, places(plan))[..., None]
    node = Tally(nodes.last(passed), nodes.last(subtract(running[..., :1], before)))
    gaps = any_of(orders.keys ^ following(orders.keys))
    count, coded = len(orders.features), len(plan.categorical)
    numbers = constant(np.arange(count), max(1, (count - 1).bit_length()))[:, None]
    numbers = numbers.broadcast_to((len(numbers), plan.rows, count))
    found = []
    if coded:
        runs = Segments(gaps[:, :coded] | nodes.ends[:, None])
        scored = _category_scores(plan, runs, running[..., :coded], node, level)
        found.append(concatenate([numbers[..., :coded], scored]))
    if count > coded:
        candidates = numbers[..., coded:], running[..., coded:], gaps[:, coded:]
        found.append(_best_cuts(plan, *candidates, Tally(passed, before), node))
    key_bits = len(found[0]) - len(numbers)
    best = _across_orders(concatenate(found, axis=-1), key_bits)[..., 0]
    best = nodes.running_greatest(concatenate([places(plan), best]), key_bits)
    facts = [best[:-key_bits], (best[-1] & _mixed_so_far(orders, nodes))[None]]
    chosen = nodes.last(concatenate(facts))
    place, order = chosen[: plan.count_bits], chosen[plan.count_bits : -1]
    return Choice(chosen[-1], order, place, node.rows[..., 0])


def _across_orders(x: Bits, key_bits: int) -> Bits:
    return greatest(x.moveaxis(-1, 1), key_bits).moveaxis(1, -1)


def _mixed_so_far(orders: Orders, nodes: Segments) -> Bits:
    """Whether the node has had two different targets up to each place."""
    targets = orders.targets[..., 0]
    changes = (targets ^ previous(targets)).moveaxis(1, -1).reshape(-1, targets.shape[1])
    changes = any_of(changes) & ~nodes.starts
    return fill(nodes.starts ^ changes, changes[None])[0]


def _best_cuts(
    plan: Plan, numbers: Bits, running: Bits, gaps: Bits, start: Tally, node: Tally
) -> Bits:
    """The number and the score of each place's best order, among the number features.

    At one place all orders have as many rows on the left, so numerators decide. With one output,
    the numerator is greatest for the largest or the smallest sum, and only those two are scored.
    """
    passed, before = start
    if plan.outputs == 1:
        sums = running[:, :, 0]
        ends = stack([concatenate([numbers, x, gaps[None]]) for x in (sums, ~sums)])
        ends = greatest(ends.transpose(1, 3, 0, 2), len(sums) + 1)[:, 0]
        numbers, gaps = ends[: len(numbers)].moveaxis(1, -1), ends[-1].moveaxis(0, -1)
        largest, smallest = ends[len(numbers) : -1].moveaxis(1, 0)
        running = stack([largest, ~smallest]).moveaxis(0, -1)[:, :, None]
    numerator = numerators(plan, Tally(passed, subtract(running, before)), node)
    best = _across_orders(concatenate([numbers, numerator, gaps[None]]), len(numerator) + 1)
    scored = scores(plan, best[len(numbers) : -1], best[-1], passed, node.rows)
    return concatenate([best[: len(numbers)], scored])


def _category_scores(plan: Plan, runs: Segments, running: Bits, node: Tally, level: int) -> Bits:
    """The score of setting one category against the rest, at the end of its run of rows.

    A node has a run for each category at most, so the ends are gathered and scored apart.
    """
    count = since_start(runs, places(plan)[..., None])
    by_output = Segments(runs.ends[:, None])
    numbers = [count, since_start(by_output, running), *node]
    most = min(plan.rows, min(plan.leaves, 2**level) * (2**plan.category_bits + 1))
    layers = partition(runs.ends)
    count, sums, size, total = (
        permute(layers, x.broadcast_to((*x.shape[:-1], count.shape[-1])))[:, -most:]
        for x in numbers
    )
    numerator = numerators(plan, Tally(count, sums), Tally(size, total))
    scored = scores(plan, numerator, permute(layers, runs.ends[None])[0, -most:], count, size)
    unscored = zeros(len(scored), plan.rows - most, scored.shape[-1])
    return permute(layers[::-1], concatenate([unscored, scored], axis=1))
