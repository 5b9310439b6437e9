"""Following trainings from the driver: progress bars, and curves into MLflow as they grow.

Only the driver writes to MLflow, so workers need no access to it and SQLite has one writer.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence

from ray.util.queue import Empty, Queue
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from gtmn.training import Metrics
from gtmn.workflows.console import progress_console, say
from gtmn.workflows.tracking import Run
from gtmn.workflows.train import Job, score


@contextlib.contextmanager
def monitored(jobs: Sequence[Job], runs: dict[str, Run]) -> Iterator[Queue]:
    """Yields the queue on which workers put (job name, share done, history)."""
    events = Queue(actor_options={"num_cpus": 0})
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    bars = Progress(*columns, console=progress_console, transient=True, refresh_per_second=1)
    tasks = {job.name: bars.add_task(job.name, total=1, visible=False) for job in jobs}
    logged = dict.fromkeys(tasks, 0)
    done = threading.Event()

    def log(name: str, history: list[Metrics]) -> None:
        for metrics in history[logged[name] :]:
            line = f"{name}, epoch {metrics['epoch']}: validation perplexity {metrics['perplexity']:.2f}"
            if "expression" in metrics:
                line += f", unsteered expression {metrics['expression']:.1%}, score {score(metrics):.2f}"
                metrics = metrics | {"score": score(metrics)}
            say(line)
            runs[name].log_metrics(metrics, int(metrics["epoch"]))
            logged[name] += 1

    def follow() -> None:
        while not done.is_set():
            with contextlib.suppress(Empty):
                name, share, history = events.get(timeout=0.5)
                bars.update(tasks[name], completed=share, visible=True)
                log(name, history)

    follower = threading.Thread(target=follow, daemon=True)
    with bars if progress_console.is_terminal else contextlib.nullcontext():
        follower.start()
        try:
            yield events
        finally:
            done.set()
            follower.join()
    events.shutdown(force=True)
    for job in jobs:
        log(job.name, job.history())
