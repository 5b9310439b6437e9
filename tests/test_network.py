import itertools

import numpy as np
import pytest
import torch

from gtmn.config import Decoding
from gtmn.data.split import Batch
from gtmn.decoding.choices import reach_of
from gtmn.evaluation import best_responses
from gtmn.model.dropout import Dropout
from gtmn.model.inherit import inherit
from tests import equations
from tests.chats import chats, prepared, write_lines
from tests.models import PAPER_NETWORK, configured, scrambled, untrained

NETWORKS = [{}, PAPER_NETWORK, {"memory_size": 0}]


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    """A vocabulary large enough for several bands."""
    path = write_lines(tmp_path_factory.mktemp("wordy") / "chats.jsonl", chats(2500))
    scheme, splits = prepared(path, configured(data={"min_count": 1, "vocabulary": 500}))
    return scheme, splits["train"]


def test_loss_and_gradients_equal_the_literal_equations(scheme, splits):
    config = configured(network=PAPER_NETWORK, training={"state_loss_weight": 0.3})
    network = scrambled(untrained(config, scheme).generator).double()
    batch = splits["train"].batch(np.arange(12))
    pairs = batch.order.pairs(batch.responses)
    assert len(set(pairs.lengths)) > 3 and batch.order.goals[:, 3].any()

    nll = state_loss = 0
    for message, response, goals in zip(pairs.messages, pairs.responses, batch.order.goals, strict=True):
        meta_word = {v.name: v.value(goal) for v, goal in zip(scheme.variables, goals, strict=True)}
        own = equations.losses(network, scheme, pairs.tokens(message), pairs.tokens(response), meta_word)
        nll, state_loss = nll + own[0], state_loss + own[1]
    loss = network(batch)

    close = {"rtol": 1e-5, "atol": 1e-5}  # goals are stored in float32
    torch.testing.assert_close((loss.nll, loss.regulariser), (nll, state_loss), **close)
    weights = list(network.parameters())
    expected = torch.autograd.grad(nll + 0.3 * state_loss, weights)
    assert all(gradient.abs().max() > 1e-3 for gradient in expected)
    torch.testing.assert_close(torch.autograd.grad(loss.objective, weights), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("settings", NETWORKS)
@torch.no_grad()
def test_decoding_steps_are_distributions_that_agree_with_training(wordy, settings):
    scheme, train = wordy
    network = scrambled(untrained(configured(network=settings), scheme).generator)
    batch = train.batch(np.arange(60))
    order, size = batch.order, len(scheme.lexicon.response_words)
    framed = np.pad(batch.responses, ((0, 0), (1, 1)))
    needed = order.tokens_needed(batch.responses)
    assert (framed >= size).any() and ((framed > 256) & (framed < size)).any()

    source, state = network.start(order)
    totals = np.zeros(len(batch))
    for step, (previous, word) in enumerate(itertools.pairwise(framed.T)):
        log_probs, state = network.step(order, source, state, previous, needed[:, step], size)
        torch.testing.assert_close(log_probs.exp().sum(1), torch.ones(len(batch)))
        copied = size + (order.messages == word[:, None]).argmax(1)
        column = np.where(word < size, word, size - 1 if settings is PAPER_NETWORK else copied)
        totals += log_probs[range(len(batch)), column].numpy() * ((previous > 0) | (step == 0))
    np.testing.assert_allclose(totals, network.log_likelihoods(batch), rtol=1e-4)


@pytest.mark.parametrize("settings", NETWORKS[:2])
def test_packed_weights_and_the_shortlist_change_no_response(wordy, monkeypatch, settings):
    scheme, train = wordy
    network = scrambled(untrained(configured(network=settings), scheme).generator)
    network.half().float()  # packing rounds the weights so
    order, options = train.batch(np.arange(30)).order, Decoding()
    plain = best_responses(network, order, options)
    monkeypatch.setattr("gtmn.model.products._LARGE", 1)
    monkeypatch.setattr("gtmn.decoding.choices._ALWAYS_IN_REACH", 60)
    assert (reach_of(order, 500, options) < 256).any()
    network.pack_for_decoding()
    assert np.array_equal(best_responses(network, order, options), plain)
    assert network.gru.weight_hh.packed is not None


@pytest.mark.parametrize("settings", NETWORKS)
def test_every_weight_gets_a_gradient_as_ddp_requires(wordy, settings):
    scheme, train = wordy
    for network in untrained(configured(network=settings), scheme).networks.values():
        network(train.batch(np.arange(1))).objective.backward()
        assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(1001, 103))
    assert (dropped == 0).float().mean(0).sub(0.3).abs().max() < 0.06
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_a_pair_scores_the_same_alone_and_in_a_batch(model, splits):
    batch = splits["test"].batch(np.arange(20))
    alone = [model.generator.log_likelihoods(splits["test"].batch(np.array([row])))[0] for row in range(20)]
    np.testing.assert_allclose(model.generator.log_likelihoods(batch), alone, atol=1e-4)


def test_fine_tuning_starts_from_what_the_base_knows(model, tmp_path):
    records = [record | {"response": record["response"] + " Cheers"} for record in chats(300, seed=1)]
    config = configured(variables=[*model.scheme.names, {"name": "mood", "column": "mood"}])
    scheme, _ = prepared(write_lines(tmp_path / "more.jsonl", records), config, model.scheme)
    assert set(scheme.lexicon.response_words) == {*model.scheme.lexicon.response_words, "cheers"}
    tuned = untrained(config, scheme).generator

    def score(network, own):
        pairs = own.pairs([["have", "you", "been", "to", "zork", "?"]], [["i", "love", "zork", "."]])
        meta_word = own.measure(pairs)[0] | {"mood": "glad"}
        goals = np.array([[v.goals([meta_word[v.name]])[0] for v in own.variables]])
        return network.log_likelihoods(Batch(own.order(pairs, goals), pairs.responses))[0]

    before = score(tuned, scheme)
    inherit(tuned, model.generator)
    assert before < -10
    assert score(tuned, scheme) == pytest.approx(score(model.generator, model.scheme), abs=1)
