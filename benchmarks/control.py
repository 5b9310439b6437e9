"""How well models obey, and at what price in quality. All answer through `Responder`, as they do for users.

    python -m benchmarks.control PREPARED SWDA.zip NAME=MODEL_FOLDER...

The first model's predictor serves them all, so that only the generators differ. A refused order is a miss.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from benchmarks.second_tagger import SecondTagger
from gtmn.data.split import Split, read_split
from gtmn.evaluation import left_open, true_response_picked, with_sampled_goals
from gtmn.metrics import commonest_share
from gtmn.model.folder import Model
from gtmn.responder import Responder
from gtmn.scoring.ngrams import Bleu, Distinct
from gtmn.training import keep_freed_memory, perplexity

Figure = tuple[str, float]
Response = dict[str, Any]
_REFUSED: Response = {"text": "", "tokens": [], "realized": {}}
_MEANINGLESS = ("uninterpretable", "other")
_MESSAGES_AN_ACT = 250
_COPIES = 500


def _percent(hits: Sequence[Any]) -> float:
    return 100 * float(np.mean(hits))


class Exam:
    def __init__(self, model: Model, prepared: Path, split: str, size: int, judge: SecondTagger) -> None:
        self.judge = judge
        self.split = Split.load(prepared, split, model.scheme)
        self.batch = self.split.batch(self.split.sample(size))
        order = with_sampled_goals(model, left_open(self.batch.order))
        pairs = order.pairs(self.batch.responses)
        self.messages = [" ".join(pairs.tokens(message)) for message in pairs.messages]
        self.references = list(map(pairs.tokens, pairs.responses))
        self.orders = [
            {v.name: v.value(goal) for v, goal in zip(order.variables, goals, strict=True)} for goals in order.goals
        ]
        counts = Counter(read_split(prepared, "train")["act"].to_pylist())
        self.acts = [act for act, _ in counts.most_common() if act not in _MEANINGLESS][:8]
        self.true_acts = [meta_word["act"] for meta_word in model.scheme.measure(pairs)]

        everything = self.split.batch(self.split.sample(len(self.split))).order
        sources, rows = everything.copy_sources, everything.messages
        known = (sources & (everything.words.response_id[rows] == rows)).any(1)
        self.copyable = {
            kind: [" ".join(pairs.tokens(message)) for message in rows[chosen][:_COPIES]]
            for kind, chosen in (("any message", sources.any(1)), ("only unseen words", sources.any(1) & ~known))
        }

    def given_the_truth(self, model: Model) -> Iterator[Figure]:
        yield "perplexity", perplexity(model.generator, self.split)
        everything = self.split.batch(self.split.sample(len(self.split)))
        yield "true response of 10, %", 100 * true_response_picked(model.generator, everything)

    def sampled(self, responses: list[Response]) -> Iterator[Figure]:
        answered = list(zip(self.orders, (response["realized"] for response in responses), strict=True))
        texts = [response["tokens"] for response in responses]
        for name in ("length", "multiple_utterances", "act"):
            yield f"{name}, %", _percent([asked[name] == got.get(name) for asked, got in answered])
        judged = zip(self.orders, self.judge.acts(texts), strict=True)
        yield "act by the second tagger, %", _percent([asked["act"] == act for asked, act in judged])
        for name in ("copy_ratio", "specificity"):
            gaps = [asked[name] - got.get(name, 0) for asked, got in answered]
            yield f"{name}, squared deviation", float(np.mean(np.square(gaps)))
        yield "BLEU", Bleu(texts, self.references).value
        yield "Distinct-2", Distinct(texts, 2).value
        yield "commonest response, %", 100 * commonest_share(texts)

    def ordered(self, responder: Responder, steer: bool) -> Iterator[Figure]:
        hits, judged = [], []
        for act in self.acts:
            responses = _answers(responder, self.messages[:_MESSAGES_AN_ACT], {"act": act}, steer)
            hits.append(_percent([response["realized"].get("act") == act for response in responses]))
            judged += [own == act for own in self.judge.acts([response["tokens"] for response in responses])]
            yield f"act={act}, %", hits[-1]
        yield "eight acts, %", float(np.mean(hits))
        yield "eight acts by the second tagger, %", _percent(judged)
        for kind, messages in self.copyable.items():
            responses = _answers(responder, messages, {"copy_ratio": 0.1}, steer)
            happened = [response["realized"].get("copy_ratio", 0) > 0 for response in responses]
            yield f"copied, {kind} (n = {len(messages)}), %", _percent(happened)


def _answers(responder: Responder, messages: list[str], controls: Any, steer: bool) -> list[Response]:
    results = responder.respond_batch(messages, controls, seed=0, steer=steer)
    return [(result["responses"] or [_REFUSED])[0] for result in results]


def main(
    prepared: Path,
    swda: Path,
    models: Annotated[list[str], typer.Argument(metavar="NAME=MODEL_FOLDER...")],
    split: str = "test",
    messages: int = 2000,
    steered: Annotated[bool, typer.Option(help="Also decode with steering.")] = True,
    ordered: Annotated[bool, typer.Option(help="Also order each common act, and copies.")] = True,
    out: Annotated[Path, typer.Option(help="For the responses and the second tagger.")] = Path("runs/control"),
) -> None:
    keep_freed_memory()
    out.mkdir(parents=True, exist_ok=True)
    loaded = {name: Model.load(Path(folder)) for name, folder in (model.split("=", 1) for model in models)}
    first = next(iter(loaded.values()))
    exam = Exam(first, prepared, split, messages, SecondTagger(swda, out / "second-tagger.safetensors"))
    (out / "references.txt").write_text("".join(" ".join(tokens) + "\n" for tokens in exam.references))
    agreement = _percent([a == b for a, b in zip(exam.judge.acts(exam.references), exam.true_acts, strict=True)])
    print(f"Second tagger: {exam.judge.test_accuracy:.1%} on Switchboard's test set.")
    print(f"It agrees with the shipped one on {agreement:.1f}% of people's own responses.")
    table: dict[str, dict[str, float]] = {}
    for name, model in loaded.items():
        responder = Responder(replace(model, predictor=first.predictor))
        truth = dict(exam.given_the_truth(model))
        for steer in (True, False) if steered else (False,):
            column = f"{name}, {'steered' if steer else 'unsteered'}"
            responses = _answers(responder, exam.messages, exam.orders, steer)
            lines = (json.dumps({"message": m} | r) + "\n" for m, r in zip(exam.messages, responses, strict=True))
            (out / f"{column}.jsonl").write_text("".join(lines))
            (out / f"{column}.txt").write_text("".join(" ".join(own["tokens"]) + "\n" for own in responses))
            table[column] = truth | dict(exam.sampled(responses))
            table[column] |= dict(exam.ordered(responder, steer)) if ordered else {}
    print(pd.DataFrame(table).to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    typer.run(main)
