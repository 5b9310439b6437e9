"""`gtmn reproduce` on a machine with one GPU and neither Ray nor MLflow: the same experiments, in a process pool.

python -m benchmarks.tables run PREPARED RESULTS.json PROCESSES [KEY=VALUE]...
python -m benchmarks.tables report RESULTS.json FOLDER
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from gtmn.config import Config, with_overrides
from gtmn.experiments import History, Results, Row, run_experiments
from gtmn.recipe import Recipe
from gtmn.scoring.answers import Answers
from gtmn.training import Trainer, keep_freed_memory


def _device() -> str:
    torch.set_num_threads(1)
    keep_freed_memory()
    return "cuda" if torch.cuda.is_available() else "cpu"


def _train(prepared: Path, weights: Path, recipe: Recipe) -> History:
    started, device = time.perf_counter(), torch.device(_device())
    train, validation = recipe.splits(prepared, "train", "validation")
    trainer = Trainer(network := recipe.network(train), recipe.training, device)
    history = list(trainer.epochs(train, validation, partial(recipe.assess, network, validation)))
    save_file(trainer.best_weights, weights / recipe.name)
    perplexities = " ".join(f"{epoch['perplexity']:.1f}" for epoch in history)
    print(f"{recipe.name}: perplexity {perplexities}, {time.perf_counter() - started:.0f} s", flush=True)
    return history


def _answer(prepared: Path, weights: Path, row: Row) -> Answers:
    started = time.perf_counter()
    answers = row.answers(prepared, lambda recipe: load_file(weights / recipe.name), _device())
    print(f"{row.system} answered in {time.perf_counter() - started:.0f} s", flush=True)
    return answers


def run(prepared: str, results: str, processes: str, *settings: str) -> None:
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as weights, ProcessPoolExecutor(int(processes), spawn) as pool:
        found = run_experiments(
            Config.checked(with_overrides({}, settings)),
            lambda recipes: list(pool.map(partial(_train, Path(prepared), Path(weights)), recipes)),
            lambda rows: list(pool.map(partial(_answer, Path(prepared), Path(weights)), rows)),
        )
    Path(results).write_text(found.model_dump_json(), "utf-8")


def report(results: str, folder: str) -> None:
    from gtmn.scoring.report import write_report
    from gtmn.scoring.scores import words_of
    from gtmn.scoring.vectors import load_vectors

    found = Results.model_validate_json(Path(results).read_bytes())
    vectors = load_vectors(None, words_of(found.systems))
    write_report(Path(folder), found.systems, found.perplexities, vectors, found.about)


if __name__ == "__main__":
    (run if sys.argv[1] == "run" else report)(*sys.argv[2:])
