"""From messages and controls to responses. Python, the CLI, MLflow and HTTP all come through here."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gtmn.config import Decoding
from gtmn.data.split import Batch
from gtmn.decoding.rounds import decode
from gtmn.decoding.search import Hypothesis
from gtmn.errors import UserError
from gtmn.model.folder import Model
from gtmn.pairs import pad
from gtmn.request import MAX_MESSAGE_TOKENS, Request
from gtmn.text import clean, detokenize, split, tokenize
from gtmn.variables.base import Value
from gtmn.variables.order import Order

Result = dict[str, Any]
Controls = Mapping[str, object]
_REQUESTS_AT_ONCE = 512


class EmptyMessage(UserError):
    pass


@dataclass(frozen=True)
class _Job:
    request: Request
    spelled: list[str]  # the message's tokens as written
    fixed: dict[str, Value]

    @property
    def tokens(self) -> list[str]:
        return [token.lower() for token in self.spelled]

    def rngs(self) -> list[np.random.Generator]:
        """One for each meta-word to draw. They depend on nothing else in the batch."""
        request = self.request
        entropy = None if request.seed is None else [request.seed, zlib.crc32(" ".join(self.tokens).encode())]
        return np.random.default_rng(entropy).spawn(1 if request.n_best else request.n)


class Responder:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.scheme = model.scheme

    @classmethod
    def open(cls, folder: Path, device: str | None = None) -> "Responder":
        model = Model.load(folder)
        for network in model.networks.values():
            network.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        model.generator.pack_for_decoding()
        return cls(model)

    @property
    def controls(self) -> dict[str, dict[str, Any]]:
        """Each variable's description and valid values, as JSON Schema."""
        return {v.name: {"description": v.description, **v.schema()} for v in self.scheme.variables}

    def respond(
        self,
        message: str,
        controls: Controls | None = None,
        n: int = 1,
        seed: int | None = None,
        **decoding: Any,
    ) -> Result:
        """`decoding` takes the fields of `gtmn.config.Decoding`. Raises UserError if the order is refused."""
        (answer,) = self.answer([_request(message, controls, n, seed, decoding)])
        if isinstance(answer, UserError):
            raise answer
        return answer

    def respond_batch(
        self,
        messages: Sequence[str],
        controls: Controls | Sequence[Controls] | None = None,
        n: int = 1,
        seed: int | None = None,
        **decoding: Any,
    ) -> list[Result]:
        """One result a message, under the same controls or each under its own.

        A blank message gets no responses. So does a refused one, with the reason under "error".
        """
        if isinstance(messages, str):
            raise UserError("respond_batch takes a list of messages; use respond for one")
        shared = controls is None or isinstance(controls, Mapping)
        each: list[Any] = [controls] * len(messages) if shared else list(controls or ())
        if len(each) != len(messages):
            raise UserError(f"{len(messages)} messages, but {len(each)} sets of controls")
        self.scheme.parse(_request("", controls if shared else None, n, seed, decoding).controls)
        requests = [_attempt(_request, *pair, n, seed, decoding) for pair in zip(messages, each, strict=True)]
        answers = iter(self.answer([request for request in requests if isinstance(request, Request)]))
        results = []
        for message, request in zip(messages, requests, strict=True):
            answer = next(answers) if isinstance(request, Request) else request
            error = {} if isinstance(answer, EmptyMessage) else {"error": str(answer)}
            results.append(answer if isinstance(answer, dict) else {"message": message, "responses": []} | error)
        return results

    def answer(self, requests: Sequence[Request]) -> list[Result | UserError]:
        """Any mix of requests. One that is refused gets its error and harms no other."""
        answers: list[Any] = [_attempt(self._job, request) for request in requests]
        alike: dict[str, list[int]] = {}
        for index, job in enumerate(answers):
            if isinstance(job, _Job):
                alike.setdefault(job.request.decoding.model_dump_json(), []).append(index)
        for group in alike.values():
            for start in range(0, len(group), _REQUESTS_AT_ONCE):
                indices = group[start : start + _REQUESTS_AT_ONCE]
                refusals = self._order([answers[index] for index in indices]).refusals()
                for index, refusal in zip(indices, refusals, strict=True):
                    answers[index] = refusal or answers[index]
                if accepted := [index for index in indices if isinstance(answers[index], _Job)]:
                    for index, result in zip(accepted, self._run([answers[i] for i in accepted]), strict=True):
                        answers[index] = result
        return answers

    def _job(self, request: Request) -> _Job:
        fixed = self.scheme.parse(request.controls)
        if request.explain and not self.model.generator.memory:
            raise UserError("this model has no goal tracking memory to explain")
        spelled = split(clean(request.message))
        if not spelled:
            raise EmptyMessage("the message is empty")
        if len(spelled) > MAX_MESSAGE_TOKENS:
            raise UserError(f"the message has {len(spelled)} tokens; the limit is {MAX_MESSAGE_TOKENS}")
        return _Job(request, spelled, fixed)

    def _order(self, jobs: Sequence[_Job]) -> Order:
        goals = np.full((len(jobs), len(self.scheme.variables)), np.nan, np.float32)
        for index, variable in enumerate(self.scheme.variables):
            rows = [row for row, job in enumerate(jobs) if variable.name in job.fixed]
            goals[rows, index] = variable.goals([jobs[row].fixed[variable.name] for row in rows])
        return self.scheme.order(self.scheme.pairs([job.tokens for job in jobs], [[]] * len(jobs)), goals)

    @torch.inference_mode()
    def _run(self, jobs: Sequence[_Job]) -> list[Result | UserError]:
        options = jobs[0].request.decoding
        own_rngs = [job.rngs() for job in jobs]
        rngs = [rng for own in own_rngs for rng in own]
        order = self._order(jobs)[np.repeat(np.arange(len(jobs)), list(map(len, own_rngs)))]
        order = self.model.sample(order, np.vstack([self.model.chances(rng, 1) for rng in rngs]))
        decoded = decode(self.model.generator, order, options, [job.request.n for job in jobs], rngs)
        said = [(jobs[index], row, pick) for index, picks in enumerate(decoded) for row, pick in picks]
        responses = iter(self._describe(said, order, options) if said else ())
        return [
            {"message": job.request.message, "responses": [next(responses) for _ in picks]}
            if picks
            else UserError("every word that the model could say is blocked")
            for job, picks in zip(jobs, decoded, strict=True)
        ]

    def _describe(self, said: list[tuple[_Job, int, Hypothesis]], order: Order, options: Decoding) -> list[Result]:
        scheme = self.scheme
        order = order[np.array([row for _, row, _ in said])]
        texts = [self._spell(job, order.words.text[list(pick.words)]) for job, _, pick in said]
        tokens = list(map(tokenize, texts))  # measured as the text would be read back, like any training pair
        pairs = scheme.pairs([job.tokens for job, _, _ in said], tokens)
        met = scheme.order(pairs, order.goals).met(pairs.responses)
        copies = pairs.copies()
        responses: list[Result] = [
            {
                "text": texts[row],
                "tokens": tokens[row],
                "score": round(pick.score, 4),
                "requested": {
                    v.name: job.fixed.get(v.name, v.value(goal))
                    for v, goal in zip(scheme.variables, order.goals[row], strict=True)
                },
                "realized": realized,
                "unmet": [name for name, is_met in zip(scheme.names, met[row], strict=True) if not is_met],
                "copied": pairs.words.text[pairs.responses[row, copies[row]]].tolist(),
            }
            for row, ((job, _, pick), realized) in enumerate(zip(said, scheme.measure(pairs), strict=True))
        ]
        if options.explain:
            traces = self.model.generator.goal_distances(Batch(order, pad(pick.words for _, _, pick in said)))
            for response, trace in zip(responses, traces, strict=True):
                response["distances"] = dict(
                    zip(scheme.names, trace.T.astype(float).round(4).tolist(), strict=True)
                )
        return responses

    def _spell(self, job: _Job, words: np.ndarray) -> str:
        """Words take their usual capitals. A rare one from the message keeps those it came with."""
        lexicon = self.scheme.lexicon
        written = {
            token.lower(): token
            for place, token in enumerate(job.spelled)
            if not token.islower()
            and token.lower() not in lexicon.too_common_to_copy
            and (place > 0 or token.lower() not in lexicon.response_ids)
        }
        return detokenize([written.get(word) or lexicon.spell(word) for word in words])


def _request(message: str, controls: Any, n: int, seed: int | None, decoding: dict[str, Any]) -> Request:
    if isinstance(controls, Mapping):  # values often come out of an array or a data frame
        controls = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in controls.items()
        }
    return Request.checked({"message": message, "controls": controls or {}, "n": n, "seed": seed} | decoding)


def _attempt(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except UserError as error:
        return error
