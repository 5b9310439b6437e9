"""OpenNMT-py 3.5.1 through its own commands, on gtmn's prepared pairs and vocabularies."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from gtmn.data.split import read_split
from gtmn.variables.scheme import Scheme

# Without its dependencies, it runs on the same torch as gtmn.
_PACKAGES = ["OpenNMT-py==3.5.1", "configargparse", "pyonmttok", "rapidfuzz"]
_UNUSED = ["ahocorasick", "fasttext", "spacy"]  # it imports these for transforms that stay off
_TRAINING = {
    "encoder_type": "brnn",
    "rnn_type": "GRU",
    "global_attention": "mlp",
    "layers": 1,
    "hidden_size": 512,
    "word_vec_size": 512,
    "dropout": [0.0],
    "optim": "adam",
    "learning_rate": 0.002,
    "batch_size": 200,
    "valid_batch_size": 64,
    "bucket_size": 10_000,  # sorted by length
    "num_workers": 0,
    "report_every": 1,
    "seed": 1,
}


class Peer:
    def __init__(self, folder: Path, prepared: Path) -> None:
        self.folder = folder
        if not (folder / "packages").exists():
            install = ["pip", "install", "--quiet", "--no-deps", "--target", str(folder / "packages"), *_PACKAGES]
            subprocess.run([sys.executable, "-m", *install], check=True)
        for name in _UNUSED:
            (folder / "packages" / f"{name}.py").touch()
        for split in ("train", "validation"):
            for side, texts in read_split(prepared, split).select(["message", "response"]).to_pydict().items():
                (folder / f"{split}.{side}").write_text("\n".join(texts) + "\n", "utf-8")
        lexicon = Scheme.load(prepared).lexicon
        for side, words in (("message", lexicon.message_words), ("response", lexicon.response_words)):
            lines = (f"{word}\t1\n" for word in words[1:-1])  # it adds its own for the end and the unknown
            (folder / f"words.{side}").write_text("".join(lines), "utf-8")

    def _run(self, command: str, settings: dict[str, Any]) -> str:
        (self.folder / "settings.yaml").write_text(yaml.safe_dump(settings))
        environment = os.environ | {"PYTHONPATH": "packages", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
        arguments = [sys.executable, "-m", f"onmt.bin.{command}", "-config", "settings.yaml"]
        done = subprocess.run(
            arguments, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        (self.folder / f"{command}.log").write_text(done.stderr)
        done.check_returncode()
        return done.stderr

    def train(self, steps: int, validate: bool = False) -> tuple[list[float], float, float]:
        """Target tokens/s at each step, the seconds that the steps took, and the validation perplexity."""
        splits = {"corpus_1": "train"} | ({"valid": "validation"} if validate else {})
        files = {
            "data": {
                key: {"path_src": f"{own}.message", "path_tgt": f"{own}.response"} for key, own in splits.items()
            },
            "src_vocab": "words.message",
            "tgt_vocab": "words.response",
            "save_model": "model",
        }
        log = self._run("train", _TRAINING | files | {"train_steps": steps, "valid_steps": steps})
        (self.folder / f"model_step_{steps}.pt").replace(self.folder / "model.pt")
        reports = re.findall(r"/ *(\d+) tok/s; +(\d+) sec", log)
        perplexity = re.search(r"Validation perplexity: ([\d.]+)", log)
        return (
            [float(rate) for rate, _ in reports],
            float(reports[-1][1]),
            float(perplexity[1] if perplexity else "nan"),
        )

    def responses_per_second(self, messages: list[str], batch: int, steps: int) -> float:
        """By its own clock, which leaves loading out."""
        (self.folder / "messages").write_text("\n".join(messages) + "\n", "utf-8")
        files = {"model": "model.pt", "src": "messages", "output": "responses"}
        search = {"beam_size": 5, "batch_size": batch, "min_length": steps, "max_length": steps}
        log = self._run("translate", files | search | {"report_time": True})
        (milliseconds,) = re.findall(r"Average translation time \(ms\): ([\d.]+)", log)
        return 1000 / float(milliseconds)
