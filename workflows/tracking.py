"""MLflow runs."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import mlflow
import yaml
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from gtmn.config import Config
from gtmn.data.files import File
from gtmn.data.report import Report, report_lines
from gtmn.errors import UserError
from gtmn.workflows.project import Project


def open_experiment(project: Project) -> str:
    """Point MLflow at the project, making its database and experiment if they are new."""
    mlflow.set_tracking_uri(project.tracking_uri)
    try:
        client = MlflowClient()
        if not client.get_experiment_by_name(project.name):
            # A server decides where artifacts go; the embedded store would put them in the working directory.
            embedded = not project.tracking_uri.startswith(("http", "databricks"))
            folder = project.folder / "artifacts"
            artifacts = (Path(folder.path).as_uri() if folder.is_local else str(folder)) if embedded else None
            client.create_experiment(project.name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        return mlflow.set_experiment(project.name).experiment_id
    except MlflowException as error:
        raise UserError(f"cannot use MLflow at tracking_uri: {error.message:.300}") from None


@dataclass(frozen=True)
class Run:
    """Leaving its `with` block ends it as finished, failed or killed."""

    client: MlflowClient
    experiment: str
    id: str

    @classmethod
    def start(cls, experiment: str, name: str, tags: dict[str, str] | None = None) -> Self:
        client = MlflowClient()
        return cls(client, experiment, client.create_run(experiment, run_name=name, tags=tags).info.run_id)

    @classmethod
    def existing(cls, run_id: str) -> Self:
        client = MlflowClient()
        return cls(client, client.get_run(run_id).info.experiment_id, run_id)

    def child(self, name: str) -> "Run":
        return Run.start(self.experiment, name, {"mlflow.parentRunId": self.id})

    def replace_killed(self, training: str) -> None:
        """Carry on `training` in this run, and end the runs that a killed driver left running for it."""
        for parent in self.client.search_runs([self.experiment], f"tags.training = '{training}'"):
            children = self.client.search_runs(
                [self.experiment], f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
            )
            for run in (parent, *children):
                if run.info.status == "RUNNING":
                    self.client.set_terminated(run.info.run_id, "KILLED")
        self.client.set_tag(self.id, "training", training)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        with suppress(*(Exception,) if error else ()):  # a second failure would hide the first
            if not isinstance(error, MlflowException) and self.client.get_run(self.id).info.status == "RUNNING":
                self.end("FINISHED" if error is None else "FAILED" if isinstance(error, Exception) else "KILLED")

    def end(self, status: str) -> None:
        self.client.set_terminated(self.id, status)

    def log_params(self, params: Mapping[str, Any], prefix: str = "") -> None:
        flat = [
            Param(prefix + key, str(value)[:6000]) for key, value in params.items() if not isinstance(value, dict)
        ]
        self.client.log_batch(self.id, params=flat)
        for key, value in params.items():
            if isinstance(value, dict):
                self.log_params(value, f"{prefix}{key}.")

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        batch = [Metric(name, value, now, step) for name, value in metrics.items() if math.isfinite(value)]
        self.client.log_batch(self.id, batch)

    def log_config(self, config: Config) -> None:
        settings = config.model_dump(exclude={"tracking_uri"})  # it may hold a password
        for key in ("paths", "validation", "test"):
            settings["data"][key] = [str(File(location)) for location in settings["data"][key]]
        self.log_params(settings | {"variables": [variable.name for variable in config.variables]})
        self.client.log_text(self.id, yaml.safe_dump(settings, sort_keys=False), "config.yaml")

    def log_data_report(self, report: Report) -> None:
        self.log_params(report["fingerprints"], "data.fingerprint.")
        self.client.log_dict(self.id, report, "data.json")
        self.client.log_text(self.id, "\n".join(report_lines(report)), "data.txt")

    def describe(self, markdown: str) -> None:
        self.client.set_tag(self.id, "mlflow.note.content", markdown)
