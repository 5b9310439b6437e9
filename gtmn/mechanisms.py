"""Evidence that a method's own mechanism works. A baseline whose mechanism is dead is no baseline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from gtmn.config import Decoding
from gtmn.data.split import Batch, Split
from gtmn.decoding.rounds import in_batches
from gtmn.evaluation import Asked, best_responses
from gtmn.model.baselines import KgCvae, MmiBidi, ScSeq2Seq
from gtmn.model.folder import Model
from gtmn.model.network import Gtmes2s
from gtmn.scoring.answers import Trace

_MESSAGES = 200
_READABLE_LENGTHS = (8, 14)


@torch.inference_mode()
def mechanism_checks(model: Model, test: Split, asked: Asked) -> dict[str, float]:
    network, order, options = model.generator, asked.order[:_MESSAGES], Decoding.checked({"steer": False})
    checks = {}
    if several := asked.answers.several_responses:
        checks["different responses among 10"] = float(np.mean([len(set(own)) for own in several]))
    if isinstance(network, KgCvae):
        batch = test.batch(test.sample(_MESSAGES))
        checks["KL per response, nats"] = float(network(batch).regulariser) / len(batch)
    if isinstance(network, ScSeq2Seq):
        for goal in (0.1, 0.5, 1.0):
            said = best_responses(network, replace(order, goals=np.full_like(order.goals, goal)), options)
            measured = np.array(order.variables[0].measure_all(order.pairs(said)), float)
            checks[f"{order.variables[0].name} when {goal} is ordered"] = float(measured.mean())
    if isinstance(network, MmiBidi):
        changed = [
            found[0].words != tuple(np.trim_zeros(asked.responses[row]))
            for rows, searched in in_batches(network, order, options, network.reranks, 1, np.arange(len(order)))
            for row, found in zip(rows, searched, strict=True)
        ]
        checks["share of winners that reranking changes"] = float(np.mean(changed))
        checks |= zip(("lambda", "gamma"), network.weights.tolist(), strict=True)
    return checks


@torch.inference_mode()
def traces(network: Gtmes2s, asked: Asked, names: Sequence[str]) -> list[Trace]:
    """Figure 2, for the first message whose order, whatever the response, asks for something of each variable."""
    order, found = asked.order, []
    shortest, longest = _READABLE_LENGTHS
    readable = (order.length_range[1] >= shortest) & (order.length_range[1] <= longest)
    for cell, variable in enumerate(order.variables if network.memory else ()):
        asks = (order.goal(variable) > 0) & ~order.impossible()[:, cell]
        if variable.name in names and asks.any():
            rows = np.argmax(asks * (1 + readable), keepdims=True)
            (distances,) = network.goal_distances(Batch(order[rows].trimmed(), asked.responses[rows]))
            message, tokens = asked.answers.messages[rows[0]], asked.answers.responses[rows[0]].split()
            found.append(
                Trace(variable=variable.name, message=message, tokens=tokens, distances=distances[:, cell].tolist())
            )
    return found
