"""Running `gtmn` as a user does."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import httpx

GTMN = [sys.executable, "-m", "gtmn"]


def environment(folder):
    """A home of its own, and no cluster or tracking server but those that the command starts."""
    (folder / "home").mkdir(exist_ok=True)
    own = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_", "XDG_"))}
    return own | {"HOME": str(folder / "home"), "PYTHONPATH": str(folder / "plug_ins")}


def gtmn(folder, *arguments, stdin="", fails=False):
    command = [*GTMN, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=folder, env=environment(folder), input=stdin, capture_output=True, text=True, timeout=600
    )
    assert "Traceback" not in done.stderr and "Warning:" not in done.stderr, done.stderr
    assert (done.returncode != 0) == fails, done.stderr
    return done


@contextlib.contextmanager
def serving(folder, *arguments, ready):
    """A client of the server that a command starts, once the path `ready` answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([*GTMN, *arguments, "--port", str(port)], cwd=folder, env=environment(folder))
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
            deadline = time.monotonic() + 180
            while not _answers(client, ready):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.3)
            yield client
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(60)


def _answers(client, path):
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False
