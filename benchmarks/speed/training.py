"""Training, through `gtmn train`. Its checkpoints tell how far it has come, so it can be stopped early."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import time
from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import psutil
import torch
from safetensors.torch import load_file

from benchmarks.speed.setup import PAPER_NETWORK, PAPER_SIZE, Bench
from benchmarks.watch import memory
from gtmn.recipe import Recipe
from gtmn.training import PROGRESS, perplexity
from gtmn.workflows.settings import resolve

_PEER_STEPS = 8
_PEER_SECONDS = 1200
_CHECKPOINTS_SCORED = 3
_LAMBDA = 0.1  # of the trainings that are cut short, and deleted


def _checkpoints(bench: Bench, settings: Sequence[str]) -> Generator[tuple[Path, dict[str, Any]]]:
    """Each checkpoint of a new training, with its progress, the command's seconds and its workers' peak memory."""
    weight = 0.0 if "variables=[]" in settings else _LAMBDA
    own = [*settings, "cluster.checkpoint_minutes=0", f"training.state_loss_weight={weight}"]
    pattern = f"runs/*/training/*/lambda-{weight}"
    others, seen, peak, started = set(bench.folder.glob(pattern)), set[Path](), 0, time.monotonic()
    command = psutil.Popen(bench.command("train", own), cwd=bench.folder, stderr=subprocess.DEVNULL)
    try:
        while command.poll() is None:
            time.sleep(1)
            with contextlib.suppress(psutil.Error):
                workers = [
                    child for child in command.children(True) if "RayTrainWorker" in " ".join(child.cmdline())
                ]
                peak = max(peak, sum(map(memory, workers)))
            for file in set(bench.folder.glob(f"{pattern}/*/{PROGRESS}")) - seen:
                if file.parents[1] not in others and file.parent.name in _committed(file.parents[1]):
                    seen.add(file)
                    yield (
                        file.parent,
                        json.loads(file.read_text()) | {"wall": time.monotonic() - started, "peak": peak},
                    )
    finally:
        command.terminate()
        command.wait()
        for folder in set(bench.folder.glob(pattern)) - others:
            shutil.rmtree(folder)


def _committed(folder: Path) -> str:
    return "".join(file.read_text() for file in folder.glob("checkpoint_manager_snapshot.json"))


def _tokens_per_second(bench: Bench, name: str, settings: Sequence[str]) -> float:
    """Over the first 50 steps."""
    with contextlib.closing(_checkpoints(bench, settings)) as checkpoints:
        _, progress = next(checkpoints)
    print(f"  ({name}: peak {progress['peak'] / 1e9:.1f} GB in the workers)", flush=True)
    _, tokens, _, seconds = progress["totals"]
    return tokens / seconds


def _matmul_limit(dtype: torch.dtype) -> float:
    square, seconds = torch.randn(2048, 2048, dtype=dtype), []
    for _ in range(8):
        started = time.perf_counter()
        square @ square
        seconds.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(seconds) / 1e9


def throughput(bench: Bench) -> None:
    dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    print(f"Matmul in {dtype}: {_matmul_limit(dtype):.0f} GFLOP/s")
    networks = {"paper's network": PAPER_NETWORK, "default network": []}
    sides = {name: partial(_tokens_per_second, bench, name, settings) for name, settings in networks.items()}
    bench.in_turn(
        "Training, target tokens/s", {"OpenNMT-py": lambda: median(bench.peer.train(_PEER_STEPS)[0]), **sides}
    )


def scaling(bench: Bench) -> None:
    """Ray is told of as many cores as there are workers, so each has one thread."""

    def with_workers(count: int) -> float:
        with mock.patch.dict(os.environ, RAY_OVERRIDE_RESOURCES=json.dumps({"CPU": count})):
            return _tokens_per_second(bench, f"{count} worker(s)", [f"cluster.workers={count}"])

    sides = {"one worker": partial(with_workers, 1), "two workers": partial(with_workers, 2)}
    bench.in_turn("Training the default network, target tokens/s", sides)


def convergence(bench: Bench) -> None:
    """Neither has a meta-word. gtmn's time includes starting Ray; the peer's is only that of its steps."""
    seconds_a_step = bench.peer.train(_PEER_STEPS)[1] / _PEER_STEPS
    rates, peer_seconds, to_reach = bench.peer.train(round(_PEER_SECONDS / seconds_a_step), validate=True)
    print(f"OpenNMT-py: perplexity {to_reach:.1f} after {peer_seconds:.0f} s, at {median(rates):.0f} tokens/s")
    settings, reached = ["variables=[]"], []
    prepared = bench.made_by("prepare", settings)
    with contextlib.closing(_checkpoints(bench, settings)) as checkpoints:
        for folder, progress in itertools.islice(checkpoints, _CHECKPOINTS_SCORED):
            weights = {name: own.clone() for name, own in load_file(folder / "last.safetensors").items()}
            reached.append((progress["wall"], weights))
    recipe = Recipe(resolve("laptop", [], [*PAPER_SIZE, *settings]), 0.0)
    (validation,) = recipe.splits(prepared, "validation")
    network = recipe.network(validation)
    for seconds, weights in reached:
        network.load_state_dict(weights)
        ours = perplexity(network, validation)
        print(f"gtmn: perplexity {ours:.1f} after {seconds:.0f} s, {peer_seconds / seconds:.1f}x less", flush=True)
