"""Decoding beside the peer at equal length, the endpoint, and starting up."""

import asyncio
import subprocess
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.load import served_rate
from benchmarks.speed.setup import GTMN, PAPER_NETWORK, PAPER_SIZE, Bench
from gtmn.data.split import read_split
from gtmn.model.folder import About, Model
from gtmn.responder import Responder
from gtmn.variables.scheme import Scheme
from gtmn.workflows.settings import resolve

_STEPS = 14  # 13 tokens and the end
_IN_BATCHES, _ONE_BY_ONE = 320, 40


def _messages(bench: Bench, count: int) -> list[str]:
    messages = sorted(set(read_split(bench.prepared, "test")["message"].to_pylist()))
    return np.random.default_rng(0).permutation(messages)[:count].tolist()


def _per_second(count: int, work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def _paper_network(bench: Bench) -> Responder:
    """Untrained, and made to run for exactly the peer's steps."""
    config, scheme = resolve("laptop", [], [*PAPER_SIZE, *PAPER_NETWORK]), Scheme.load(bench.prepared)
    scheme.max_tokens = _STEPS - 1
    model = Model.untrained(About(network=config.network, predictor=config.predictor), scheme)
    with torch.no_grad():
        model.generator.get_parameter("output.words.bias")[0] = -1000
    model.save(bench.folder / "paper-network")
    return Responder.open(bench.folder / "paper-network", "cpu")


def decoding(bench: Bench) -> None:
    messages, default = _messages(bench, _IN_BATCHES), Responder.open(bench.model, "cpu")
    ours = {
        "paper's network": partial(_paper_network(bench).respond_batch, seed=0, steer=False, no_repeat=0),
        "default model, steered": partial(default.respond_batch, controls={"length": _STEPS - 1}, seed=0),
    }
    if not (bench.peer.folder / "model.pt").exists():
        bench.peer.train(1)

    def rate(respond: Callable, batches: list[list[str]]) -> float:
        respond(batches[0][:32])
        return _per_second(sum(map(len, batches)), lambda: list(map(respond, batches)))

    for title, batch, batches in (
        ("in batches", 32, [messages]),
        ("one by one", 1, [[own] for own in messages[:_ONE_BY_ONE]]),
    ):
        peer = partial(bench.peer.responses_per_second, [own for part in batches for own in part], batch, _STEPS)
        sides = {name: partial(rate, respond, batches) for name, respond in ours.items()}
        bench.in_turn(f"Beam 5, {title}, responses/s", {"OpenNMT-py": peer, **sides})

    def top(responder: Responder) -> list[dict]:
        return [result["responses"][0] for result in responder.respond_batch(_messages(bench, 1000), seed=0)]

    fast = top(default)
    with mock.patch("gtmn.decoding.rounds.reach_of", lambda order, words, _: np.full(len(order), words)):
        exact = top(Responder(Model.load(bench.model)))
    same = np.mean([one["text"] == other["text"] for one, other in zip(fast, exact, strict=True)])
    met = [np.mean([not own["unmet"] for own in said]) for said in (fast, exact)]
    print(f"With all words and fp32 weights, {same:.1%} are the same. Orders met: {met[0]:.1%}, exact {met[1]:.1%}")


def endpoint(bench: Bench) -> None:
    messages, responder = _messages(bench, 512), Responder.open(bench.model, "cpu")

    def in_batches(size: int) -> float:
        batches = [messages[start : start + size] for start in range(0, len(messages), size)]
        return _per_second(len(messages), lambda: list(map(responder.respond_batch, batches)))

    sides: dict[str, Callable[[], float]] = {
        "in this process, 32 at a time": partial(in_batches, 32),
        "in this process, all at once": partial(in_batches, len(messages)),
        "HTTP": lambda: asyncio.run(served_rate(bench.model, messages, clients=32, seconds=20)),
    }
    bench.in_turn("The default model, responses/s to 32 clients", sides)


def start(bench: Bench) -> None:
    def seconds(*arguments: str) -> float:
        return 1 / _per_second(1, lambda: subprocess.run([*GTMN, *arguments], check=True, capture_output=True))

    generate = partial(seconds, "generate", "How was your day?", "--model", str(bench.model))
    bench.in_turn(
        "From a new process, seconds", {"gtmn --help": partial(seconds, "--help"), "gtmn generate": generate}
    )
