"""What a job will cost, before anyone runs it."""

from __future__ import annotations

from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from veilshap.cli.options import MODEL, JobFile
from veilshap.errors import InputError

if TYPE_CHECKING:
    from veilshap.jobs.estimating import Estimate
    from veilshap.jobs.job import Job
    from veilshap.jobs.planned_sizes import Outline
    from veilshap.trees.sizes import ModelSizes


def _count(description: str) -> object:
    return Option(metavar="N", min=1, help=description)


def estimate(
    file: JobFile,
    rows: Annotated[int | None, _count("Rows in all. By default, the job's max_rows.")] = None,
    background_rows: Annotated[int | None, _count("Background rows in all.")] = None,
    reference_rows: Annotated[int | None, _count("Rows of the reference.")] = None,
    model: Annotated[Path | None, MODEL] = None,
    trees: Annotated[int | None, _count("Without --model: trees for each output.")] = None,
    depth: Annotated[int | None, _count("Their greatest depth, up to 6.")] = None,
    leaves: Annotated[int | None, _count("For deeper trees: all leaves of an output.")] = None,
    path_features: Annotated[int | None, _count("The most features on a path of those.")] = None,
    comparisons: Annotated[
        int | None, _count("Their distinct splits. By default, one for each leaf.")
    ] = None,
    outputs: Annotated[int | None, _count("The classes, if there are more than two.")] = None,
    float64: Annotated[
        bool, Option("--float64", help="The model compares 64-bit numbers, as LightGBM does.")
    ] = False,
    bandwidth: Annotated[float, Option(metavar="MBIT/S", help="Each party's, each way.")] = 100,
    delay: Annotated[float, Option(metavar="MS", help="One way: half of a ping's time.")] = 20,
) -> None:
    """Say what a job will send, and roughly how long it takes. It needs no key and no peer."""
    from veilshap.jobs.compiling import compiling_once
    from veilshap.jobs.display import Display
    from veilshap.jobs.job import EnrolJob, ModelJob
    from veilshap.jobs.jobfile import read_job
    from veilshap.jobs.planned_sizes import Outline, as_options
    from veilshap.jobs.training_job import TrainJob

    if not (isfinite(bandwidth + delay) and bandwidth > 0 and delay >= 0):
        raise InputError("--bandwidth must be above 0, and --delay at least 0")
    job = read_job(file)
    if isinstance(job, ModelJob):
        job.check_row_count(rows := rows or job.max_rows)
    counts = _row_counts(job, data=rows, background=background_rows, reference=reference_rows)
    outline = Outline(trees, depth, leaves, path_features, comparisons, outputs, float64)
    if isinstance(job, TrainJob):
        if model or outline != Outline():
            raise InputError("a training job holds its tree's size: give only --rows")
        sizes = job.plan(counts["data"]).model_sizes()
    else:
        sizes = _model_sizes(job, model, outline)

    with Display() as display, compiling_once(display.update):
        from veilshap.jobs import estimating
    if isinstance(job, TrainJob):
        found = estimating.estimate_training(job, counts["data"])
    elif isinstance(job, EnrolJob):
        found = estimating.estimate_enrolment(job, sizes)
    else:
        assert isinstance(job, ModelJob)
        found = estimating.estimate_use(job, sizes, *counts.values())

    print(f"Job: {job.task} among {len(job.parties)} parties, with {job.security} security.")
    if given := [f"{count:,} of {kind}" for kind, count in counts.items() if count]:
        print(f"Rows: {', '.join(given)}.")
    print(
        f"Model, padded: {sizes.all_leaves:,} leaves of {sizes.slots} conditions, "
        f"{sizes.outputs * sizes.parts * sizes.comparisons:,} comparisons, "
        f"{sizes.features:,} features."
    )
    _print_costs(found, bandwidth, delay)
    if model and (options := as_options(sizes)):
        print(f"Other parties can give, in place of --model: {options}")


def _row_counts(job: Job, **given: int | None) -> dict[str, int]:
    from veilshap.jobs.job import MOST_ROWS

    for kind, count in given.items():
        option = "--rows" if kind == "data" else f"--{kind}-rows"
        if job.givers().get(kind) and not count:
            raise InputError(f"the job does not hold the size of the {kind}: give {option}")
        if count and not job.givers().get(kind):
            raise InputError(f"this job has no {kind}: leave out {option}")
        if count and count > MOST_ROWS:
            raise InputError(f"{option} is {count:,}, and the limit is {MOST_ROWS:,}")
    return {kind: count or 0 for kind, count in given.items()}


def _model_sizes(job: Job, model: Path | None, outline: Outline) -> ModelSizes:
    from veilshap.jobs.job import ModelJob
    from veilshap.jobs.planned_sizes import Outline
    from veilshap.stored.folders import any_share

    if model and outline != Outline():
        raise InputError("give either --model or the options for its size, not both")
    if isinstance(job, ModelJob) and job.fingerprint:
        if not model:
            raise InputError("this job is for a stored model: give a share's folder with --model")
        if (share := any_share(model)).fingerprint != job.fingerprint:
            raise InputError(f"{model} holds another model than the job's, {job.fingerprint}")
        return share.header.sizes
    if not model:
        return outline.sizes(job)
    from veilshap.jobs.loading import own_model
    from veilshap.models import load_model

    return own_model(load_model(model), job.features).facts.sizes


def _print_costs(found: Estimate, bandwidth: float, delay: float) -> None:
    from rich.filesize import decimal

    times = {
        "sending": found.sending_seconds(bandwidth * 1e6),
        "delay": found.rounds * delay / 1000,
        "computing": found.computing_seconds,
    }
    print(f"Traffic: about {decimal(found.bytes_sent)} in {found.rounds:,} rounds.")
    print(
        f"Time at {bandwidth:,g} Mbit/s and {delay:,g} ms each way: roughly "
        f"{_duration(sum(times.values()))} "
        f"({', '.join(f'{cause} {_duration(seconds)}' for cause, seconds in times.items())})."
    )


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"
