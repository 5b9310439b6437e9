"""The training loop, for every network, alone or as one of several DDP workers."""

import ctypes
import json
import math
import platform
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel

from gtmn.config import TrainingConfig
from gtmn.data.split import Split
from gtmn.errors import UserError
from gtmn.model.products import large_products_in_bf16

Metrics = dict[str, float]
PROGRESS = "trainer.json"  # in a checkpoint
_WARMUP_SHARE = 0.04
_STEPS_BETWEEN_PAUSES = 50
_ANNEALING_STEPS = 10_000  # as in kg-CVAE's code, or half of a shorter run


def rank_and_workers() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def summed_over_workers(values: Tensor) -> list[float]:
    if dist.is_initialized():
        dist.all_reduce(values)
    return values.tolist()


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel when it is freed, and the next step faults it back in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


@torch.no_grad()
def perplexity(network: nn.Module, split: Split, batch_size: int = 128) -> float:
    """Over the whole split, shared among the workers. For a generator: per token, END included."""
    rank, workers = rank_and_workers()
    totals = torch.zeros(2, dtype=torch.float64, device=next(network.parameters()).device)
    network.eval()
    for number, rows in enumerate(split.in_batches(np.arange(len(split)), batch_size)):
        if number % workers == rank:
            torch.manual_seed(number)  # the joint predictor hides variables at random
            loss = network(split.batch(rows))
            totals[0] += loss.nll
            totals[1] += loss.events
    nll, events = summed_over_workers(totals)
    return math.exp(min(nll / events, 700))


def best_epoch(history: list[Metrics]) -> Metrics:
    return min(history, key=lambda metrics: metrics["perplexity"])


def is_finished(history: list[Metrics], config: TrainingConfig) -> bool:
    epochs = len(history)
    return epochs >= config.epochs or (epochs > 0 and epochs - best_epoch(history)["epoch"] >= config.patience)


class Trainer:
    def __init__(self, network: nn.Module, config: TrainingConfig, device: torch.device) -> None:
        self.network = network.to(device)
        self.config = config
        self.device = device
        self.rank, self.workers = rank_and_workers()
        self.parallel = DistributedDataParallel(network, broadcast_buffers=False) if self.workers > 1 else network
        self.optimizer = _optimizer(network, config)
        self.dtype = _precision(config, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.history: list[Metrics] = []
        self.best_weights: dict[str, Tensor] = {}
        # The epoch under way: its steps done, and their NLL, events, regulariser and seconds over all workers.
        self.steps, self.totals = 0, np.zeros(4)

    def backward(self, split: Split, rows: np.ndarray, annealing: float = 1.0) -> Tensor:
        """Leave the gradient of the global batch's mean loss. Returns this worker's NLL, events, regulariser."""
        own = rows[self.rank :: self.workers]
        weight = min(len(own), 1)  # a worker with no rows must still take part in the all-reduce
        mixed, on_cpu = self.dtype != torch.float32, self.device.type == "cpu"
        self.optimizer.zero_grad()
        with large_products_in_bf16(mixed) if on_cpu else torch.autocast(self.device.type, self.dtype, mixed):
            loss = self.parallel(split.batch(own if weight else rows[:1]))
        objective = loss.objective + annealing * loss.annealed
        self.scaler.scale(objective * (weight * self.workers / len(rows))).backward()  # DDP averages
        self.scaler.unscale_(self.optimizer)
        return weight * torch.stack([loss.nll, torch.full_like(loss.nll, loss.events), loss.regulariser]).detach()

    def epochs(
        self,
        train: Split,
        validation: Split,
        assess: Callable[[], Metrics] = dict,
        on_step: Callable[[float], None] = lambda share: None,
        on_pause: Callable[[], None] = lambda: None,
        pause_minutes: float = 0,
    ) -> Iterator[Metrics]:
        """Train until `is_finished`, yielding after each epoch.

        `on_step` gets the share of all epochs done. All workers call `on_pause` together, and it may `save`:
        between stretches of steps, once `pause_minutes` have passed since the last call or the epoch's start.
        """
        config = self.config
        while not is_finished(self.history, config):
            batches = train.epoch(config.batch_size, config.min_steps, config.seed, len(self.history))
            paused = time.monotonic()
            while self.steps < len(batches):
                self._stretch(train, batches, on_step)
                if self._for_any_worker(time.monotonic() - paused >= 60 * pause_minutes):
                    on_pause()
                    paused = time.monotonic()
            nll, events, regulariser, seconds = self.totals.tolist()
            metrics = {
                "epoch": len(self.history) + 1,
                "train_nll": nll / events,
                "train_regulariser": regulariser / sum(map(len, batches)),
                "tokens_per_second": events / seconds,
                "perplexity": perplexity(self.network, validation, config.batch_size),
            }
            self.history.append(metrics | assess())
            self.steps, self.totals = 0, np.zeros(4)
            if best_epoch(self.history) is self.history[-1]:
                self.best_weights = {k: w.detach().cpu().clone() for k, w in self.network.state_dict().items()}
            yield self.history[-1]

    def _for_any_worker(self, holds: bool) -> bool:
        return summed_over_workers(torch.tensor([float(holds)], device=self.device))[0] > 0

    def _stretch(self, train: Split, batches: list[np.ndarray], on_step: Callable[[float], None]) -> None:
        """The steps up to the next pause, with no loss read back from the device in between."""
        config, epoch, started = self.config, len(self.history), time.perf_counter()
        totals = torch.zeros(3, dtype=torch.float64, device=self.device)
        self.network.train()
        for rows in batches[self.steps : self.steps + _STEPS_BETWEEN_PAUSES]:
            done = epoch * len(batches) + self.steps + 0.5
            share = done / len(batches) / config.epochs
            if config.optimizer == "adamw":
                rate = config.learning_rate * min(share / _WARMUP_SHARE, (1 - share) / (1 - _WARMUP_SHARE))
                for group in self.optimizer.param_groups:
                    group["lr"] = rate
            torch.manual_seed(hash((config.seed, epoch, self.steps, self.rank)) % 2**63)
            totals += self.backward(train, rows, min(1, max(2 * share, done / _ANNEALING_STEPS)))
            nn.utils.clip_grad_norm_(self.network.parameters(), config.clip_norm)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.steps += 1
            on_step(share)
        self.totals += [*summed_over_workers(totals), time.perf_counter() - started]
        if not math.isfinite(self.totals.sum()):
            raise UserError(f"training diverged in epoch {epoch + 1}; lower training.learning_rate")

    def save(self, folder: Path) -> None:
        """Everything needed to carry on. The schedule, data order and dropout follow from the step."""
        moments = self.optimizer.state_dict()["state"]
        flat = {f"{index}.{name}": value for index, state in moments.items() for name, value in state.items()}
        save_file(flat, folder / "optimizer.safetensors")
        # cuDNN keeps a GRU's weights in one buffer, and safetensors refuses tensors that share one.
        save_file({k: w.clone() for k, w in self.network.state_dict().items()}, folder / "last.safetensors")
        save_file(self.best_weights, folder / "best.safetensors")
        progress = {"history": self.history, "steps": self.steps, "totals": self.totals.tolist()}
        (folder / PROGRESS).write_text(json.dumps(progress | {"scaler": self.scaler.state_dict()}))

    def restore(self, folder: Path) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in load_file(folder / "optimizer.safetensors").items():
            index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.network.load_state_dict(load_file(folder / "last.safetensors"))
        self.best_weights = read_best_weights(folder)
        progress = json.loads((folder / PROGRESS).read_text())
        self.history, self.steps, self.totals = progress["history"], progress["steps"], np.array(progress["totals"])
        self.scaler.load_state_dict(progress["scaler"])


def read_best_weights(folder: Path) -> dict[str, Tensor]:
    return load_file(folder / "best.safetensors")


def _optimizer(network: nn.Module, config: TrainingConfig) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if config.optimizer == "adadelta":
        return torch.optim.Adadelta(groups, config.learning_rate, rho=0.95, eps=1e-6)  # Zeiler's constants
    return torch.optim.AdamW(groups, config.learning_rate, betas=(0.9, 0.98), fused=True)


def _precision(config: TrainingConfig, device: torch.device) -> torch.dtype:
    if config.precision == "auto" and device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if config.precision == "auto":  # without the instructions, bf16 is emulated and slow
        return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    return torch.bfloat16 if config.precision == "bf16" else torch.float32
