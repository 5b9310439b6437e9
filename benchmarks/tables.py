"""`gtmn reproduce` on a machine with one GPU and neither Ray nor MLflow: the same experiments, in a process pool.

    python -m benchmarks.tables PREPARED FOLDER PROCESSES [KEY=VALUE]...

It carries on from the last checkpoint that FOLDER holds, so give other data or settings another one.
"""

import json
import multiprocessing
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from gtmn.config import Config, with_overrides
from gtmn.experiments import History, Row, run_experiments
from gtmn.recipe import Recipe
from gtmn.scoring.answers import Answers
from gtmn.training import Trainer, keep_freed_memory


def _device() -> str:
    torch.set_num_threads(1)
    torch.cuda.empty_cache()
    keep_freed_memory()
    return "cuda" if torch.cuda.is_available() else "cpu"


def _numbers(checkpoints: Path) -> list[int]:
    return [int(own.name) for own in checkpoints.glob("[0-9]*")]


def _save(trainer: Trainer, checkpoints: Path) -> None:
    """A checkpoint gets its number once it is whole, and only then do the earlier ones go."""
    earlier = _numbers(checkpoints)
    (unfinished := checkpoints / "unfinished").mkdir(parents=True, exist_ok=True)
    trainer.save(unfinished)
    unfinished.rename(checkpoints / str(max(earlier, default=0) + 1))
    for number in earlier:
        shutil.rmtree(checkpoints / str(number))


def _train(prepared: Path, folder: Path, recipe: Recipe) -> History:
    file = folder / f"{recipe.name}.history"
    if not file.exists():
        train, validation = recipe.splits(prepared, "train", "validation")
        trainer = Trainer(network := recipe.network(train), recipe.training, torch.device(_device()))
        checkpoints = folder / f"{recipe.name}.checkpoints"
        if saved := _numbers(checkpoints):
            trainer.restore(checkpoints / str(max(saved)))
        assess, save = partial(recipe.assess, network, validation), partial(_save, trainer, checkpoints)
        minutes = recipe.config.cluster.checkpoint_minutes
        for _ in trainer.epochs(train, validation, assess, on_pause=save, pause_minutes=minutes):
            save()
        save_file(trainer.best_weights, folder / f"{recipe.name}.safetensors")
        file.write_text(json.dumps(trainer.history))
        shutil.rmtree(checkpoints)
    return json.loads(file.read_text())


def _answer(prepared: Path, folder: Path, row: Row) -> Answers:
    file = folder / f"{row.system}.json"
    if not file.exists():
        answers = row.answers(prepared, lambda own: load_file(folder / f"{own.name}.safetensors"), _device())
        file.write_text(answers.model_dump_json(), "utf-8")
    return Answers.model_validate_json(file.read_bytes())


def main(prepared: Path, folder: Path, processes: int, settings: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        results = run_experiments(
            Config.checked(with_overrides({}, settings)),
            lambda recipes: list(pool.map(partial(_train, prepared, folder), recipes)),
            lambda rows: list(pool.map(partial(_answer, prepared, folder), rows)),
        )
    results.write(folder, None)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
