"""What the parts of the benchmark share."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from benchmarks.speed.peer import Peer

GTMN = [sys.executable, "-m", "gtmn"]
PAPER_SIZE = [
    "data.vocabulary=30000",
    "data.min_count=1",
    "network.size=512",
    "network.encoder_size=256",  # in each direction, as the peer's
    "training.batch_size=200",
    "training.epochs=1",
    "training.learning_rate=0.002",
    "predictor.epochs=1",
]
PAPER_NETWORK = [
    "network.output=full",
    "network.exact_progress=false",
    "network.memory_size=512",
    "network.dropout=0.0",
]


@dataclass(frozen=True)
class Bench:
    corpus: Path
    folder: Path
    rounds: int

    def command(self, stage: str, settings: Sequence[str] = ()) -> list[str]:
        return [*GTMN, stage, "--data", str(self.corpus), *(f"--set={own}" for own in (*PAPER_SIZE, *settings))]

    def made_by(self, stage: str, settings: Sequence[str] = ()) -> Path:
        printed = subprocess.check_output(self.command(stage, settings), cwd=self.folder, text=True)
        return Path(printed.splitlines()[-1])

    @cached_property
    def prepared(self) -> Path:
        return self.made_by("prepare")

    @cached_property
    def model(self) -> Path:
        """The default network at the paper's size, after one epoch."""
        return self.made_by("train", ["training.state_loss_weight=0"])

    @cached_property
    def peer(self) -> Peer:
        return Peer(self.folder / "peer", self.prepared)

    def in_turn(self, title: str, sides: Mapping[str, Callable[[], float]]) -> None:
        """Print each side's median, its range, and its ratio to the first side."""
        rates = zip(*([side() for side in sides.values()] for _ in range(self.rounds)), strict=True)
        found = dict(zip(sides, rates, strict=True))
        first = median(next(iter(found.values())))
        print(title)
        for name, own in found.items():
            print(
                f"  {name:<34}{median(own):9.4g} ({min(own):.4g} to {max(own):.4g}){median(own) / first:7.2f}x",
                flush=True,
            )
