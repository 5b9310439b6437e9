"""Scoring a model on a held-out split."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from gtmn.config import Decoding
from gtmn.data.split import Batch, Split
from gtmn.decoding.rounds import decode
from gtmn.metrics import bleu, commonest_share, distinct, expression
from gtmn.model.folder import Model
from gtmn.model.network import Gtmes2s
from gtmn.pairs import pad
from gtmn.training import Metrics, perplexity, rank_and_workers, summed_over_workers
from gtmn.variables.order import Order

_CHOICES = 10


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    order: Order  # the messages, with the meta-words sampled for them
    responses: dict[str, np.ndarray]  # steered and unsteered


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
    """Fill the open goals of `order` from the model's predictor."""
    if not model.predictor:
        return order
    chances = np.random.default_rng(seed).uniform(1e-6, 1 - 1e-6, order.goals.shape)
    parts = np.array_split(np.arange(len(order)), len(order) // 512 + 1)
    return replace(order, goals=np.vstack([model.predictor.sample(order[p], chances[p]).goals for p in parts]))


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


def evaluate(model: Model, split: Split, messages: int) -> Evaluation:
    """The paper's protocol: one meta-word sampled for each message, and the top response of beam 5."""
    batch = split.batch(split.sample(messages))
    order = with_sampled_goals(model, left_open(batch.order))
    pairs = order.pairs(batch.responses)
    references = list(map(pairs.tokens, batch.responses))
    metrics = {
        "messages": float(len(batch)),
        "perplexity": perplexity(model.generator, split),
        "true_response_of_10": true_response_picked(model.generator, batch),
    }
    responses = {}
    for mode, steer in (("steered", True), ("unsteered", False)):
        responses[mode] = best_responses(model.generator, order, Decoding.checked({"steer": steer}))
        texts = list(map(pairs.tokens, responses[mode]))
        scores = expression(order, responses[mode]) | {
            "bleu": bleu(texts, references),
            "distinct_1": distinct(texts, 1),
            "distinct_2": distinct(texts, 2),
            "commonest_response": commonest_share(texts),
        }
        metrics |= {f"{mode}/{name}": value for name, value in scores.items()}
    return Evaluation(metrics, order, responses)
