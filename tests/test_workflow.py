"""The whole product on real Ray, MLflow and HTTP. The tests share one project, in the order written."""

import gzip
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from mlflow import MlflowClient

from gtmn.data.split import SPLITS, read_split
from tests.chats import SETTINGS, chats, write_lines
from tests.commands import environment, gtmn, serving

MESSAGE = "Have you been to Xanadu?"
VARIABLES = ["length", "act", "copy_ratio", "first_person"]
VARIABLES += [{"name": "mood", "column": "mood"}, {"name": "votes", "column": "votes", "kind": "numeric"}]


def install_the_manuals_plug_in(folder):
    page = (Path(__file__).parents[1] / "docs/custom-variables.md").read_text()
    about = folder / "plug_ins/my_controls-1.dist-info"
    about.mkdir(parents=True)
    (about.parent / "my_controls.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: my-controls\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[gtmn.variables]\nfirst_person = my_controls:FirstPerson\n")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    install_the_manuals_plug_in(folder)
    write_lines(folder / "chats.jsonl", chats(3000))
    (folder / "small.yaml").write_text(yaml.safe_dump(SETTINGS | {"variables": VARIABLES}))
    (folder / "printed.txt").write_text(gtmn(folder, "run", "small.yaml", "--data", "chats.jsonl").stdout)
    return folder


@pytest.fixture(scope="module")
def client(project):
    return MlflowClient(f"sqlite:///{project}/runs/mlflow.db")


def generated(project, *arguments):
    return json.loads(gtmn(project, "generate", MESSAGE, "--seed", 0, "--json", *arguments).stdout)


def test_a_run_shows_scores_responses_and_next_steps_and_leaves_home_alone(project):
    printed = (project / "printed.txt").read_text()
    assert all(text in printed for text in ("first person, accuracy", "mood=sad", "length=4", "gtmn ui", "curl"))
    assert not list((project / "home").iterdir())


def test_mlflow_holds_the_sweep_and_the_trial_with_the_best_score_is_the_champion(project, client):
    version = client.get_model_version_by_alias("chats", "champion")
    parent = client.get_run(version.run_id)
    children = client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{version.run_id}'")
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    trials = {float(run.data.params["lambda"]): run for run in children if "lambda" in run.data.params}
    scores = {weight: run.data.metrics["score"] for weight, run in trials.items()}
    winner = min(scores, key=scores.get)
    assert set(scores) == {0, 0.03} and float(version.tags["lambda"]) == winner
    assert [point.step for point in client.get_metric_history(trials[winner].info.run_id, "score")] == [1, 2, 3, 4]
    assert f"Lambda {winner:g} won" in parent.data.tags["mlflow.note.content"]
    assert "data.fingerprint.train" in parent.data.params and "test/perplexity" in parent.data.metrics
    assert {file.path for file in client.list_artifacts(version.run_id)} >= {
        "config.yaml",
        "lambda.png",
        "samples.json",
    }


def test_a_column_and_a_plug_in_are_controls_like_any_other(project):
    for mood, votes, word in (("glad", 14, "love"), ("sad", 10, "hate")):
        controls = [f"mood={mood}", "first_person=true", "length=4", f"votes={votes}"]
        (response,) = generated(project, *(f"--control={control}" for control in controls))["responses"]
        assert response["tokens"][:2] == ["i", word]
        assert response["realized"].items() >= {"mood": None, "votes": None, "first_person": True}.items()


def test_the_endpoint_serves_the_champion_with_its_own_controls_to_this_machine_alone(project):
    expected = generated(project, "-c", "first_person=true", "-c", "mood=sad", "-n", 2)["responses"]
    order = {"message": MESSAGE, "controls": {"first_person": True, "mood": "sad"}, "n": 2, "seed": 0}
    with serving(project, "serve", ready="/ready") as http:
        served = http.post("/generate", json=order).json()["responses"]
        assert http.get("/model").json()["controls"]["mood"]["enum"] == ["glad", "sad"]
        assert http.post("/generate", json=order, headers={"Host": "rebound.example"}).status_code == 403
    assert [own | {"score": pytest.approx(own["score"], abs=1e-3)} for own in served] == expected


def test_the_ui_lists_the_champion(project):
    with serving(project, "ui", ready="/health") as http:
        found = http.get("/api/2.0/mlflow/registered-models/alias", params={"name": "chats", "alias": "champion"})
    assert found.json()["model_version"]["version"] == "1"


def test_mlflows_own_loader_runs_the_model(project):
    script = f"""
import gtmn.workflows, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///runs/mlflow.db")
table = pandas.DataFrame({{"message": [{MESSAGE!r}] * 2, "length": [3, 7]}})
for result in mlflow.pyfunc.load_model("models:/chats@champion").predict(table):
    print(result["responses"][0]["realized"]["length"])"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=project, env=environment(project))
    assert printed.split() == [b"3", b"7"]


def test_prepared_data_is_the_same_however_it_is_sharded_and_laid_out(project):
    """Half of the pairs become reply trees, with each parent in another file than its reply."""
    records = chats(3000)
    random.Random(0).shuffle(records)
    (project / "shards").mkdir()
    write_lines(project / "shards/pairs.jsonl", records[:1500])
    trees = list(enumerate(records[1500:]))
    write_lines(project / "shards/posts.jsonl", [{"id": n, "title": own["message"]} for n, own in trees])
    comments = [{"id": n, "parent_id": f"t3_{n}", "body": own.pop("response")} | own for n, own in trees]
    write_lines(project / "shards/comments.jsonl", comments)
    sharded = Path(gtmn(project, "prepare", "small.yaml", "--data", "shards").stdout.strip())
    (whole,) = (project / "runs/chats/data").iterdir()
    assert all(read_split(sharded, name).equals(read_split(whole, name)) for name in SPLITS)
    assert all(
        (sharded / name).read_text() == (whole / name).read_text() for name in ("lexicon.json", "variables.json")
    )


def test_two_workers_fine_tune_a_model_which_gains_words_and_variables(project):
    records = [record | {"Mood": "posh", "response": "Jolly good, old bean."} for record in chats(200, seed=1)]
    write_lines(project / "more.jsonl", records + chats(200, seed=2))
    settings = SETTINGS | {"name": "chats", "start_from": "models:/chats@champion", "cluster": {"workers": 2}}
    (project / "more.yaml").write_text(yaml.safe_dump(settings | {"variables": [*VARIABLES, "specificity"]}))
    done = gtmn(project, "train", "more.yaml", "--data", "more.jsonl")
    assert "Version 1 stays the champion" in done.stderr and "gtmn promote 2" in done.stderr
    gtmn(project, "promote", 2)
    (response,) = generated(project, "-c", "mood=posh", "-c", "length=6")["responses"]
    assert response["text"] == "Jolly good, old bean." and "specificity" in response["realized"]


def test_a_model_without_variables_trains_on_the_users_own_splits(project):
    write_lines(project / "held.jsonl", chats(40, seed=3))
    settings = ["name=plain", "variables=[]", "data.test=[held.jsonl]", "training.epochs=1"]
    done = gtmn(project, "run", "small.yaml", "--data", "chats.jsonl", *(f"--set={own}" for own in settings))
    assert "40 test" in done.stderr
    (response,) = generated(project)["responses"]
    assert response["text"] and response["requested"] == response["realized"] == {}


def test_a_file_that_breaks_inside_ray_gets_a_short_error_and_leaves_earlier_output_intact(project):
    before = {path: path.stat().st_mtime for path in (project / "runs/chats").glob("*/**/*")}
    (project / "cut.jsonl.gz").write_bytes(gzip.compress((project / "chats.jsonl").read_bytes())[:-50])
    done = gtmn(project, "prepare", "--data", "cut.jsonl.gz", "--set", "name=chats", fails=True)
    assert "Preparing" in done.stderr and "cut.jsonl.gz is truncated" in done.stderr
    assert before == {path: path.stat().st_mtime for path in (project / "runs/chats").glob("*/**/*")}
