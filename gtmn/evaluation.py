"""Scoring a model on a held-out split."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from gtmn.config import Decoding
from gtmn.data.split import Batch, Split
from gtmn.decoding.rounds import decode
from gtmn.metrics import commonest_share, expression
from gtmn.model.baselines import ScSeq2Seq
from gtmn.model.folder import Model
from gtmn.model.network import Gtmes2s
from gtmn.pairs import pad
from gtmn.scoring.answers import Answers
from gtmn.training import Metrics, perplexity, rank_and_workers, summed_over_workers
from gtmn.variables.order import Order

_CHOICES = _TEN = 10


@dataclass(frozen=True)
class Asked:
    answers: Answers
    order: Order  # the messages, with the meta-words sampled for them
    responses: np.ndarray


def best_responses(network: Gtmes2s, order: Order, options: Decoding) -> np.ndarray:
    return pad(picks[0][1].words for picks in decode(network.eval(), order, options))


def unsteered_expression(network: Gtmes2s, validation: Split, messages: int) -> Metrics:
    """What the network does by itself: greedy decoding under the true meta-words, shared among the workers."""
    variables = validation.scheme.variables
    if not any(variable.measurable for variable in variables):
        return {"expression": 1.0}
    rank, workers = rank_and_workers()
    sample = validation.sample(messages)
    hits = torch.zeros(len(variables), device=network.embedding.weight.device)
    if len(rows := sample[rank::workers]):
        order = validation.batch(rows).order
        met = order.met(best_responses(network, order, Decoding.checked({"beam": 1, "steer": False})))
        hits += torch.from_numpy(met.sum(0)).to(hits.device)
    counts = zip(variables, summed_over_workers(hits), strict=True)
    shares = {f"met/{variable.name}": count / len(sample) for variable, count in counts if variable.measurable}
    return shares | {"expression": float(np.mean(list(shares.values())))}


@torch.inference_mode()
def with_sampled_goals(model: Model, order: Order, seed: int = 0) -> Order:
    """`Model.sample`, a part at a time."""
    chances = model.chances(np.random.default_rng(seed), len(order))
    parts = [model.sample(order[p], chances[p]) for p in np.array_split(range(len(order)), len(order) // 512 + 1)]
    noise = [part.noise for part in parts if part.noise is not None]
    return replace(
        order, goals=np.vstack([part.goals for part in parts]), noise=np.vstack(noise) if noise else None
    )


def left_open(order: Order) -> Order:
    return replace(order, goals=np.full_like(order.goals, np.nan))


@torch.inference_mode()
def true_response_picked(network: Gtmes2s, batch: Batch) -> float:
    """How often a message picks its own response out of ten, on pairs with no copied word. Chance is 0.1.

    Each response is scored under its own meta-word, relative to its mean probability under the ten messages.
    Otherwise the shortest would always win.
    """
    order, responses = batch.order, batch.responses
    rows = np.flatnonzero(~order.pairs(responses).copies().any(1))
    hits = []
    for group in rows[: len(rows) - len(rows) % _CHOICES].reshape(-1, _CHOICES):
        asked, said = np.repeat(group, _CHOICES), np.tile(group, _CHOICES)
        crossed = replace(order, messages=order.messages[asked], goals=order.goals[said]).trimmed()
        scores = network.log_likelihoods(Batch(crossed, responses[said])).reshape(_CHOICES, _CHOICES)
        hits.append((scores - np.logaddexp.reduce(scores, 0)).argmax(1) == np.arange(_CHOICES))
    return float(np.mean(hits)) if hits else float("nan")


def _texts(order: Order, rows: np.ndarray) -> list[str]:
    return list(map(" ".join, map(order.pairs(rows).tokens, rows)))


def ask(system: str, model: Model, split: Split, messages: int, options: Decoding, several: int = 0) -> Asked:
    """The paper's protocol: one meta-word sampled for each message, and the top response.

    Up to `several` messages with several references get ten responses each.
    """
    batch = split.batch(split.sample(messages))
    order = with_sampled_goals(model, left_open(batch.order))
    responses = best_responses(model.generator, order, options)
    groups = split.sharing_a_message(several)
    firsts = np.array([rows[0] for rows in groups])
    answers = Answers(
        system=system,
        messages=_texts(order, order.messages),
        references=_texts(order, batch.responses),
        responses=_texts(order, responses),
        several_references=[_texts(order, split.batch(rows).responses) for rows in groups],
        several_responses=_ten_each(model, left_open(split.batch(firsts).order), options) if groups else [],
        **expression(order, responses),
    )
    return Asked(answers, order, responses)


def _ten_each(model: Model, order: Order, options: Decoding) -> list[list[str]]:
    """The top response to each of ten draws or, where there is nothing to draw, the ten best."""
    network, count = model.generator, len(order)
    if not order.variables:
        found = decode(network, order, options.model_copy(update={"n_best": True, "beam": _TEN}), [_TEN] * count)
        return [_texts(order, pad(pick.words for _, pick in picks)) for picks in found]
    order = order[np.repeat(np.arange(count), _TEN)]
    if isinstance(network, ScSeq2Seq):
        order = replace(order, goals=np.tile(np.linspace(0.1, 1, _TEN, dtype=np.float32), count)[:, None])
    texts = _texts(order, best_responses(network, with_sampled_goals(model, order, seed=1), options))
    return [texts[start : start + _TEN] for start in range(0, len(texts), _TEN)]


def evaluate(model: Model, split: Split, messages: int, several: bool = False) -> tuple[Metrics, list[Asked]]:
    """What only the model can tell, and its answers with and without steering."""
    modes = [
        ask(mode, model, split, messages, Decoding.checked({"steer": steer}), several * messages // _TEN)
        for mode, steer in (("steered", True), ("unsteered", False))
    ]
    metrics = {
        "messages": float(len(modes[0].order)),
        "perplexity": perplexity(model.generator, split),
        "true_response_of_10": true_response_picked(model.generator, split.batch(split.sample(messages))),
    }
    for answers in (asked.answers for asked in modes):
        metrics[f"{answers.system}/commonest_response"] = commonest_share(answers.responses)
    return metrics, modes
