"""The commands that train models and manage them."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from gtmn.cli.common import ModelOption, say
from gtmn.errors import UserError

app = Typer()

Source = Annotated[
    str | None,
    Argument(
        metavar="[PRESET|CONFIG.yaml]",
        help="demo, laptop, paper or a file. Default: laptop with --data, else demo.",
    ),
]
Data = Annotated[
    list[str] | None,
    Option("--data", help="A file, folder or glob of pairs; repeatable. Default: the built-in chats."),
]
Out = Annotated[str, Option(help="A folder or URI for data, checkpoints, models and the MLflow database.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as training.epochs=3; repeatable.")
]
Vectors = Annotated[
    str | None,
    Option(metavar="FILE|none", help="GloVe or word2vec vectors. Default: download all-MiniLM-L6-v2's, once."),
]


def _execute(
    stage: Any,
    source: str | None,
    data: list[str] | None,
    out: str,
    settings: list[str] | None,
    **more: str | None,
) -> None:
    from gtmn.workflows.settings import resolve

    config = resolve(source, data or (), settings or ())
    from gtmn.workflows.run import execute

    execute(stage, config, out, **more)


def _add_stage(stage: str, description: str) -> None:
    @app.command(stage, help=description)
    def command(source: Source = None, data: Data = None, out: Out = "runs", settings: Set = None) -> None:
        _execute(stage, source, data, out, settings)


_add_stage("run", "Prepare, sweep lambda, register the best model and evaluate it.")
_add_stage("prepare", "Clean, filter, split and annotate a corpus.")
_add_stage("train", "Train and register one model, at training.state_loss_weight.")
_add_stage("tune", "Sweep lambda and register the best model.")


@app.command()
def evaluate(
    source: Source = None,
    data: Data = None,
    out: Out = "runs",
    settings: Set = None,
    model: ModelOption = None,
    vectors: Vectors = None,
    responses: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Score this table of message, reference and response instead; repeatable."),
    ] = None,
) -> None:
    """Score the project's champion on the test split, or any system's responses."""
    if not responses:
        return _execute("evaluate", source, data, out, settings, model=model, vectors=vectors)
    if source or data or settings or model:
        raise UserError("give --responses once for each file, and no preset, --data, --set or --model with it")
    from gtmn.scoring.comparison import print_scores
    from gtmn.scoring.response_files import read_systems

    print_scores(read_systems(responses), vectors)


@app.command()
def reproduce(
    source: Source = None, data: Data = None, out: Out = "runs", settings: Set = None, vectors: Vectors = None
) -> None:
    """Train the paper's models and baselines, and write its tables for your corpus."""
    _execute("reproduce", source, data, out, settings, vectors=vectors)


@app.command()
def promote(version: Annotated[int, Argument(help="A version of the project last run here.")]) -> None:
    """Make a registered version the champion."""
    from gtmn.workflows import registry
    from gtmn.workflows.project import Project

    project = Project.last()
    registry.promote(project, version)
    say(f"Version {version} is now the champion of {project.name}.")


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Open MLflow's interface on the runs made here."""
    from gtmn.workflows.ui import open_ui

    open_ui(port)
