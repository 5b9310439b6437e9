"""The train and tune stages: from prepared data to a registered model."""

import contextlib
import dataclasses
from collections.abc import Sequence

from mlflow.entities.model_registry import ModelVersion

from gtmn.config import Config, fingerprint
from gtmn.data.corpus import BUILT_IN_TERMS
from gtmn.model.folder import ABOUT, About, Model
from gtmn.recipe import Recipe, score
from gtmn.training import is_finished
from gtmn.tune import champion
from gtmn.tune.sweep import sweep
from gtmn.workflows import registry
from gtmn.workflows.console import say
from gtmn.workflows.monitor import monitored
from gtmn.workflows.prepare import read_report
from gtmn.workflows.project import Project
from gtmn.workflows.resources import plan
from gtmn.workflows.storage import Place
from gtmn.workflows.tracking import Run, open_experiment
from gtmn.workflows.train import Job, fit


def develop(
    config: Config, project: Project, prepared: Place, base: Place | None, lambdas: Sequence[float]
) -> tuple[Place, ModelVersion]:
    """The model's folder and its version. What the same data and settings already produced is reused."""
    predictor, *jobs = (Job.of(Recipe(config, weight), project, prepared, base) for weight in (None, *lambdas))
    name = fingerprint(predictor.storage.name, jobs[0].storage.name, lambdas)
    folder = project.folder / "models" / name / "model"
    experiment = open_experiment(project)
    earlier = [version for version in registry.versions(project) if version.tags.get("training") == name]
    if earlier and (folder / ABOUT).exists():
        say("These data and settings were already trained; reusing the model.")
        return folder, earlier[0]

    report = read_report(prepared)
    with (
        Run.start(experiment, "sweep" if len(jobs) > 1 else "training") as run,
        contextlib.ExitStack() as children,
    ):
        run.replace_killed(name)
        run.log_config(config)
        run.log_data_report(report)
        everything = [predictor, *jobs] if config.takes_a_predictor else jobs
        runs = {job.name: children.enter_context(run.child(job.name)) for job in everything}
        for job in jobs:
            runs[job.name].log_params({"lambda": job.state_loss_weight})

        trials = _train(predictor if config.takes_a_predictor else None, jobs, runs)
        winner = champion.ranked(trials)[0]
        for trial in trials:
            outcome = "won" if trial is winner else trial.outcome
            run.client.set_tag(runs[trial.job.name].id, "mlflow.runName", f"{trial.job.name} ({outcome})")
            runs[trial.job.name].end("FAILED" if trial.failed else "FINISHED")
        run.log_params({"lambda": winner.job.state_loss_weight})
        headline = {name: winner.best[name] for name in winner.best.keys() & {"perplexity", "expression"}}
        run.log_metrics(headline | {"score": score(winner.best)})
        if len(trials) > 1:
            say(f"Lambda {winner.job.state_loss_weight:g} won, with score {score(winner.best):.2f}.")
            run.client.set_tag(run.id, "mlflow.runName", f"sweep (lambda {winner.job.state_loss_weight:g} won)")
            run.describe(champion.verdict(trials))
            run.client.log_figure(run.id, champion.lambda_plot(trials), "lambda.png")

        model = _assemble(winner, predictor)
        with folder.building(ABOUT) as scratch, scratch.filled() as local:
            model.save(local)
        comparable = fingerprint(
            report["fingerprints"]["validation"], model.scheme.fingerprint(), config.sweep.messages
        )
        tags = {"training": name, "comparable": comparable, "score": f"{score(winner.best):.4f}"}
        tags["lambda"] = f"{winner.job.state_loss_weight:g}"
        with folder.fetched() as local:
            return folder, registry.register(project, run, local, tags)


def _train(predictor: Job | None, jobs: list[Job], runs: dict[str, Run]) -> list[champion.Trial]:
    cluster = jobs[0].config.cluster
    alone = [job for job in (predictor, jobs[0] if len(jobs) == 1 else None) if job]
    errors: dict[str, Exception] = {}
    for job in alone:
        with monitored([job], runs) as events:
            if not is_finished(job.history(), job.training):
                say(f"Training {job.name}")
                fit(job, plan(cluster, 1), events)
    if len(jobs) > 1:
        shares = plan(cluster, len(jobs))
        say(f"Sweeping {len(jobs)} values of lambda, {shares.concurrent} at a time")
        with monitored(jobs, runs) as events:
            errors = sweep(jobs, shares, events)
    return [champion.Trial(job, job.history(), job.name in errors) for job in jobs]


def _assemble(winner: champion.Trial, predictor: Job) -> Model:
    job, config = winner.job, winner.job.config
    with job.prepared.fetched() as prepared:
        (validation,) = job.splits(prepared, "validation")
    model = job.model(predictor, lambda recipe: (job if recipe is job else predictor).weights(), validation)
    terms = About.model_validate_json((job.base / ABOUT).read()).terms if job.base else []
    terms = terms + ([config.data.terms] if config.data.paths else [BUILT_IN_TERMS])
    terms += [variable.tagger.terms for variable in model.scheme.variables if variable.tagger]
    training = {
        "lambda": job.state_loss_weight,
        "validation": winner.best,
        "data": read_report(job.prepared)["fingerprints"],
    }
    about = model.about.model_copy(update={"terms": list(dict.fromkeys(filter(None, terms))), "training": training})
    return dataclasses.replace(model, about=about)
