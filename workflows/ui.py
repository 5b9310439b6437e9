"""`gtmn ui`: MLflow's web interface on this machine."""

import os
import sys

from gtmn.workflows.console import say
from gtmn.workflows.ports import require_free
from gtmn.workflows.project import Project


def open_ui(port: int) -> None:
    project = Project.last()
    if project.tracking_uri.startswith("http"):
        say(f"The runs of {project.name} are at {project.tracking_uri}")
        return
    require_free(port)
    from mlflow import MlflowClient

    experiment = MlflowClient(project.tracking_uri).get_experiment_by_name(project.name)
    page = f"#/experiments/{experiment.experiment_id}/runs" if experiment else ""
    say(f"In a few seconds, open http://127.0.0.1:{port}/{page} (Ctrl-C stops it)")
    options = [
        "--backend-store-uri",
        project.tracking_uri,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    options += [
        "--no-serve-artifacts",
        "--default-artifact-root",
        project.out,
        "--uvicorn-opts",
        "--log-level warning",
    ]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options])
