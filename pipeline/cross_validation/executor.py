"""The executor of cross-validation jobs, on threads or on another backend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pipeline.cross_validation.fold_job import DetailLevel, FoldJob, Job, SharedJobData
from pipeline.cross_validation.hyperparameters import PathRequest
from pipeline.cross_validation.results import CVResult
from pipeline.utils.parallel import parallel_imap
from pipeline.utils.progress import SILENT, Progress

Backend = Callable[[Sequence[Job[Any]]], Iterator[Any]]


@dataclass(frozen=True)
class CVExecutor:
    """Runs up to `thread_count` jobs at a time, and fewer if they would exceed `memory_bytes`."""

    shared: SharedJobData
    thread_count: int = 1
    memory_bytes: float = 2**32
    progress: Progress = SILENT
    backend: Backend | None = None

    def cross_validate(
        self,
        description: str,
        requests: Sequence[PathRequest],
        detail_level: DetailLevel = DetailLevel.SCORE,
    ) -> Iterator[list[CVResult]]:
        """Yield, as soon as each request is done, a result for each of its values of C."""
        jobs = [job for request in requests for job in self.make_jobs(request, detail_level)]
        results = self.run(description, jobs)
        for request in requests:
            yield CVResult.from_fold_paths(islice(results, request.fidelity.fold_count))
        next(results, None)  # Exhausts the generator, which releases the workers.

    def make_jobs(
        self, request: PathRequest, detail_level: DetailLevel = DetailLevel.SCORE
    ) -> list[FoldJob]:
        """Return one job for each of the request's folds."""
        folds = self.shared.fold_data.fold_order[: request.fidelity.fold_count]
        return [FoldJob(request, fold, detail_level) for fold in folds]

    def run[Result](self, description: str, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        """Yield the results of any jobs, in order. `description` labels the progress bar."""
        if not jobs:
            return
        self.progress.start_step(description, len(jobs))
        backend = self.backend or self._run_on_threads
        for result in backend(jobs):
            self.progress.advance(1)
            yield result

    def _run_on_threads[Result](self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        peak_bytes = max(job.estimate_memory(self.shared) for job in jobs)
        max_job_count = max(1, int(self.memory_bytes // peak_bytes))
        job_count = min(self.thread_count, len(jobs), max_job_count)
        threads_per_job = self.thread_count // job_count
        return parallel_imap(lambda job: job(self.shared, threads_per_job), jobs, job_count)
