from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from gtmn.config import Decoding
from gtmn.decoding.search import search
from gtmn.errors import UserError
from gtmn.evaluation import best_responses, unsteered_expression
from gtmn.experiments import run_experiments
from gtmn.model.baselines import BASELINES, require_fitting
from gtmn.model.folder import Model
from gtmn.pairs import pad
from gtmn.responder import Responder
from gtmn.training import Trainer
from tests.chats import stored
from tests.models import CPU, configured, scrambled, untrained

UNSTEERED = Decoding(steer=False)


@pytest.fixture(scope="module")
def experiments(corpus_file, tmp_path_factory):
    """The results by system, the whole results, and each system's model."""
    config = configured(
        training={"epochs": 2}, predictor={"epochs": 1}, sweep={"lambdas": [0.0], "messages": 20}, test_messages=40
    )
    folder, weights, models = stored(corpus_file, config, tmp_path_factory.mktemp("prepared")), {}, {}

    def train(recipe):
        train, validation = recipe.splits(folder, "train", "validation")
        trainer = Trainer(recipe.network(train), recipe.training, CPU)
        history = list(trainer.epochs(train, validation))
        weights[recipe.name] = trainer.best_weights
        return history

    def answer(row):
        def weights_of(recipe):
            return weights[recipe.name]

        (validation,) = row.generator.splits(folder, "validation")
        models[row.system] = row.generator.model(row.predictor, weights_of, validation)
        return row.answers(folder, weights_of, "cpu")

    results = run_experiments(config, lambda own: list(map(train, own)), lambda rows: list(map(answer, rows)))
    return {answers.system: answers for answers in results.systems}, results, models


def test_all_systems_answer_the_same_messages_and_table_5_adds_one_variable_a_row(experiments):
    systems, results, _ = experiments
    assert set(BASELINES) | {"gtmes2s", "gtmes2s-no-su", "default"} < set(systems)
    assert len({tuple(answers.messages) for answers in systems.values()}) == 1
    assert [len(variables) for variables, _ in results.perplexities] == [0, 1, 2, 3, 4, 5]
    assert results.perplexities[-1][1] < results.perplexities[0][1]
    assert [trace.variable for trace in systems["gtmes2s"].traces] == ["multiple_utterances", "copy_ratio"]


def test_each_baselines_own_mechanism_works(experiments, splits):
    systems, _, models = experiments
    assert unsteered_expression(models["ct"].generator, splits["test"], 100)["met/act"] > 0.9
    assert systems["kg-cvae"].checks["KL per response, nats"] > 0.5
    specificity = systems["sc-seq2seq"].checks
    assert specificity["specificity when 1.0 is ordered"] > specificity["specificity when 0.1 is ordered"] + 0.1
    assert systems["mmi-bidi"].checks["share of winners that reranking changes"] > 0


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_is_saved_opened_and_asked_like_any_model(experiments, tmp_path, method):
    model = experiments[2][method]
    model.save(tmp_path)
    result = Responder.open(tmp_path, "cpu").respond("Have you been to Zork?", n=2, seed=0)
    assert result == Responder(model).respond("Have you been to Zork?", n=2, seed=0)
    assert len({response["text"] for response in result["responses"]}) == 2
    assert type(Model.load(tmp_path).generator) is BASELINES[method]


@torch.no_grad()
def test_mmi_picks_the_best_of_its_beam_by_both_directions(experiments, splits):
    network, order = experiments[2]["mmi-bidi"].generator, splits["test"].batch(np.arange(1)).order
    order = replace(order, variables=[], goals=order.goals[:, :0])
    (found,) = search(network, order, UNSTEERED, 200, 200)
    weight, per_word = network.weights.tolist()

    def objective(hypothesis):
        backwards = network._reversed(order, pad([hypothesis.words]))
        return (
            hypothesis.score
            + weight * network.reverse.log_likelihoods(backwards)[0]
            + per_word * len(hypothesis.words)
        )

    assert tuple(best_responses(network, order, UNSTEERED)[0]) == max(found[:200], key=objective).words


def test_the_kl_term_equals_that_of_torch_distributions(scheme, splits):
    own = scheme.subset(["act"])
    network = scrambled(untrained(configured(network={"method": "kg-cvae"}), own).generator).double()
    batch, seen = splits["train"].batch(np.arange(8)), {}
    batch = replace(batch, order=replace(batch.order, variables=own.variables, goals=batch.order.goals[:, 1:2]))
    for name in ("recognition", "prior"):
        getattr(network, name).register_forward_hook(lambda _, __, output, name=name: seen.update({name: output}))
    loss = network(batch)
    normals = [
        Normal(mean, (log_variance / 2).exp())
        for mean, log_variance in (seen[n].chunk(2, 1) for n in ("recognition", "prior"))
    ]
    assert loss.regulariser.item() == pytest.approx(kl_divergence(*normals).sum().item(), rel=1e-4)


def test_variables_that_a_baseline_cannot_use_are_refused(scheme):
    with pytest.raises(UserError, match="sc-seq2seq takes one numeric variable"):
        require_fitting(scheme.variables, configured(network={"method": "sc-seq2seq"}).network)
