"""A party's choice of cluster, and the jobs that can have none."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec

from veilshap.errors import InputError
from veilshap.jobs.job import ExplainJob, Job, ModelJob
from veilshap.jobs.shards.cluster import Cluster, join_cluster
from veilshap.jobs.shards.local_cluster import start_cluster

MOST_WORKERS = 256


@dataclass(frozen=True)
class Scale:
    workers: int | None
    scheduler: str | None

    @classmethod
    def chosen(cls, job: Job, workers: int | None, scheduler: str | None = None) -> Scale | None:
        """None if there is to be no cluster."""
        if workers is None and scheduler is None:
            return None
        if workers is not None and scheduler is not None:
            raise InputError("choose one: --workers starts a cluster, and --scheduler joins one")
        if workers is not None and workers not in range(1, MOST_WORKERS + 1):
            raise InputError(f"--workers must be from 1 to {MOST_WORKERS}, not {workers!r}")
        if obstacle := _obstacle(job):
            option = "--scheduler" if workers is None else "--workers"
            raise InputError(f"{obstacle}: leave out {option}")
        if find_spec("distributed") is None:
            raise InputError("a cluster needs Dask: pip install distributed")
        return cls(workers and int(workers), scheduler)

    def open(self, job: Job, timeout: float) -> AbstractContextManager[Cluster]:
        # Half, so that we give up on our own cluster before the peers give up on us.
        patience = timeout / 2
        if self.workers:
            return start_cluster(self.workers, job, patience)
        assert self.scheduler is not None
        return join_cluster(self.scheduler, patience)


def _obstacle(job: Job) -> str | None:
    if not isinstance(job, ModelJob):
        return f"a job to {job.task} cannot be split by rows"
    if isinstance(job, ExplainJob):
        if job.importance:
            return "importance cannot be split into shards, as each would reveal its own mean"
        if job.method == "monte-carlo":
            return "monte-carlo cannot be split into shards, as a rerun would draw new samples"
        if job.reference:
            return "a job with a reference check cannot be split into shards"
    return None
