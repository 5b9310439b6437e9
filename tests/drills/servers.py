"""The servers that a team would run beside gtmn."""

import contextlib
import sys

import httpx

from tests.commands import answers, running, wait_until

TRACKING_URI = "http://127.0.0.1:5055"


def wait_for(url):
    with httpx.Client(trust_env=False) as client:
        wait_until(lambda: answers(client, url))


@contextlib.contextmanager
def tracking_server(folder):
    command = [sys.executable, "-m", "mlflow", "server", "--port", 5055, "--workers", 1]
    command += [
        "--backend-store-uri",
        f"sqlite:///{folder}/server.db",
        "--artifacts-destination",
        folder / "artifacts",
    ]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with running(command, folder, "mlflow.txt", MLFLOW_MODEL_CATALOG_URI="", **quiet) as process:
        wait_for(f"{TRACKING_URI}/health")
        yield process
