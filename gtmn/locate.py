"""From what a user calls a model to its folder. MLflow is imported only for a model that lives there."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gtmn.errors import UserError


def is_uri(model: str | Path) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+-]+:/", str(model)))


@contextmanager
def model_folder(
    model: str | Path | None, say: Callable[[str], None] = lambda text: None, tracking_uri: str | None = None
) -> Iterator[Path]:
    """A downloaded folder lasts as long as the block."""
    if model is not None and not is_uri(model):
        if not Path(model).expanduser().is_dir():
            raise UserError(f"{model} is neither a model folder nor an MLflow URI such as models:/NAME@champion")
        yield _inside_mlflow_model(Path(model).expanduser().absolute())
        return
    from gtmn.data.files import ARROW_SCHEMES
    from gtmn.workflows.project import Project
    from gtmn.workflows.storage import Place

    if str(model).partition(":")[0] in ARROW_SCHEMES:
        with Place.of(str(model)).fetched() as folder:
            yield _inside_mlflow_model(folder)
        return
    project = Project.last() if model is None else None
    uri = project.champion_uri if project else str(model)
    say(f"Model: {uri}")
    from gtmn.workflows.registry import download

    with tempfile.TemporaryDirectory() as scratch:
        folder = _inside_mlflow_model(
            download(uri, Path(scratch), project.tracking_uri if project else tracking_uri)
        )
        try:
            yield folder
        except UserError as error:
            raise UserError(str(error).replace(str(folder), uri)) from None


def _inside_mlflow_model(folder: Path) -> Path:
    """MLflow keeps the name of the folder that it was given."""
    return next(folder.glob("artifacts/*"), folder) if (folder / "MLmodel").exists() else folder
