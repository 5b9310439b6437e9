"""The commands that need no Ray."""

import json
import subprocess
import sys

import pytest

from tests.chats import chats, write_lines
from tests.commands import gtmn


def parsed(output):
    return [json.loads(line) for line in output.splitlines()]


def test_generate_keeps_lines_aligned(model_folder, responder, tmp_path):
    messages = ["Have you been to Xanadu?", "", "Do you?", "I like\u2028Zork"]
    options = ["--model", model_folder, "--control", "copy_ratio=0.2", "--seed", 3, "--json"]
    done = gtmn(tmp_path, "generate", "--input", "-", *options, stdin="\n".join(messages), fails=True)
    results = parsed(done.stdout)
    assert results == responder.respond_batch(messages, {"copy_ratio": 0.2}, seed=3)
    assert [len(result["responses"]) for result in results] == [1, 0, 0, 1]
    assert "line 3: copy_ratio=0.2 cannot be met" in done.stderr


def test_generate_draws_the_heat_map(model_folder, tmp_path):
    done = gtmn(tmp_path, "generate", "Is $x^$ ok?", "--model", model_folder, "-n", 2, "--heat-map", "map.png")
    assert len(done.stdout.splitlines()) == 2
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_chat_keeps_controls_and_outlives_a_bad_one(model_folder, tmp_path):
    typed = "/length 4\n/copy_ratio=0.25\n/act sd\n/length 99\nHave you been to Xanadu?\n"
    done = gtmn(tmp_path, "chat", "--model", model_folder, "--seed", 0, stdin=typed)
    assert done.stdout == "I love Xanadu.\n" and "length cannot be '99'" in done.stderr


def test_annotate_adds_the_meta_word_and_keeps_the_rest(model_folder, tmp_path):
    record = {"id": 2**63 + 1, "message": "Seen Zork?", "response": "Where is Zork?"}
    (annotated,) = parsed(
        gtmn(tmp_path, "annotate", "--input", "-", "-m", model_folder, stdin=json.dumps(record)).stdout
    )
    meta_word = {
        "length": 4,
        "act": "wh-question",
        "multiple_utterances": False,
        "copy_ratio": 0.25,
        "specificity": 1,
    }
    assert annotated == record | {"meta_word": meta_word}


def test_preview_prints_cleaned_pairs(tmp_path):
    (tmp_path / "a.csv").write_text("Message;Response\n" + "Hi  **Bye**;See http://example.org\n" * 25)
    assert (
        parsed(gtmn(tmp_path, "preview", "a.csv", "--limit", 0).stdout)
        == [{"message": "hi bye", "response": "see <url>"}] * 25
    )


def test_preview_writes_utf_8_in_any_locale_and_refuses_a_file_of_blanks(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "a.csv").write_text("message,response\nCafé?,Sí\n")
    assert parsed(gtmn(tmp_path, "preview", "a.csv").stdout) == [{"message": "café?", "response": "sí"}]
    (tmp_path / "a.csv").write_text("message,response\n,yes\n")
    assert "no pair" in gtmn(tmp_path, "preview", "a.csv", fails=True).stderr


def test_tagger_learns_a_labelled_column(tmp_path):
    write_lines(tmp_path / "a.jsonl", chats(600))
    (scores,) = parsed(gtmn(tmp_path, "tagger", "a.jsonl", "--text", "response", "--label", "mood").stdout)
    assert scores["test_accuracy"] > 0.9 and (tmp_path / "tagger.safetensors").exists()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["run", "--set", "training.epoch=3"], "training.epoch: unknown setting"),
        (["run", "--data", "absent.csv"], "absent.csv: no such file"),
        (["run", "--set", "variables=[mood]"], "give it a `column`"),
        (["generate", "hi"], "no model was trained from this folder"),
        (["generate", "hi", "--model", "."], "not a model folder"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(tmp_path, arguments, reason):
    done = gtmn(tmp_path, *arguments, fails=True)
    assert reason in done.stderr and len(done.stderr.splitlines()) == 1 and not done.stdout
    assert not (tmp_path / "runs").exists()


def test_the_library_needs_neither_ray_nor_mlflow(model_folder):
    script = (
        f"import sys, gtmn, gtmn.evaluation; gtmn.load({str(model_folder)!r}).respond('hi'); print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "torch" in modules and not {"ray", "mlflow"} & modules
