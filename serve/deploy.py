"""`gtmn serve`: the endpoint on a private Ray, following the model's alias until it is interrupted."""

import contextlib
import logging
import time
from collections.abc import Callable

from gtmn.errors import UserError
from gtmn.serve.access import KEY_VARIABLE, api_key, is_loopback
from gtmn.serve.release import Release
from gtmn.workflows.cluster import ray_cluster
from gtmn.workflows.console import say
from gtmn.workflows.ports import require_free
from gtmn.workflows.project import Project

_SECONDS_BETWEEN_LOOKS = 3
_MOST_THREADS = 4  # more do not speed up a batch; more replicas do


def deploy(model: str | None, host: str, port: int) -> None:
    if not (api_key() or is_loopback(host)):
        raise UserError(f"to listen on {host}, set {KEY_VARIABLE} to a key that callers will have to send")
    require_free(port, host)
    project = None if model else Project.last()
    source = (project.champion_uri, project.tracking_uri) if project else (str(model), None)
    release = Release.of(*source)
    say(f"Model: {release.location}")
    release.open()
    with ray_cluster("local"), contextlib.suppress(KeyboardInterrupt):
        from ray import serve

        logging.getLogger("ray.serve").disabled = True
        quiet = {"log_level": "ERROR", "enable_access_log": False}
        serve.start(http_options={"host": host, "port": port}, logging_config=quiet)
        _roll_out(release)
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        say(f"Serving POST {address}/generate, with a playground at {address}/ (Ctrl-C stops it)")
        _follow(lambda: Release.of(*source), release)


def _roll_out(release: Release) -> None:
    import ray
    from ray import serve

    from gtmn.serve.app import Endpoint

    resources = ray.cluster_resources()
    cores, gpus = max(int(resources["CPU"]), 1), int(resources.get("GPU", 0))
    threads = min(cores, _MOST_THREADS)
    deployment = Endpoint.options(  # type: ignore[attr-defined]
        # Halves leave room for the replicas of the next model.
        ray_actor_options={"num_cpus": 0.5, "num_gpus": 0.5 if gpus else 0},
        autoscaling_config={
            "min_replicas": 1,
            "max_replicas": gpus or cores // threads,
            "target_ongoing_requests": 24,
        },
    )
    serve.run(deployment.bind(release, threads), name="gtmn")


def _follow(look_up: Callable[[], Release], served: Release) -> None:
    complaint = ""
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS * (10 if complaint else 1))
        try:
            if (latest := look_up()) != served:
                latest.open()
                _roll_out(served := latest)
                say(f"Now serving {served.location}")
            complaint = ""
        except Exception as error:  # whatever is wrong with the next model or the registry, this one still works
            if complaint != type(error).__name__:
                say(f"Still serving {served.location}: {error}")
            complaint = type(error).__name__
