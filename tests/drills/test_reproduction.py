"""`gtmn reproduce` from end to end, killed on the way."""

from pathlib import Path

import yaml
from mlflow import MlflowClient

from gtmn.config import merged
from tests.chats import SETTINGS, THINGS, chats, write_lines
from tests.commands import GTMN, gtmn, running, wait_until

REPRODUCE = ["reproduce", "small.yaml", "--data", "chats.jsonl", "--vectors", "vectors.txt"]
SMALL = {
    "variables": ["multiple_utterances", "specificity"],
    "training": {"epochs": 1},
    "predictor": {"epochs": 1},
    "sweep": {"lambdas": [0.0], "messages": 10},
    "test_messages": 20,
}


def test_a_killed_reproduction_trains_only_what_is_missing_and_logs_its_report(tmp_path):
    write_lines(tmp_path / "chats.jsonl", chats(1500))
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(merged(SETTINGS, SMALL)))
    (tmp_path / "vectors.txt").write_text("".join(f"{word} {n} 1\n" for n, word in enumerate(["i", "it", *THINGS])))
    with running([*GTMN, *REPRODUCE], tmp_path) as driver:
        wait_until(lambda: len(list(tmp_path.glob("runs/*/training/*/*/checkpoint_*/trainer.json"))) > 3, 600)
        assert "Training 9 of 9 networks" in (tmp_path / "log.txt").read_text()
        driver.kill()

    done = gtmn(tmp_path, *REPRODUCE)
    assert "of 9 networks" in done.stderr and "Training 9 of" not in done.stderr
    report = Path(done.stdout.strip()).read_text()
    for part in (
        "Table 2",
        "Table 3",
        "Table 5",
        "Figure 2",
        "MMI-bidi",
        "Data fingerprints",
        "Seeds",
        "vectors.txt",
    ):
        assert part in report

    again = gtmn(tmp_path, *REPRODUCE)
    assert "Training" not in again.stderr and "Answering" not in again.stderr
    assert Path(again.stdout.strip()).read_text() == report
    client = MlflowClient(f"sqlite:///{tmp_path}/runs/mlflow.db")
    latest = client.search_runs(["1"], "tags.mlflow.runName = 'reproduction'")[0]
    assert "gtmes2s/bleu" in latest.data.metrics and "data.fingerprint.test" in latest.data.params
    assert "report/report.md" in [file.path for file in client.list_artifacts(latest.info.run_id, "report")]
