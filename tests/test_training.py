import numpy as np
import pytest
import torch
from torch import distributed as dist

from gtmn.errors import UserError
from gtmn.training import Trainer, is_finished, perplexity
from tests.chats import prepared
from tests.models import CPU, configured, scrambled, untrained

GLOBAL_BATCHES = [np.arange(16), np.arange(20, 27), np.array([3])]  # even, odd, and fewer rows than workers


def gradients(scheme, splits):
    config = configured()
    trainer = Trainer(scrambled(untrained(config, scheme).generator), config.training, CPU)
    found = []
    for rows in GLOBAL_BATCHES:
        trainer.backward(splits["train"], rows)
        found.append({name: weight.grad.clone() for name, weight in trainer.network.named_parameters()})
    return found, perplexity(trainer.network, splits["validation"], 16)


def worker(rank, corpus_file, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    torch.save(gradients(*prepared(corpus_file, configured())), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_workers_get_the_gradients_of_one(corpus_file, scheme, splits, tmp_path, monkeypatch):
    tokens = splits["train"].texts.lengths[1]
    assert all(tokens[rows[::2]].sum() != tokens[rows[1::2]].sum() for rows in GLOBAL_BATCHES)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (corpus_file, tmp_path), nprocs=2)
    expected = gradients(scheme, splits)
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("optimizer", ["adamw", "adadelta"])
def test_two_epochs_and_two_more_equal_four(scheme, splits, tmp_path, optimizer):
    config = configured(network={"dropout": 0.2}, training={"optimizer": optimizer})
    data = splits["test"], splits["validation"]
    whole, first, second = (Trainer(untrained(config, scheme).generator, config.training, CPU) for _ in range(3))
    list(whole.epochs(*data))
    next(metrics for metrics in first.epochs(*data) if metrics["epoch"] == 2)
    first.save(tmp_path)
    second.restore(tmp_path)
    assert [metrics["epoch"] for metrics in second.epochs(*data)] == [3, 4]
    torch.testing.assert_close(second.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


def test_a_checkpoint_within_an_epoch_carries_on_exactly(scheme, splits, tmp_path):
    config = configured(network={"dropout": 0.2}, training={"epochs": 2, "min_steps": 60})
    data = splits["test"], splits["validation"]
    whole, resumed = (Trainer(untrained(config, scheme).generator, config.training, CPU) for _ in range(2))

    def save_once():
        if (len(whole.history), whole.steps) == (0, 50):
            whole.save(tmp_path)

    list(whole.epochs(*data, on_pause=save_once))
    resumed.restore(tmp_path)
    steps = []
    list(resumed.epochs(*data, on_step=lambda share: steps.append(resumed.steps)))
    assert steps[0] == 51
    assert [own["train_nll"] for own in resumed.history] == [own["train_nll"] for own in whole.history]
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("minutes", "pauses"), [(0, 2), (60, 0)])
def test_an_epoch_pauses_only_when_it_is_due(scheme, splits, minutes, pauses):
    config = configured(training={"epochs": 1, "min_steps": 60})
    trainer, steps = Trainer(untrained(config, scheme).generator, config.training, CPU), []
    data = splits["test"], splits["validation"]
    list(trainer.epochs(*data, on_pause=lambda: steps.append(trainer.steps), pause_minutes=minutes))
    assert len(steps) == pauses


def test_training_stops_after_two_epochs_without_gain():
    config = configured(training={"epochs": 10}).training
    history = [{"epoch": epoch, "perplexity": value} for epoch, value in enumerate([9, 7, 8, 6, 6.5, 7], 1)]
    assert [is_finished(history[:epochs], config) for epochs in range(7)] == [False] * 6 + [True]


def test_data_order_follows_from_seed_and_epoch(splits):
    train = splits["train"]
    first, again, later, other = (np.hstack(train.epoch(32, 1, *key)) for key in [(0, 0), (0, 0), (0, 1), (1, 0)])
    assert sorted(first) == list(range(len(train)))
    assert (first == again).all() and (first != later).any() and (first != other).any()


def test_divergence_is_an_error(scheme, splits):
    config = configured(training={"learning_rate": 1e30})
    trainer = Trainer(untrained(config, scheme).generator, config.training, CPU)
    with pytest.raises(UserError, match="diverged"):
        list(trainer.epochs(splits["test"], splits["validation"]))


@pytest.mark.parametrize(("output", "mixed"), [("banded", "bf16"), ("full", "auto")])
def test_mixed_precision_learns_as_fp32_does(scheme, splits, monkeypatch, output, mixed):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})  # elsewhere it is emulated
    monkeypatch.setattr("gtmn.model.products._LARGE", 1)
    reached = []
    for precision in ("fp32", mixed):
        config = configured(network={"output": output}, training={"precision": precision, "epochs": 2})
        trainer = Trainer(untrained(config, scheme).generator, config.training, CPU)
        reached.append(list(trainer.epochs(splits["test"], splits["validation"]))[-1]["perplexity"])
    assert reached[0] != reached[1]
    assert reached[1] == pytest.approx(reached[0], rel=0.1)
