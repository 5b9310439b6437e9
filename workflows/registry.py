"""Models in MLflow's registry: putting them in, and getting their folders back."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from gtmn.errors import UserError
from gtmn.workflows.project import POINTER, Project
from gtmn.workflows.tracking import Run

CHAMPION = "champion"


def register(project: Project, run: Run, folder: Path, tags: dict[str, str]) -> ModelVersion:
    with mlflow.start_run(run.id):
        logged = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(folder)},
            pip_requirements=[f"gtmn=={version('gtmn')}"],  # inferring them takes seconds and pins local builds
        )
    client = MlflowClient()
    if not client.search_registered_models(f"name = '{project.name}'"):
        client.create_registered_model(project.name)
    return client.create_model_version(project.name, logged.model_uri, run.id, tags, model_id=logged.model_id)


def versions(project: Project) -> list[ModelVersion]:
    return list(MlflowClient(project.tracking_uri).search_model_versions(f"name = '{project.name}'"))


def champion(project: Project) -> ModelVersion | None:
    client = MlflowClient(project.tracking_uri)
    if versions(project) and CHAMPION in client.get_registered_model(project.name).aliases:
        return client.get_model_version_by_alias(project.name, CHAMPION)
    return None


def promote(project: Project, number: int | str) -> None:
    known = sorted(int(entry.version) for entry in versions(project))
    if int(number) not in known:
        raise UserError(f"{project.name} has no version {number}; it has: {', '.join(map(str, known)) or 'none'}")
    MlflowClient(project.tracking_uri).set_registered_model_alias(project.name, CHAMPION, str(number))


def tracking_uri_for(uri: str, tracking_uri: str | None) -> str | None:
    """By default, `uri` is looked up where the last project here was tracked."""
    tracking_uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not tracking_uri and POINTER.exists():
        tracking_uri = Project.last().tracking_uri
    if not tracking_uri and uri.startswith(("models:", "runs:")):
        raise UserError(f"cannot look up {uri}: run this where the model was trained, or set MLFLOW_TRACKING_URI")
    if tracking_uri and tracking_uri.startswith("sqlite:///"):
        database = Path(tracking_uri.removeprefix("sqlite:///")).absolute()
        if not database.exists():  # MLflow would create an empty one
            raise UserError(f"cannot look up {uri}: {database} is gone")
        return f"sqlite:///{database}"
    return tracking_uri


def without_alias(uri: str, tracking_uri: str | None) -> str:
    if not (aliased := re.fullmatch(r"models:/([^/@]+)@([^/]+)", uri)):
        return uri
    with _getting(uri):
        entry = MlflowClient(tracking_uri, tracking_uri).get_model_version_by_alias(*aliased.groups())
    return f"models:/{entry.name}/{entry.version}"


def download(uri: str, into: Path, tracking_uri: str | None = None) -> Path:
    """The model folder behind `uri`."""
    if tracking_uri := tracking_uri_for(uri, tracking_uri):
        mlflow.set_tracking_uri(tracking_uri)
    with _getting(uri):
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(into)))


@contextmanager
def _getting(uri: str) -> Iterator[None]:
    try:
        yield
    except (MlflowException, OSError) as error:
        raise UserError(f"cannot get {uri} from MLflow: {error!s:.300}") from None
