"""One party's Dask cluster: a local one that it starts, or one that it joins."""

from __future__ import annotations

import logging
import pickle
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from veilshap.errors import InputError, PeerLost
from veilshap.jobs.job import ExplainJob, Job, ModelJob
from veilshap.jobs.process import LOOPBACK, start_module

MOST_WORKERS = 256

_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


@dataclass(frozen=True)
class Scale:
    """A party's choice of cluster."""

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


class Cluster:
    def __init__(self, client: Any, workers: Callable[[], list[str]]) -> None:
        self._client = client
        self.id: str = client.scheduler_info()["id"]
        #: The addresses of the live workers.
        self.workers = workers

    def call(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Call once, on that worker. Its loss gives a `PeerLost` as the result.

        This is no Dask task, which the scheduler would store, and rerun when its worker dies.
        """
        future: Future[Any] = Future()

        def call() -> None:
            try:
                answers = self._client.run(function, *arguments, workers=[worker])
                future.set_result(answers[worker])
            except OSError:
                future.set_result(PeerLost(f"our worker at {worker} was lost"))
            except Exception as error:
                future.set_exception(
                    InputError(
                        f"the worker at {worker} failed with {type(error).__name__}. "
                        "Install this release of veilshap on all the workers."
                    )
                )

        threading.Thread(target=call, daemon=True).start()
        return future


@contextmanager
def open_cluster(scale: Scale, job: Job, timeout: float) -> Iterator[Cluster]:
    with _local(scale.workers, job) if scale.workers else _joined(scale, timeout) as cluster:
        yield cluster


@contextmanager
def _joined(scale: Scale, timeout: float) -> Iterator[Cluster]:
    from distributed import Client

    try:
        client = Client(scale.scheduler, timeout=min(timeout, 30), set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot join the scheduler {scale.scheduler}: {reason}") from None

    def workers() -> list[str]:
        try:
            client.wait_for_workers(1, timeout / 2)
            return sorted(client.nthreads())
        except OSError:
            raise PeerLost(f"the cluster at {scale.scheduler} is gone or has no workers") from None

    with client:
        yield Cluster(client, workers)


@contextmanager
def _local(count: int, job: Job) -> Iterator[Cluster]:
    """Dask runs whatever it is sent, so throwaway TLS keys keep out this machine's other users."""
    import dask
    from distributed import Client, LocalCluster, Security

    security = Security.temporary()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
        scheduler = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            security=security,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(scheduler)
        setting = job.task, len(job.parties), job.security
        brief = pickle.dumps((scheduler.scheduler_address, security, _LOCAL_SETTINGS, setting))
        workers = _LocalWorkers(count, brief, stack)
        workers.live()
        client = stack.enter_context(Client(scheduler, security=security, set_as_default=False))
        yield Cluster(client, workers.live)


class _LocalWorkers:
    """Dask's own launcher would rerun a user's script that has no `__main__` guard."""

    def __init__(self, count: int, brief: bytes, stack: ExitStack) -> None:
        self._count, self._brief, self._stack = count, brief, stack
        self._addresses: dict[subprocess.Popen[bytes], str] = {}

    def live(self) -> list[str]:
        """Replaces the workers that have died."""
        self._addresses = {p: at for p, at in self._addresses.items() if p.poll() is None}
        for process in [self._start() for _ in range(self._count - len(self._addresses))]:
            assert process.stdout
            if not (address := process.stdout.readline().decode().strip()):
                raise PeerLost("a local Dask worker ended while it was starting")
            self._addresses[process] = address
        return list(self._addresses.values())

    def _start(self) -> subprocess.Popen[bytes]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self._stack.enter_context(start_module(f"{__package__}.local_worker", **pipes))
        self._stack.callback(process.kill)
        assert process.stdin
        process.stdin.write(self._brief)
        process.stdin.flush()
        return process
