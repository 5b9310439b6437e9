"""Training one network with Ray Train."""

import json
import logging
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue
from safetensors import SafetensorError

from gtmn.config import fingerprint
from gtmn.errors import UserError
from gtmn.model.folder import Model
from gtmn.recipe import Recipe, Weights, score
from gtmn.training import PROGRESS, Metrics, Trainer, keep_freed_memory, read_best_weights
from gtmn.workflows.cluster import user_error_in
from gtmn.workflows.console import CARRY_ON
from gtmn.workflows.project import Project
from gtmn.workflows.rendezvous import OneMachineConfig
from gtmn.workflows.resources import Plan
from gtmn.workflows.storage import Place

_SECONDS_BETWEEN_EVENTS = 1.0
_RESTARTS = 3
# By default a thread spins for milliseconds, which on a busy machine keeps the one it waits for off the core.
_BRIEF_SPINNING = {"GOMP_SPINCOUNT": "3000"}


@dataclass(frozen=True, kw_only=True)
class Job(Recipe):
    """A recipe with its places. Repeating a job resumes it."""

    prepared: Place
    base: Place | None  # the model to fine-tune
    storage: Place

    @classmethod
    def of(cls, recipe: Recipe, project: Project, prepared: Place, base: Place | None = None) -> "Job":
        storage = project.folder / "training" / fingerprint(prepared.name, base and base.name, recipe.key)
        return cls(
            recipe.config, recipe.state_loss_weight, recipe.label, prepared=prepared, base=base, storage=storage
        )

    def checkpoint(self) -> Place | None:
        folder = self.storage / self.part
        if not folder.exists():
            return None
        try:
            checkpoint = ray.train.Result.from_path(folder.path, folder.system).checkpoint
        except RuntimeError:  # Ray has committed none
            return None
        return folder / Path(checkpoint.path).name if checkpoint else None

    def history(self) -> list[Metrics]:
        checkpoint = self.checkpoint()
        return json.loads((checkpoint / PROGRESS).read())["history"] if checkpoint else []

    def weights(self) -> Weights:
        checkpoint = self.checkpoint()
        assert checkpoint
        with checkpoint.fetched() as local:
            return {name: weight.clone() for name, weight in read_best_weights(local).items()}


def fit(job: Job, plan: Plan, events: Queue, callbacks: Sequence[ray.train.UserCallback] = ()) -> None:
    """Lost workers are replaced. Ray's own retries would also repeat a training that diverged."""
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    for restarts_left in reversed(range(_RESTARTS + 1)):
        try:
            with _interruptible():
                _trainer(job, plan, events, callbacks).fit()
            return
        except ray.train.TrainingFailedError as error:
            if user_error_in(error) or not restarts_left:
                raise
            events.put(f"{job.name} lost a worker; carrying on from its last checkpoint")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train answers Ctrl-C by exiting with status 0, and leaves that handler installed."""
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _trainer(job: Job, plan: Plan, events: Queue, callbacks: Sequence[ray.train.UserCallback]) -> TorchTrainer:
    backend = OneMachineConfig if plan.one_machine else TorchConfig
    return TorchTrainer(
        partial(_worker, job, plan.threads, events),
        torch_config=backend(backend="nccl" if plan.gpu else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=plan.workers,
            use_gpu=plan.gpu,
            resources_per_worker={"CPU": plan.cpus, "GPU": int(plan.gpu)},
        ),
        run_config=ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees the class of Ray Train 1
            name=job.part,
            storage_path=job.storage.path,
            storage_filesystem=job.storage.system,
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            callbacks=list(callbacks),  # type: ignore[arg-type]
            worker_runtime_env={"env_vars": {"OMP_NUM_THREADS": str(plan.threads), **_BRIEF_SPINNING}},
        ),
    )


def _base(job: Job) -> Model | None:
    if not job.base:
        return None
    with job.base.fetched() as folder:
        return Model.load(folder)


def _worker(job: Job, threads: int, events: Queue) -> None:
    torch.set_num_threads(threads)
    keep_freed_memory()
    with job.prepared.fetched() as prepared:
        train, validation = job.splits(prepared, "train", "validation")
    network = job.network(train, _base(job))
    trainer = Trainer(network, job.training, get_device())
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            trainer.restore(Path(folder))
        if trainer.rank == 0:
            events.put(f"{job.name} resumes in epoch {len(trainer.history) + 1}, after step {trainer.steps}")
    last_event = 0.0

    def assess() -> Metrics:
        return {"workers": trainer.workers, "nodes": _nodes(trainer.workers)} | job.assess(network, validation)

    def on_step(share: float) -> None:
        nonlocal last_event
        if trainer.rank == 0 and time.monotonic() - last_event > _SECONDS_BETWEEN_EVENTS:
            last_event = time.monotonic()
            events.put((job.name, share, trainer.history))

    def report(metrics: Metrics) -> None:
        try:
            with tempfile.TemporaryDirectory() as folder:
                if trainer.rank == 0:
                    trainer.save(Path(folder))
                ray.train.report(
                    metrics, ray.train.Checkpoint.from_directory(folder) if trainer.rank == 0 else None
                )
        except (OSError, SafetensorError) as error:
            raise UserError(f"cannot save a checkpoint ({error}); {CARRY_ON}") from None

    minutes = job.config.cluster.checkpoint_minutes
    for metrics in trainer.epochs(train, validation, assess, on_step, partial(report, {}), minutes):
        report(metrics | {"score": score(metrics)})


def _nodes(workers: int) -> int:
    nodes = [ray.get_runtime_context().get_node_id()] * workers
    if workers > 1:
        torch.distributed.all_gather_object(nodes, nodes[0])
    return len(set(nodes))
