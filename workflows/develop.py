"""The train and tune stages: from prepared data to a registered model."""

import contextlib
import dataclasses
from collections.abc import Sequence

import yaml
from mlflow.entities.model_registry import ModelVersion

from gtmn.config import Config, fingerprint
from gtmn.data.corpus import BUILT_IN_TERMS
from gtmn.data.files import File
from gtmn.model.folder import ABOUT, About, Model
from gtmn.training import is_finished, read_best_weights
from gtmn.tune import champion
from gtmn.tune.sweep import sweep
from gtmn.variables.scheme import Scheme
from gtmn.workflows import registry
from gtmn.workflows.cluster import user_error_in
from gtmn.workflows.console import say
from gtmn.workflows.monitor import monitored
from gtmn.workflows.prepare import read_report
from gtmn.workflows.project import Project
from gtmn.workflows.resources import plan
from gtmn.workflows.storage import Place
from gtmn.workflows.tracking import Run, open_experiment
from gtmn.workflows.train import Job, fit, score


def develop(
    config: Config, project: Project, prepared: Place, base: Place | None, lambdas: Sequence[float]
) -> tuple[Place, ModelVersion]:
    """The model's folder and its version. What the same data and settings already produced is reused."""
    training = config.training.model_dump(exclude={"state_loss_weight"})
    key = fingerprint(
        prepared.name, base and base.name, config.network, config.predictor, training, config.sweep.messages
    )
    storage = project.folder / "training" / key
    name = fingerprint(key, lambdas)
    folder = project.folder / "models" / name / "model"
    experiment = open_experiment(project)
    earlier = [version for version in registry.versions(project) if version.tags.get("training") == name]
    if earlier and (folder / ABOUT).exists():
        say("These data and settings were already trained; reusing the model.")
        return folder, earlier[0]

    report = read_report(prepared)
    predictor = Job(config, prepared, base, storage, None)
    jobs = [dataclasses.replace(predictor, state_loss_weight=weight) for weight in lambdas]
    with (
        Run.start(experiment, "sweep" if len(jobs) > 1 else "training") as run,
        contextlib.ExitStack() as children,
    ):
        run.replace_killed(name)
        settings = config.model_dump(exclude={"tracking_uri"})  # it may hold a password
        for key in ("paths", "validation", "test"):
            settings["data"][key] = [str(File(location)) for location in settings["data"][key]]
        run.log_params(settings | {"variables": [variable.name for variable in config.variables]})
        run.client.log_text(run.id, yaml.safe_dump(settings, sort_keys=False), "config.yaml")
        run.log_data_report(report)
        everything = [predictor, *jobs] if config.variables else jobs
        runs = {job.name: children.enter_context(run.child(job.name)) for job in everything}
        for job in jobs:
            runs[job.name].log_params({"lambda": job.state_loss_weight})

        trials = _train(predictor if config.variables else None, jobs, runs)
        winner = champion.ranked(trials)[0]
        for trial in trials:
            outcome = "won" if trial is winner else trial.outcome
            run.client.set_tag(runs[trial.job.name].id, "mlflow.runName", f"{trial.job.name} ({outcome})")
            runs[trial.job.name].end("FAILED" if trial.failed else "FINISHED")
        run.log_params({"lambda": winner.job.state_loss_weight})
        run.log_metrics({"score": score(winner.best)} | {n: winner.best[n] for n in ("perplexity", "expression")})
        if len(trials) > 1:
            say(f"Lambda {winner.job.state_loss_weight:g} won, with score {score(winner.best):.2f}.")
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
    if len(errors) == len(jobs):
        raise errors[jobs[0].name]
    for name, error in errors.items():
        say(f"{name} failed: {str(user_error_in(error) or error).strip().splitlines()[-1]}")
    return [champion.Trial(job, job.history(), job.name in errors) for job in jobs]


def _assemble(winner: champion.Trial, predictor: Job) -> Model:
    job, config = winner.job, winner.job.config
    with job.prepared.fetched() as prepared:
        scheme = Scheme.load(prepared)
    terms = About.model_validate_json((job.base / ABOUT).read()).terms if job.base else []
    terms = terms + ([config.data.terms] if config.data.paths else [BUILT_IN_TERMS])
    terms += [variable.tagger.terms for variable in scheme.variables if variable.tagger]
    about = About(
        network=config.network,
        predictor=config.predictor,
        terms=list(dict.fromkeys(filter(None, terms))),
        training={
            "lambda": job.state_loss_weight,
            "validation": winner.best,
            "data": read_report(job.prepared)["fingerprints"],
        },
    )
    model = Model.untrained(about, scheme)
    for name, network in model.networks.items():
        checkpoint = (job if name == "generator" else predictor).checkpoint()
        assert checkpoint
        with checkpoint.fetched() as local:
            network.load_state_dict(read_best_weights(local))
    return model
