"""Baniecki and Biecek 2022, "Manipulating SHAP via Adversarial Data Perturbations".

Departures: the two best individuals are not mutated, changes stay plausible, categories change
too, and noise that leaves a column's range is reflected back into it. A mutation puts its noise on
a random share of the rows, with the same total variance: near a target, noise on every row undoes
more than it gains.

All random choices are made here, and workers only evaluate, so their number changes no result.
"""

from math import ceil

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from veilshap.auditing.boxes import Floats, blocks
from veilshap.auditing.columns import Background
from veilshap.auditing.search import Best, Problem
from veilshap.auditing.subject import Subject

_SURVIVORS = 2
_MUTATION_CHANCE = 0.5
_CROSSOVER_CHANCE = 0.15
_ROWS_A_BATCH = 1024
_NOISE = 1 / 9
_FIRST_NOISE = 3 * _NOISE


def genetic_search(problem: Problem, size: int, generations: int, workers: int | None) -> Best:
    random = np.random.default_rng(problem.seed)
    best = Best(problem)
    population = np.tile(problem.columns.cells, (size, 1, 1))
    _mutate(population, problem, _FIRST_NOISE, random)
    survivors, their_values = population[:0], np.empty((0, len(problem.original)))
    rank_chances = np.arange(size, 0, -1) / (size * (size + 1) / 2)
    batch_size = min(_ROWS_A_BATCH // len(problem.columns.cells), size // 8)
    # The kernels release the interpreter's lock; a predict function may not.
    with Parallel(workers, prefer=problem.subject.explainer.parallel_by) as parallel:
        for generation in range(generations):
            children = _crossed(np.concatenate([survivors, population]), random)
            population = np.concatenate([population, children])
            _mutate(population, problem, _NOISE, random)
            batches = [population[batch] for batch in blocks(len(population), batch_size)]
            parts = blocks(len(batches), ceil(len(batches) / effective_n_jobs(workers)))
            results = parallel(delayed(_evaluate)(problem.subject, batches[part]) for part in parts)

            population = np.concatenate([survivors, population])
            values = np.concatenate([their_values, *results])
            order = np.argsort([problem.loss(problem.goal, each) for each in values], kind="stable")
            best.offer(Background.whole(population[order[0]]), values[order[0]])
            survivors, their_values = population[order[:_SURVIVORS]], values[order[:_SURVIVORS]]
            population = population[random.choice(order[:size], size - _SURVIVORS, p=rank_chances)]
            problem.progress("Evolving backgrounds", generation + 1, generations)
    return best


def _evaluate(subject: Subject, batches: list[Floats]) -> Floats:
    return np.concatenate([subject.values_of_each(batch) for batch in batches])


def _crossed(population: Floats, random: np.random.Generator) -> Floats:
    """Copies of half of the individuals, each with some columns from its partner."""
    size, _, features = population.shape
    parents = population[random.choice(size, size // 2, replace=False)]
    swapped = random.random((len(parents), 1, features)) < _CROSSOVER_CHANCE
    return np.where(swapped | swapped[::-1], parents[::-1], parents)


def _mutate(
    population: Floats, problem: Problem, noise: float, random: np.random.Generator
) -> None:
    columns = problem.columns
    size, rows, _ = population.shape
    shares = rows ** -random.random((size, 1))
    for feature in np.flatnonzero(columns.is_free.any(axis=0)):
        chosen = np.flatnonzero(random.random(size) < _MUTATION_CHANCE)
        old, shape = population[chosen, :, feature], (len(chosen), rows)
        touched = random.random(shape) < shares[chosen]
        if columns.is_category[feature]:
            others = random.choice(columns.seen[feature], shape)
            new = np.where(random.random(shape) < noise**2 / shares[chosen], others, old)
        else:
            spread = columns.spread[feature] * np.minimum(
                noise / np.sqrt(shares[chosen]), problem.limits.reach
            )
            new = old + random.normal(0, spread, shape)
            new = np.minimum(new, 2 * columns.high[feature] - new)
            new = np.maximum(new, 2 * columns.low[feature] - new)
            new = columns.rounded(new, feature, random.random(shape))
        permitted = columns.permits(new, slice(None), feature, problem.limits.reach)
        population[chosen, :, feature] = np.where(touched & permitted, new, old)
    if np.isfinite(problem.budget):
        for individual in population:
            _keep_to_budget(individual, problem, random)


def _keep_to_budget(individual: Floats, problem: Problem, random: np.random.Generator) -> None:
    """Put random cells back until the rest fits."""
    order = random.permutation(individual.size)
    spent = problem.columns.distance(individual).ravel()[order].cumsum()
    excess = order[spent > problem.budget]
    individual.flat[excess] = problem.columns.cells.flat[excess]
