"""The reproduce stage: the paper's experiments on Ray, resuming what is unfinished, and their report."""

import contextlib
from functools import partial

import ray
import torch

from gtmn.config import Config, fingerprint
from gtmn.experiments import History, Row, run_experiments
from gtmn.recipe import Recipe, Weights
from gtmn.scoring.answers import Answers
from gtmn.training import is_finished, keep_freed_memory
from gtmn.tune.sweep import sweep
from gtmn.workflows.console import say
from gtmn.workflows.monitor import monitored
from gtmn.workflows.prepare import read_report
from gtmn.workflows.project import Project
from gtmn.workflows.resources import plan
from gtmn.workflows.storage import Place
from gtmn.workflows.tracking import Run, open_experiment
from gtmn.workflows.train import Job


def reproduce(config: Config, project: Project, prepared: Place, vectors: str | None) -> Place:
    """The report's folder."""
    name = fingerprint(prepared.name, config.model_dump(exclude={"cluster", "tracking_uri", "data"}))
    folder, data = project.folder / "reports" / name, read_report(prepared)
    with Run.start(open_experiment(project), "reproduction") as run:
        run.replace_killed(name)
        run.log_config(config)
        run.log_data_report(data)
        results = run_experiments(
            config, partial(_train, project, prepared, run), partial(_answer, project, prepared)
        )
        results.about["Data fingerprints"] = ", ".join(map(" ".join, data["fingerprints"].items()))
        with folder.filled() as local:
            run.log_metrics(results.write(local, vectors))
            run.client.log_artifacts(run.id, str(local), "report")
    return folder


def _train(project: Project, prepared: Place, run: Run, recipes: list[Recipe]) -> list[History]:
    jobs = [Job.of(recipe, project, prepared) for recipe in recipes]
    missing = [job for job in jobs if not is_finished(job.history(), job.training)]
    failed: dict[str, Exception] = {}
    with contextlib.ExitStack() as children:
        runs = {job.name: children.enter_context(run.child(job.name)) for job in jobs}
        with monitored(jobs, runs) as events:
            if missing:
                shares = plan(jobs[0].config.cluster, len(missing))
                say(f"Training {len(missing)} of {len(jobs)} networks, {shares.concurrent} at a time")
                failed = sweep(missing, shares, events, stop_early=False)
        for name in failed:
            runs[name].end("FAILED")
    return [[] if job.name in failed else job.history() for job in jobs]


def _answer(project: Project, prepared: Place, rows: list[Row]) -> list[Answers]:
    def file(row: Row) -> Place:
        job = Job.of(row.generator, project, prepared)
        asked = fingerprint(job.part, row.predictor.key, row.steer, job.config.test_messages)
        return job.storage / f"{row.system}-{asked}.json"

    if missing := [row for row in rows if not file(row).exists()]:
        say(f"Answering the test messages with {len(missing)} of {len(rows)} systems")
        gpu = plan(rows[0].generator.config.cluster, 1).gpu
        task = ray.remote(_write_answers).options(num_cpus=1, num_gpus=int(gpu))
        ray.get([task.remote(project, prepared, row, file(row), "cuda" if gpu else "cpu") for row in missing])
    return [Answers.model_validate_json(file(row).read()) for row in rows]


def _write_answers(project: Project, prepared: Place, row: Row, file: Place, device: str) -> None:
    def weights_of(recipe: Recipe) -> Weights:
        return Job.of(recipe, project, prepared).weights()

    torch.set_num_threads(1)
    keep_freed_memory()
    with prepared.fetched() as local:
        file.write(row.answers(local, weights_of, device).model_dump_json().encode())
