"""Training speed on one GPU, without Ray or MLflow: python -m benchmarks.gpu PREPARED [BATCH]...

PREPARED is the folder that `gtmn prepare paper` prints.
"""

import sys
import time
from contextlib import suppress
from itertools import pairwise, product
from pathlib import Path
from statistics import median

import torch

from gtmn.config import Config, merged, read_settings
from gtmn.recipe import Recipe
from gtmn.training import Trainer

_PAIRS_OF_THE_PAPER = 4_700_000
_STRETCHES = 4  # of 50 steps; the first, which records the CUDA graph, does not count


class _Enough(Exception):
    pass


def pairs_per_second(recipe: Recipe, prepared: Path) -> tuple[list[float], float]:
    """In each stretch of steps, and the target tokens of a pair."""
    train, validation = recipe.splits(prepared, "train", "validation")
    trainer, ends = Trainer(recipe.network(train), recipe.training, torch.device("cuda")), []

    def on_pause() -> None:  # the loop has just read its losses, so the GPU is done
        ends.append((time.perf_counter(), trainer.totals[1]))
        if len(ends) == _STRETCHES:
            raise _Enough

    with suppress(_Enough):
        next(trainer.epochs(train, validation, on_pause=on_pause))
    tokens = float(train.texts.lengths[1].mean()) + 1
    return [(b[1] - a[1]) / (b[0] - a[0]) / tokens for a, b in pairwise(ends)], tokens


def main(prepared: str, *batches: str) -> None:
    torch.set_num_threads(1)
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    networks = {
        "paper's": read_settings(Path(__file__).parents[1] / "workflows/presets/paper.yaml"),
        "default, d = 512": {"network": {"size": 512, "encoder_size": 256}},
        "default, d = 192": {},
    }
    for (name, settings), batch in product(networks.items(), batches or ["200"]):
        config = Config.checked(merged(settings, {"training": {"batch_size": int(batch), "min_steps": 1000}}))
        torch.cuda.reset_peak_memory_stats()
        rates, tokens = pairs_per_second(Recipe(config, config.training.state_loss_weight), Path(prepared))
        print(
            f"{name}, batch {batch}: {median(rates) * tokens:,.0f} tokens/s"
            f" ({min(rates) * tokens:,.0f} to {max(rates) * tokens:,.0f}),"
            f" {_PAIRS_OF_THE_PAPER / median(rates):.0f} s for 4.7 million pairs,"
            f" {torch.cuda.max_memory_allocated() / 1e9:.1f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
