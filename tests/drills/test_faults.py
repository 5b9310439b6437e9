"""Real faults in the middle of training. Afterwards the weights are those of a run that had none."""

import contextlib
import errno
import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import yaml
from mlflow import MlflowClient

from gtmn.config import merged
from tests.chats import SETTINGS, chats, write_lines
from tests.commands import GTMN, descendants, gtmn, running, wait_until
from tests.drills.servers import TRACKING_URI, tracking_server

TRAIN = ["train", "drill.yaml", "--data", "chats.jsonl"]
DRILL = {
    "variables": [],
    "network": {"dropout": 0.1},
    "training": {"min_steps": 150},
    "cluster": {"workers": 2, "checkpoint_minutes": 0.0},
}


def set_up(folder):
    write_lines(folder / "chats.jsonl", chats(1001))
    (folder / "drill.yaml").write_text(yaml.safe_dump(merged(SETTINGS, DRILL)))
    return folder


def weights(done):
    return (Path(done.stdout.strip()) / "generator.safetensors").read_bytes()


def reached(out):
    """The epochs and steps of the generator's latest checkpoint."""
    found = [(0, 0)]
    with contextlib.suppress(OSError, ValueError):  # Ray writes and deletes checkpoints meanwhile
        for file in out.glob("*/training/*/lambda-*/checkpoint_*/trainer.json"):
            progress = json.loads(file.read_text())
            found.append((len(progress["history"]), progress["steps"]))
    return max(found)


@pytest.fixture
def folder(tmp_path):
    return set_up(tmp_path)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return weights(gtmn(set_up(tmp_path_factory.mktemp("undisturbed")), *TRAIN))


def test_a_killed_worker_ctrl_c_and_a_killed_driver_change_nothing(folder, undisturbed):
    out, log = folder / "runs", folder / "log.txt"
    with running([*GTMN, *TRAIN], folder) as driver:
        wait_until(lambda: reached(out) >= (0, 100))
        descendants(driver, "ray::RayTrainWorker")[0].kill()
        wait_until(lambda: reached(out) >= (1, 100))
        children = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(90) != 0 and not psutil.wait_procs(children, 30)[1]
    assert "lost a worker" in log.read_text() and "Traceback" not in log.read_text()

    with running([*GTMN, *TRAIN], folder) as driver:
        wait_until(lambda: reached(out) >= (2, 100))
        driver.kill()
    assert "resumes in epoch" in log.read_text()

    done = gtmn(folder, *TRAIN)
    assert "resumes in epoch 3, after step" in done.stderr and weights(done) == undisturbed
    runs = MlflowClient(f"sqlite:///{out}/mlflow.db").search_runs(["1"])
    assert sorted(run.info.status for run in runs) == ["FINISHED"] * 2 + ["KILLED"] * 4

    other = gtmn(folder, *TRAIN, "--set", "training.seed=1", "--set", "training.epochs=1")
    assert "resumes" not in other.stderr and weights(other) != weights(done) == undisturbed


def test_an_interrupted_or_killed_sweep_carries_on_and_a_diverged_trial_fails_alone(folder):
    settings = ["variables=[length]", "sweep.lambdas=[0.03, 1e39]", "cluster.workers=1", "predictor.epochs=1"]
    sweep = ["tune", *TRAIN[1:], *(f"--set={own}" for own in settings)]
    for epochs, fault in ((1, signal.SIGINT), (2, signal.SIGKILL)):
        with running([*GTMN, *sweep], folder) as driver:
            wait_until(lambda: reached(folder / "runs") >= (epochs, 50), 600)  # noqa: B023
            driver.send_signal(fault)
            assert driver.wait(90) != 0 and "champion" not in (folder / "log.txt").read_text()
    said = gtmn(folder, *sweep).stderr
    assert "lambda-0.03 resumes in epoch" in said and "Training predictor" not in said
    assert "lambda-1e+39 failed: training diverged" in said and "Lambda 0.03 won" in said


def test_a_full_disk_and_a_lost_tracking_server_lose_no_checkpoint(folder, undisturbed):
    out, log = folder / "runs", folder / "log.txt"
    out.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", out], check=True)
    train = [*TRAIN, "--set", f"tracking_uri={TRACKING_URI}"]
    with tracking_server(folder) as server:
        with running([*GTMN, *train], folder) as driver:
            wait_until(lambda: reached(out) >= (1, 50))
            with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"), (out / "filler").open("wb", 0) as filler:
                while True:
                    filler.write(bytes(4096))
            assert driver.wait(120) == 1
        assert "No space left on device" in log.read_text() and "Traceback" not in log.read_text()
        (out / "filler").unlink()

        with running([*GTMN, *train], folder) as driver:
            wait_until(lambda: "resumes in epoch 2" in log.read_text())
            for process in (*psutil.Process(server.pid).children(recursive=True), server):
                process.kill()
            assert driver.wait(300) == 1
        assert "error: MLflow failed" in log.read_text() and "Traceback" not in log.read_text()

    assert reached(out) == (4, 0)
    with tracking_server(folder):
        done = gtmn(folder, *train)
    assert "Training" not in done.stderr and "now the champion" in done.stderr and weights(done) == undisturbed
