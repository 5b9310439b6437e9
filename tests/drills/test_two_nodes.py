"""Jobs and Serve on two Ray nodes. The second has a /tmp of its own, so they share only the S3 server."""

import contextlib
import secrets
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml
from mlflow import MlflowClient
from pyarrow.fs import S3FileSystem

from gtmn.config import merged
from tests.chats import SETTINGS, chats, write_lines
from tests.commands import environment, running, wait_until
from tests.drills.servers import TRACKING_URI, tracking_server, wait_for

ROOT = Path(__file__).parents[2]
DASHBOARD, S3 = "http://127.0.0.1:8265", "http://127.0.0.1:8333"
VARIABLES = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "DISABLED",
    "GLOO_SOCKET_IFNAME": "lo",
    "AWS_ENDPOINT_URL": S3,
    "AWS_ACCESS_KEY_ID": "drill",
    "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_TRACKING_URI": TRACKING_URI,
    "GTMN_API_KEY": secrets.token_hex(16),
}
NODE = ["ray", "start", "--block", "--num-cpus=1", "--object-store-memory=500000000", "--disable-usage-stats"]
OWN_TMP = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs tmpfs /tmp; mkdir -p "$HOME"; cd /; exec "$@"', "sh"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (Path(environment(folder)["HOME"]) / "ray_bootstrap_config.yaml").write_text("{}")  # no cloud to ask about
    weed = ["nice", "-n", "19", "weed"]  # it spins when idle, and would starve Ray's workers, which are at 15
    weed += ["server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-master.telemetry=false"]
    head = [*NODE, "--head", "--node-ip-address=10.0.0.1", f"--temp-dir=/tmp/drill-{secrets.token_hex(2)}"]
    second = [*OWN_TMP, *NODE, "--address=10.0.0.1:6379", "--node-ip-address=10.0.0.2"]
    second += ["--min-worker-port=20000", "--max-worker-port=21000", "--dashboard-agent-listen-port=52366"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(running([*weed, "-master.volumeSizeLimitMB=64"], folder, "s3.txt", **VARIABLES))
        stack.enter_context(tracking_server(folder))
        for name, command in (("head.txt", head), ("second.txt", second)):
            stack.enter_context(running(command, folder, name, **VARIABLES))
            wait_until(lambda: "--block" in (folder / name).read_text())  # noqa: B023
        wait_for(f"{S3}/status")
        keys = [VARIABLES[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
        store = S3FileSystem(
            access_key=keys[0],
            secret_key=keys[1],
            region="us-east-1",
            endpoint_override=S3,
            allow_bucket_creation=True,
        )
        store.create_dir("team")
        with store.open_output_stream("team/chats.jsonl") as file:
            file.write(write_lines(folder / "chats.jsonl", chats(2000)).read_bytes())
        small = merged(SETTINGS, {"training": {"epochs": 2}, "cluster": {"workers": 2}})
        (folder / "small.yaml").write_text(yaml.safe_dump(small))
        yield folder


def call(folder, *command, **variables):
    own = environment(folder) | VARIABLES | variables
    done = subprocess.run(command, cwd=ROOT, env=own, capture_output=True, text=True, timeout=1200)
    return done.returncode, done.stdout + done.stderr


def submit(folder, *arguments, **variables):
    """The command of docs/cluster.md."""
    job = ["python", "-m", "gtmn", "run", folder / "small.yaml", *arguments]
    return call(
        folder, "ray", "job", "submit", "--address", DASHBOARD, "--working-dir", ".", "--", *job, **variables
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--data=s3://team/chats.jsonl", "--out=s3://team/runs", "--set=cluster.gpu=true"], "there can be 0"),
        (["--data=s3://team/chats.jsonl"], "which Ray deletes"),
        (["--data=s3://team/chats.jsonl", "--out={}/runs"], "10.0.0.2 cannot see --out"),
        (["--data={}/chats.jsonl", "--out=s3://team/refused"], "10.0.0.2 cannot see /tmp"),
    ],
)
def test_what_the_cluster_cannot_do_is_refused_at_the_start(folder, arguments, reason):
    status, said = submit(folder, "--set=name=refused", *(argument.format(folder) for argument in arguments))
    assert status == 1 and reason in said and "Preparing" not in said, said


def test_a_job_needs_the_token(folder):
    status, said = submit(folder, RAY_AUTH_TOKEN="0" * 64)
    assert status == 1 and "authentication" in said.lower(), said


def test_a_job_trains_across_both_nodes_and_the_production_config_serves_its_model(folder):
    status, said = submit(folder, "--data=s3://team/chats.jsonl", "--out=s3://team/runs")
    assert status == 0 and "now the champion" in said and "length=4" in said, said
    client = MlflowClient(TRACKING_URI)
    trained = client.search_runs([client.get_experiment_by_name("chats").experiment_id], "metrics.nodes > 0")
    assert [run.data.metrics["nodes"] for run in trained] == [2, 2, 2]

    config = yaml.safe_load((ROOT / "serve/config.yaml").read_text())
    config["proxy_location"] = "HeadOnly"  # both nodes have the same ports here
    arguments = config["applications"][0]["args"]

    def status_of_serve():
        token = {"Authorization": f"Bearer {VARIABLES['RAY_AUTH_TOKEN']}"}
        found = httpx.get(f"{DASHBOARD}/api/serve/applications/", headers=token, trust_env=False, timeout=60)
        return found.json()["applications"].get("gtmn", {}).get("status")

    def deploy(model, outcome):
        arguments.update(model=model, tracking_uri=TRACKING_URI)
        (folder / "serve.yaml").write_text(yaml.safe_dump(config))
        assert call(folder, "serve", "deploy", folder / "serve.yaml")[0] == 0
        wait_until(lambda: status_of_serve() == outcome)
        key = {"Authorization": f"Bearer {VARIABLES['GTMN_API_KEY']}"}
        with httpx.Client(base_url="http://10.0.0.1:8000", trust_env=False, timeout=60) as http:
            assert http.post("/generate", json={"message": "Hi."}).status_code == 401
            assert http.post("/generate", json={"message": "Hi."}, headers=key).json()["responses"][0]["text"]

    deploy("models:/chats/1", "RUNNING")
    deploy("models:/chats/2", "DEPLOY_FAILED")
