"""Joining the user's Ray cluster, or starting a private one that stays on this machine.

Ray reads its environment when it is imported, so import it, and what uses it, inside `ray_cluster`.
"""

import logging
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from gtmn.errors import UserError

_QUIET = {
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output of Tune prints its tables at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, an interrupted sweep returns as if it had finished
}
_LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else Ray finds its address by probing the route to 8.8.8.8
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "DISABLED",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_maximum_startup_concurrency": "16",  # Ray warns at four times this; a sweep has many idle actors
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
_LONGEST_TEMPORARY_PATH = 24  # Ray's sockets lie below it, and a socket's path has at most 107 bytes
_MAX_OBJECT_STORE = 2 << 30


def address_of(configured: str | None) -> str | None:
    """The user's cluster, or None for a private one."""
    address = configured or os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


@contextmanager
def ray_cluster(address: str | None, dashboard: bool = False) -> Iterator[None]:
    """Without the dashboard, a trial that ASHA stops never frees its workers."""
    address = address_of(address)
    os.environ.update(_QUIET)
    home = None
    if not address:
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH
        home = Path(tempfile.mkdtemp(prefix="gtmn-", dir=None if short else "/tmp"))
        os.environ.update(_LOOPBACK_ONLY, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if home:
            with _as_home(home):
                memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
                ray.init(
                    "local",
                    include_dashboard=dashboard,
                    dashboard_port=0,
                    object_store_memory=min(_MAX_OBJECT_STORE, memory // 8),
                    _temp_dir=str(home),
                    **quiet,
                )
        else:
            try:
                ray.init(address, runtime_env={"env_vars": _QUIET}, **quiet)
            except (ConnectionError, ValueError) as error:
                raise UserError(f"cannot join the Ray cluster at {address}: {error}") from None
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray's own handler aborts without cleaning up
        with redirect_stdout(sys.stderr):  # Ray prints its warnings
            yield
    except Exception as error:
        if cause := user_error_in(error):
            raise cause from None
        if home and not isinstance(error, OSError):
            error.add_note(f"Ray's logs are in {home}/session_latest/logs")
            home = None
        raise
    finally:
        ray.shutdown()
        if home:
            shutil.rmtree(home, ignore_errors=True)


@contextmanager
def _as_home(home: Path) -> Iterator[None]:
    """The processes started inside get `home`, so they leave the user's alone."""
    # Without this file the dashboard asks cloud metadata servers where it runs, even with usage stats off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    users = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        yield
    finally:
        os.environ["HOME"] = users


def user_error_in(error: BaseException | None) -> UserError | None:
    """The UserError behind Ray's wrappers, if there is one."""
    if error is None or type(error) is UserError:
        return error
    wrapped = [
        getattr(error, "cause", None),
        *getattr(error, "worker_failures", {}).values(),
        error.__cause__,
    ]
    return next(filter(None, map(user_error_in, wrapped)), None)
