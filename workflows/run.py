"""The stages in order. Each command runs those that it needs and reuses what is already there."""

import os
import shutil
import sys
from pathlib import Path
from typing import Literal

from gtmn.config import Config, fingerprint
from gtmn.data import corpus
from gtmn.data.files import File
from gtmn.data.raw import holds_posts
from gtmn.errors import UserError
from gtmn.locate import model_folder
from gtmn.model.baselines import require_fitting
from gtmn.model.folder import ABOUT, Model
from gtmn.responder import Responder
from gtmn.variables.scheme import make_variable
from gtmn.workflows.cluster import address_of, ray_cluster
from gtmn.workflows.console import CARRY_ON, say
from gtmn.workflows.project import POINTER, Project
from gtmn.workflows.storage import Place

Stage = Literal["run", "prepare", "train", "tune", "evaluate", "reproduce"]


def execute(stage: Stage, config: Config, out: str, model: str | None = None, vectors: str | None = "none") -> None:
    """`load_vectors` explains `vectors`."""
    inputs = _check_input(config)
    if stage == "reproduce" and (config.start_from or not config.takes_a_predictor):
        raise UserError(
            "reproduce trains every method anew; give it variables, and no start_from or network.method"
        )
    if stage in ("evaluate", "reproduce"):
        from gtmn.scoring.vectors import load_vectors

        load_vectors(vectors, None)
    project = Project.create(config, out)
    if project.folder.is_local:
        os.environ.setdefault("MPLCONFIGDIR", f"{project.out}/.matplotlib")
    from mlflow.exceptions import MlflowException

    try:
        _execute(stage, config, project, inputs, model, vectors)
    except MlflowException as error:
        raise UserError(f"MLflow failed: {error.message:.300}; {CARRY_ON}") from None


def _execute(
    stage: Stage, config: Config, project: Project, inputs: list[File], model: str | None, vectors: str | None
) -> None:
    from gtmn.workflows.tracking import open_experiment

    open_experiment(project)  # an unreachable server is refused before the work, not after it
    base, base_folder = _keep_base(config.start_from, project) if config.start_from else (None, None)
    if base:
        config = _with_sizes_of(base, config)
    lambdas = [config.training.state_loss_weight] if stage == "train" else config.sweep.lambdas
    if not (config.variables and config.network.memory_size and config.network.method == "gtmes2s"):
        lambdas = [0.0]  # there is no state update loss for lambda to weigh

    tunes = stage == "reproduce" or (stage in ("run", "tune") and len(lambdas) > 1)
    with ray_cluster(config.cluster.address, dashboard=tunes):
        from gtmn.workflows.prepare import prepare
        from gtmn.workflows.resources import plan
        from gtmn.workflows.sharing import require_shared

        trains = stage not in ("prepare", "evaluate")
        if trains:
            plan(config.cluster, len(lambdas))
        if address_of(config.cluster.address):
            require_shared(project, inputs)
        prepared = prepare(config, project, base.scheme if base else None)
        if stage == "reproduce":
            from gtmn.workflows.reproduce import reproduce

            folder = reproduce(config, project, prepared, vectors) / "report.md"
        elif trains:
            from gtmn.tune.champion import challenge
            from gtmn.workflows.develop import develop

            folder, version = develop(config, project, prepared, base_folder, lambdas)
            say(challenge(project, version))
            project.remember()

    if not POINTER.exists():  # so that `gtmn ui` finds it, without displacing a project that has a model
        project.remember()
    if stage == "prepare":
        _log_data(project, prepared)
        print(prepared)
    elif stage == "evaluate":
        _evaluate(config, project, prepared, model, vectors)
    elif stage == "run":
        _show(config, project, prepared, folder, str(version.run_id))
    else:
        print(folder)


def _check_input(config: Config) -> list[File]:
    """Refuse in a moment what would otherwise fail after Ray has started. Returns the corpus's files."""
    require_fitting(list(map(make_variable, config.variables)), config.network)
    sources = corpus.sources(config)
    for source in sources:
        holds_posts(source, config)
    return [file for source in sources for file in source.files]


def _keep_base(model: str, project: Project) -> tuple[Model, Place]:
    """A copy beside the data, where workers can read it and an alias that moves cannot change it."""
    with model_folder(model, say) as source:
        base = Model.load(source)
        digests = [File(str(file)).digest() for file in sorted(source.iterdir()) if file.is_file()]
        kept = project.folder / "bases" / fingerprint(digests)
        with kept.building(ABOUT) as scratch, scratch.filled() as local:
            shutil.copytree(source, local, dirs_exist_ok=True)
    return base, kept


def _with_sizes_of(base: Model, config: Config) -> Config:
    network = base.about.network.model_copy(update={"dropout": config.network.dropout})
    predictor = base.about.predictor.model_copy(update={"epochs": config.predictor.epochs})
    data = config.data.model_copy(update={"specificity": base.scheme.lexicon.scale})
    return config.model_copy(update={"network": network, "predictor": predictor, "data": data})


def _log_data(project: Project, prepared: Place) -> None:
    from gtmn.workflows.prepare import read_report
    from gtmn.workflows.tracking import Run, open_experiment

    with Run.start(open_experiment(project), "data") as run:
        run.log_data_report(read_report(prepared))


def _evaluate(config: Config, project: Project, prepared: Place, model: str | None, vectors: str | None) -> None:
    from gtmn.workflows.assess import assess
    from gtmn.workflows.tracking import Run, open_experiment

    experiment = open_experiment(project)
    with model_folder(model or project.champion_uri, say, None if model else project.tracking_uri) as folder:
        responder = Responder.open(folder)
    with Run.start(experiment, "evaluation") as run:
        run.log_params({"model": model or project.champion_uri})
        assess(responder, prepared, config.test_messages, run, vectors, project.folder / "evaluations" / run.id)


def _show(config: Config, project: Project, prepared: Place, folder: Place, run_id: str) -> None:
    from gtmn.workflows.assess import assess, showcase
    from gtmn.workflows.tracking import Run

    with folder.fetched() as local:
        responder = Responder.open(local)
    test = assess(responder, prepared, config.test_messages, Run.existing(run_id))
    for line in showcase(responder, test):
        print(line)
    gtmn = "gtmn" if shutil.which("gtmn") or Path(sys.argv[0]).name != "gtmn" else os.path.relpath(sys.argv[0])
    print(
        f"\nThe model is in {folder}\n"
        f"  Talk to it:       {gtmn} chat\n"
        f"  Browse the runs:  {gtmn} ui\n"
        f"  Serve it:         {gtmn} serve\n"
        """                    curl localhost:8000/generate -d '{"message": "How was your day?", "n": 3}'"""
    )
