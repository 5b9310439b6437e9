"""Training one network with Ray Train."""

import logging
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue

from gtmn.config import Config, TrainingConfig
from gtmn.data.split import Split
from gtmn.evaluation import unsteered_expression
from gtmn.model.folder import Model
from gtmn.model.inherit import inherit
from gtmn.model.network import Gtmes2s
from gtmn.model.predictor import make_predictor
from gtmn.training import Metrics, Trainer, keep_freed_memory, read_history
from gtmn.variables.scheme import Scheme
from gtmn.workflows.rendezvous import OneMachineConfig
from gtmn.workflows.resources import Plan

_SECONDS_BETWEEN_EVENTS = 1.0


@dataclass(frozen=True)
class Job:
    """The generator at one lambda or, without one, the predictor. Repeating a job resumes it."""

    config: Config
    prepared: Path
    base: Path | None  # the model to fine-tune
    storage: Path
    state_loss_weight: float | None

    @property
    def name(self) -> str:
        return "predictor" if self.state_loss_weight is None else f"lambda-{self.state_loss_weight!r}"

    @property
    def training(self) -> TrainingConfig:
        own = {"epochs": self.config.predictor.epochs} if self.state_loss_weight is None else {}
        return self.config.training.model_copy(update=own)

    def checkpoint(self) -> Path | None:
        try:
            checkpoint = ray.train.Result.from_path(self.storage / self.name).checkpoint
        except RuntimeError:  # Ray has committed none
            return None
        return Path(checkpoint.path) if checkpoint else None

    def history(self) -> list[Metrics]:
        return read_history(checkpoint) if (checkpoint := self.checkpoint()) else []


def score(metrics: Metrics) -> float:
    """What trials are ranked by; lower is better. It holds no term that lambda scales."""
    return metrics["perplexity"] / max(metrics.get("expression", 1.0), 1e-3)


def fit(job: Job, plan: Plan, events: Queue, callbacks: Sequence[ray.train.UserCallback] = ()) -> None:
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    backend = OneMachineConfig if plan.one_machine else TorchConfig
    TorchTrainer(
        partial(_worker, job, plan.threads, events),
        torch_config=backend(backend="nccl" if plan.gpu else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=plan.workers,
            use_gpu=plan.gpu,
            resources_per_worker={"CPU": plan.cpus, "GPU": int(plan.gpu)},
        ),
        run_config=ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees the class of Ray Train 1
            name=job.name,
            storage_path=str(job.storage),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            callbacks=list(callbacks),  # type: ignore[arg-type]
            worker_runtime_env={"env_vars": {"OMP_NUM_THREADS": str(plan.threads)}},
        ),
    ).fit()


def _worker(job: Job, threads: int, events: Queue) -> None:
    torch.set_num_threads(threads)
    keep_freed_memory()
    config, scheme = job.config, Scheme.load(job.prepared)
    train, validation = (Split.load(job.prepared, name, scheme) for name in ("train", "validation"))
    torch.manual_seed(config.training.seed)
    network: torch.nn.Module
    if job.state_loss_weight is None:
        kind, network = "predictor", make_predictor(scheme, config.predictor)
    else:
        kind, network = "generator", Gtmes2s(scheme, config.network, job.state_loss_weight)
    if job.base and (base := Model.load(job.base).networks.get(kind)):
        inherit(network, base)
    trainer = Trainer(network, job.training, get_device())
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            trainer.restore(Path(folder))

    def assess() -> Metrics:
        return (
            unsteered_expression(network, validation, config.sweep.messages) if isinstance(network, Gtmes2s) else {}
        )

    last_event = 0.0

    def on_step(share: float) -> None:
        nonlocal last_event
        if trainer.rank == 0 and time.monotonic() - last_event > _SECONDS_BETWEEN_EVENTS:
            last_event = time.monotonic()
            events.put((job.name, share, trainer.history))

    for metrics in trainer.epochs(train, validation, assess, on_step):
        with tempfile.TemporaryDirectory() as folder:
            if trainer.rank == 0:
                trainer.save(Path(folder))
            checkpoint = ray.train.Checkpoint.from_directory(folder) if trainer.rank == 0 else None
            ray.train.report(metrics | {"score": score(metrics)}, checkpoint)
