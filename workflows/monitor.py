"""Following trainings from the driver: progress bars, and curves into MLflow as they grow.

Only the driver writes to MLflow, so workers need no access to it and SQLite has one writer.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

import ray
from ray.exceptions import RayError
from ray.util.queue import Empty, Queue
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from gtmn.recipe import score
from gtmn.training import Metrics
from gtmn.workflows.console import progress_console, say
from gtmn.workflows.tracking import Run
from gtmn.workflows.train import Job

_SECONDS_OF_SILENCE = 120


@contextlib.contextmanager
def monitored(jobs: Sequence[Job], runs: dict[str, Run]) -> Iterator[Queue]:
    """Yields the queue on which workers put (job name, share done, history), or a line to print."""
    events = Queue(actor_options={"num_cpus": 0})
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    bars = Progress(*columns, console=progress_console, transient=True, refresh_per_second=1)
    tasks = {job.name: bars.add_task(job.name, total=1, visible=False) for job in jobs}
    said, logged = dict.fromkeys(tasks, 0), dict.fromkeys(tasks, 0)
    done = threading.Event()

    def tell(name: str, history: list[Metrics]) -> None:
        for metrics in history[said[name] :]:
            line = f"{name}, epoch {metrics['epoch']}: validation perplexity {metrics['perplexity']:.2f}"
            if "expression" in metrics:
                line += f", unsteered expression {metrics['expression']:.1%}, score {score(metrics):.2f}"
            say(line)
            said[name] += 1

    def log(name: str, history: list[Metrics]) -> None:
        for metrics in history[logged[name] :]:
            scored = {"score": score(metrics)} if "expression" in metrics else {}
            runs[name].log_metrics(metrics | scored, int(metrics["epoch"]))
            logged[name] += 1

    def follow() -> None:
        heard, unreachable_until = time.monotonic(), 0.0
        while not done.is_set():
            try:
                event = events.get(timeout=0.5)
            except Empty:
                if time.monotonic() - heard > _SECONDS_OF_SILENCE:
                    heard, free = time.monotonic(), ray.available_resources()
                    cpus, gpus = free.get("CPU", 0), free.get("GPU", 0)
                    say(f"No training step for a while. Ray has {cpus:g} CPU(s) and {gpus:g} GPU(s) free.")
                continue
            except RayError:  # the cluster is going down, which the training reports
                return
            heard = time.monotonic()
            if isinstance(event, str):
                say(event)
                continue
            name, share, history = event
            bars.update(tasks[name], completed=share, visible=True)
            tell(name, history)
            if heard > unreachable_until:
                try:
                    log(name, history)
                except Exception as error:  # a server's error or, on a full disk, the database's
                    say(f"MLflow failed ({type(error).__name__}); training goes on, and its curves will follow")
                    unreachable_until = time.monotonic() + _SECONDS_OF_SILENCE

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
        tell(job.name, history := job.history())
        log(job.name, history)
