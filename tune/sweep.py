"""Ray Tune with ASHA over Ray Train: one trial for each job."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from ray import tune
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler
from ray.util.queue import Queue

from gtmn.recipe import score
from gtmn.training import is_finished
from gtmn.workflows.cluster import user_error_in
from gtmn.workflows.console import say
from gtmn.workflows.resources import TRIAL_DRIVER_CPUS, Plan
from gtmn.workflows.train import Job, fit


def sweep(jobs: Sequence[Job], plan: Plan, events: Queue, stop_early: bool = True) -> dict[str, Exception]:
    """Train each job until it ends or ASHA stops it. Returns the errors of those that failed, by name."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    config, storage = jobs[0].config, jobs[0].storage
    scheduler = ASHAScheduler(
        time_attr="epoch",
        max_t=max(config.training.epochs, config.sweep.grace_epochs) + 1,  # the loop ends by itself
        grace_period=config.sweep.grace_epochs,
        reduction_factor=2,
    )
    results = tune.Tuner(
        tune.with_resources(partial(_trial, jobs, plan, events), {"CPU": TRIAL_DRIVER_CPUS}),
        param_space={"job": tune.grid_search(range(len(jobs)))},
        tune_config=tune.TuneConfig(
            metric="score",
            mode="min",
            scheduler=scheduler if stop_early else None,
            max_concurrent_trials=plan.concurrent,
        ),
        run_config=tune.RunConfig(f"sweep-{uuid4().hex[:6]}", storage.path, storage.system, verbose=0),
    ).fit()
    trials = (results[number] for number in range(len(results)))
    errors = {jobs[trial.config["job"]].name: trial.error for trial in trials if trial.error and trial.config}
    if len(errors) == len(jobs) > 1:
        raise errors[jobs[0].name]
    for name, error in errors.items():
        say(f"{name} failed: {str(user_error_in(error) or error).strip().splitlines()[-1]}")
    return errors


def _trial(jobs: Sequence[Job], plan: Plan, events: Queue, choice: dict[str, int]) -> None:
    job = jobs[choice["job"]]
    history = job.history()
    for metrics in history:  # a sweep that was interrupted tells ASHA what it had, then carries on
        tune.report(metrics | {"score": score(metrics)})
    if not is_finished(history, job.training):
        fit(job, plan, events, [_EpochsToTune()])


class _EpochsToTune(TuneReportCallback):
    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        if metrics[0]:  # a checkpoint within an epoch comes with none
            super().after_report(run_context, metrics, checkpoint)
