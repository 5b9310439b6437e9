"""`gtmn serve`: the endpoint on a private Ray, on loopback, until it is interrupted."""

import contextlib
import logging
import signal
from pathlib import Path

from gtmn.model.folder import Model
from gtmn.workflows.cluster import ray_cluster
from gtmn.workflows.console import say
from gtmn.workflows.ports import require_free


def deploy(folder: Path, port: int) -> None:
    Model.load(folder)  # a damaged model is refused here, not retried by Serve
    require_free(port)
    with ray_cluster("local"):
        import ray
        from ray import serve

        from gtmn.serve.app import Endpoint

        quiet = {"log_level": "ERROR", "enable_access_log": False}
        logging.getLogger("ray.serve").disabled = True
        serve.start(http_options={"host": "127.0.0.1", "port": port}, logging_config=quiet)
        gpus = min(1, ray.cluster_resources().get("GPU", 0))
        serve.run(Endpoint.options(ray_actor_options={"num_gpus": gpus}).bind(str(folder)), name="gtmn")  # type: ignore[attr-defined]
        say(f"Serving POST http://127.0.0.1:{port}/generate (Ctrl-C stops it)")
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                signal.pause()
