"""Choosing MMI-bidi's two weights by BLEU on validation messages, as Li et al. do."""

import itertools

import numpy as np
import torch

from gtmn.config import Decoding
from gtmn.data.split import Split
from gtmn.decoding.rounds import in_batches
from gtmn.model.baselines import MmiBidi
from gtmn.pairs import pad
from gtmn.scoring.ngrams import Bleu

_LAMBDAS = (0.25, 0.5, 1.0, 2.0)
_GAMMAS = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)


@torch.inference_mode()
def tune_reranking(network: MmiBidi, validation: Split, messages: int) -> None:
    batch = validation.batch(validation.sample(messages))
    order, beam, options = batch.order, network.reranks, Decoding.checked({"steer": False})
    grid = np.array(list(itertools.product(_LAMBDAS, _GAMMAS)))
    text = order.pairs(batch.responses).tokens
    references, winners = [], []
    for rows, searched in in_batches(network, order, options, beam, beam, np.arange(len(order))):
        for row, found in zip(rows, searched, strict=True):
            responses = pad(hypothesis.words for hypothesis in found[:beam])
            terms = network.terms(order[np.full(len(responses), row)].trimmed(), responses)
            totals = grid @ terms.T + [hypothesis.key for hypothesis in found[:beam]]
            winners.append(list(map(text, responses[totals.argmax(1)])))
            references.append(text(batch.responses[row]))
    best = np.argmax([Bleu(said, references).value for said in zip(*winners, strict=True)])
    network.weights.copy_(torch.from_numpy(grid[best]))
