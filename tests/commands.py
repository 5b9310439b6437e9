"""Running `gtmn` as a user does."""

import contextlib
import os
import socket
import subprocess
import sys
import time

import httpx
import psutil

GTMN = [sys.executable, "-m", "gtmn"]


def environment(folder):
    """A home of its own, and no cluster or tracking server but those that the command starts."""
    (folder / "home").mkdir(exist_ok=True)
    own = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_", "XDG_"))}
    return own | {"HOME": str(folder / "home"), "PYTHONPATH": str(folder / "plug_ins")}


def gtmn(folder, *arguments, stdin="", fails=False, **variables):
    command = [*GTMN, *map(str, arguments)]
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment(folder) | variables,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in done.stderr and "Warning:" not in done.stderr, done.stderr
    assert (done.returncode != 0) == fails, done.stderr
    return done


@contextlib.contextmanager
def running(command, folder, log="log.txt", **variables):
    """A process in the background, whose output goes to `log`."""
    with (folder / log).open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment(folder) | variables, stdout=file, stderr=file
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait(90)


@contextlib.contextmanager
def serving(folder, *arguments, ready, **variables):
    """A client of the server that a command starts, once the path `ready` answers."""
    port = free_port()
    with (
        running([*GTMN, *arguments, "--port", port], folder, **variables) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as client,
    ):
        wait_until(lambda: process.poll() is not None or answers(client, ready))
        assert process.poll() is None, (folder / "log.txt").read_text()
        client.process = process
        yield client


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return outcome


def descendants(process, title):
    """Ray names its processes after the actors in them."""
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * " ".join(child.cmdline()).startswith(title)
    return found


def answers(client, path):
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False
