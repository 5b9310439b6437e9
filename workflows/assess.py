"""The evaluate stage: test scores and sample responses, into MLflow and onto the terminal."""

import json
from collections.abc import Iterator

import numpy as np

from gtmn.data.preparation import annotate
from gtmn.data.split import Split, read_split
from gtmn.errors import UserError
from gtmn.evaluation import Asked, evaluate
from gtmn.responder import Responder
from gtmn.scoring.comparison import print_scores
from gtmn.scoring.response_files import write_responses
from gtmn.text import detokenize
from gtmn.training import keep_freed_memory
from gtmn.variables.base import as_text
from gtmn.variables.scheme import Scheme
from gtmn.workflows.console import say
from gtmn.workflows.storage import Place
from gtmn.workflows.tracking import Run

_SAMPLES = 50


def assess(
    responder: Responder,
    prepared: Place,
    messages: int,
    run: Run,
    vectors: str | None = "none",
    keep: Place | None = None,
) -> Split:
    """Returns the test split. `keep` is a folder for the responses."""
    keep_freed_memory()
    test = _test_split(prepared, responder.scheme)
    say(f"Evaluating on {min(messages, len(test)):,} test messages, under sampled meta-words")
    metrics, modes = evaluate(responder.model, test, messages, several=vectors != "none")
    scores = print_scores([asked.answers for asked in modes], vectors)
    print(f"Perplexity, given the true meta-word: {metrics['perplexity']:.2f}")
    if not np.isnan(metrics["true_response_of_10"]):
        print(f"True response picked out of 10: {metrics['true_response_of_10']:.1%}")
    run.log_metrics({f"test/{name}": value for name, value in (metrics | scores).items()})
    samples = json.dumps(_samples(modes[0], responder.scheme), indent=1, ensure_ascii=False)
    run.client.log_text(run.id, samples, "samples.json")
    if keep:
        with keep.filled() as local:
            for asked in modes:
                write_responses(asked.answers, local / f"{asked.answers.system}.jsonl")
        say(f"The responses are in {keep}")
    return test


def _test_split(prepared: Place, scheme: Scheme) -> Split:
    """Measured by the model's own variables, which need not be those that the data was prepared with."""
    with (prepared / "test").fetched() as folder:
        pairs = read_split(folder, ".").to_pandas()
    columns = [config.name for config in scheme.configs if config.column]
    if missing := [name for name in columns if name not in pairs]:
        raise UserError(f"the model needs the variable {missing[0]}; list it under `variables`")
    return Split.of(annotate(pairs.rename(columns={name: f"_{name}" for name in columns}), scheme), scheme)


def _text(words: list[str], scheme: Scheme) -> str:
    return detokenize(list(map(scheme.lexicon.spell, words)))


def _samples(asked: Asked, scheme: Scheme) -> list[dict]:
    order = asked.order
    pairs = order.pairs(asked.responses)[:_SAMPLES]
    return [
        {
            "message": _text(pairs.tokens(message), scheme),
            "response": _text(pairs.tokens(response), scheme),
            "requested": {v.name: v.value(goal) for v, goal in zip(scheme.variables, goals, strict=True)},
        }
        for message, response, goals in zip(pairs.messages, pairs.responses, order.goals, strict=False)
    ]


def showcase(responder: Responder, test: Split) -> Iterator[str]:
    """One held-out message, answered under each variable's example values."""
    scheme = responder.scheme
    order = test.batch(test.sample(1000)).order
    lengths = np.count_nonzero(order.messages, axis=1)
    is_known = order.words.response_id[order.messages] == order.messages
    last = order.words.text[order.messages[np.arange(len(order)), lengths - 1]]
    suits = order.copy_sources.any(1) * 1 + is_known.all(1) + (last == "?") + (abs(lengths - 7) <= 2)
    message = _text(order.pairs(order.messages).tokens(order.messages[suits.argmax()]), scheme)
    orders = [{}, *({v.name: value} for v in scheme.variables for value in v.examples or v.levels[:2])]
    yield f"\n{message}"
    for controls, result in zip(
        orders, responder.respond_batch([message] * len(orders), orders, seed=0), strict=True
    ):
        if result["responses"]:
            ordered = " ".join(f"{name}={as_text(value)}" for name, value in controls.items()) or "(no controls)"
            yield f"  {ordered:<28}{result['responses'][0]['text']}"
