"""The CUDA path against the CPU's. These need neither Ray nor MLflow, and are skipped without a GPU."""

import numpy as np
import pytest
import torch
from torch import distributed as dist

from gtmn.model.baselines import BASELINES
from gtmn.recipe import Recipe
from gtmn.responder import Responder
from gtmn.training import Trainer, summed_over_workers
from tests.chats import chats, stored
from tests.models import CPU, PAPER_NETWORK, configured

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda")
NETWORKS = [{}, PAPER_NETWORK, *({"method": method} for method in BASELINES)]
BATCHES = [np.arange(32), np.arange(40, 47), np.arange(100, 148)]  # a graph, its replay, a larger one


@pytest.fixture(scope="module")
def folder(corpus_file, tmp_path_factory):
    return stored(corpus_file, configured(), tmp_path_factory.mktemp("prepared"))


def trainer_and_splits(folder, network, precision, device):
    recipe = Recipe(configured(network=network, training={"precision": precision, "epochs": 2}), 0.1)
    train, validation = recipe.splits(folder, "train", "validation")
    return Trainer(recipe.network(train), recipe.training, device), train, validation


def gradients(folder, network, precision, device):
    trainer, train, _ = trainer_and_splits(folder, network, precision, device)
    trainer.network.train()
    found = []
    for rows in BATCHES:
        trainer.backward(train, rows)
        found.append(torch.cat([weight.grad.flatten() for weight in trainer.network.parameters()]).cpu())
    return torch.stack(found)


def error(found, expected):
    return ((found - expected).norm(dim=1) / expected.norm(dim=1)).max()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("auto", 3e-2)])
@pytest.mark.parametrize("network", NETWORKS)
def test_gradients_equal_those_of_the_cpu(folder, monkeypatch, network, precision, tolerance):
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)  # kg-CVAE's noise differs by device
    assert error(gradients(folder, network, precision, GPU), gradients(folder, network, "fp32", CPU)) < tolerance


@pytest.mark.parametrize("network", NETWORKS[:2])
def test_a_step_never_waits_for_the_gpu(folder, network):
    trainer, train, validation = trainer_and_splits(folder, network, "auto", GPU)

    def watch(share):
        torch.cuda.set_sync_debug_mode("error" if 5 <= trainer.steps < 20 else "default")

    try:
        first = next(trainer.epochs(train, validation, on_step=watch))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert first["perplexity"] < 5


def test_a_checkpoint_carries_on(folder, tmp_path):
    (whole, *data), (resumed, *_) = (trainer_and_splits(folder, {}, "auto", GPU) for _ in range(2))
    epochs = whole.epochs(*data)
    next(epochs)
    whole.save(tmp_path)
    resumed.restore(tmp_path)
    assert next(resumed.epochs(*data))["perplexity"] == pytest.approx(next(epochs)["perplexity"], rel=0.02)


@pytest.mark.parametrize("options", [{}, {"temperature": 0.8, "top_k": 20}, {"explain": True, "steer": False}])
def test_responses_equal_those_of_the_cpu(model_folder, options):
    messages = [record["message"] for record in chats(100, seed=5)]
    said = [
        [
            result["responses"][0]["text"]
            for result in Responder.open(model_folder, device).respond_batch(messages, seed=0, **options)
        ]
        for device in ("cpu", "cuda")
    ]
    assert np.mean(np.equal(*said)) >= 0.99


def worker(rank, backend, workers, folder, out):
    torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group(backend, f"file://{out}/meeting", rank=rank, world_size=workers)
    assert summed_over_workers(torch.ones(1, device=GPU)) == [workers]
    torch.save(gradients(folder, {}, "fp32", GPU), out / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_workers_get_the_gradients_of_one(folder, tmp_path, monkeypatch, backend):
    """NCCL needs a GPU for each worker; gloo lets two share one."""
    workers = 2 if backend == "gloo" else min(2, torch.cuda.device_count())
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        monkeypatch.setenv(name, "lo")
    torch.multiprocessing.spawn(worker, (backend, workers, folder, tmp_path), nprocs=workers)
    assert error(torch.load(tmp_path / f"{workers - 1}.pt"), gradients(folder, {}, "fp32", CPU)) < 1e-3
