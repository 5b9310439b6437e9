"""Every metric of section 6.4 for a system's answers, and how it compares with another system's."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from gtmn.errors import UserError
from gtmn.scoring.answers import Answers
from gtmn.scoring.ngrams import Bleu, Distinct
from gtmn.scoring.significance import LEVEL, Mean, Score
from gtmn.scoring.similarity import one_to_many, similarities
from gtmn.scoring.vectors import Vectors

RELEVANCE = {"bleu": "BLEU", "average": "Average", "extrema": "Extrema", "greedy": "Greedy"}
DIVERSITY = {"distinct_1": "Distinct-1", "distinct_2": "Distinct-2"}
ONE_TO_MANY = {"a_precision": "A-prec", "a_recall": "A-rec", "e_precision": "E-prec", "e_recall": "E-rec"}
TITLES = RELEVANCE | DIVERSITY | ONE_TO_MANY
# These follow a variable's name.
ACCURACY, BY_CLASS, DEVIATION, HAPPENED = "/met", "/met_by_class", "/squared_deviation", "/happened_when_asked"
OF_A_VARIABLE = {ACCURACY: "accuracy", BY_CLASS: "by class", DEVIATION: "squared deviation", HAPPENED: "happened"}


def title(metric: str) -> str:
    variable, slash, measure = metric.rpartition("/")
    return f"{variable.replace('_', ' ')}, {OF_A_VARIABLE[slash + measure]}" if slash else TITLES[metric]


class Scores:
    """One system's. Without vectors, it has no embedding metrics."""

    def __init__(self, answers: Answers, vectors: Vectors | None) -> None:
        self.answers = answers
        self.p_values: dict[str, float] = {}
        self.marks: dict[str, str] = {}
        said = [text.split() for text in answers.responses]
        self.of: dict[str, Score] = {"bleu": Bleu(said, [text.split() for text in answers.references])}
        if vectors:
            pairs = zip(answers.responses, answers.references, strict=True)
            self._add_means(list(RELEVANCE)[1:], [similarities(*pair, vectors) for pair in pairs])
        self.of |= {name: Distinct(said, n) for n, name in enumerate(DIVERSITY, 1)}
        if vectors and answers.several_references:
            groups = zip(answers.several_responses, answers.several_references, strict=True)
            self._add_means(list(ONE_TO_MANY), [one_to_many(*group, vectors) for group in groups])
        for suffix, variables in ((ACCURACY, answers.accuracy), (DEVIATION, answers.deviation)):
            self.of |= {name + suffix: Mean(values) for name, values in variables.items()}
        # Not over all messages, so with neither an interval nor a test.
        self.shares = {name + BY_CLASS: share for name, share in answers.by_class.items()}
        self.shares |= {name + HAPPENED: share for name, share in answers.happened.items()}

    def _add_means(self, metrics: list[str], rows: Sequence[Sequence[float]]) -> None:
        self.of |= zip(metrics, map(Mean, np.array(rows).T), strict=True)

    def merit(self, metric: str) -> float:
        return self.of[metric].value * (-1 if metric.endswith(DEVIATION) else 1)

    def test_against(self, rivals: Sequence["Scores"]) -> None:
        """On each metric, against the best rival that has it."""
        for metric, own in self.of.items():
            if merits := {rival: rival.merit(metric) for rival in rivals if metric in rival.of}:
                best = max(merits, key=merits.__getitem__)
                self.p_values[metric] = own.p_value(best.of[metric])
                if self.p_values[metric] < LEVEL:
                    self.marks[metric] = " ▲" if self.merit(metric) > merits[best] else " ▼"

    def cell(self, metric: str) -> str:
        if metric not in self.of:
            return f"{self.shares[metric]:.1%}" if metric in self.shares else ""
        style = ".2f" if metric == "bleu" else ".1%" if metric.endswith(ACCURACY) else ".4f"
        return self.of[metric].text(style) + self.marks.get(metric, "")

    def flat(self) -> dict[str, float]:
        answers = self.answers
        values = {metric: own.value for metric, own in self.of.items()} | self.shares
        values |= {f"{metric}_margin": own.margin for metric, own in self.of.items()}
        values |= {f"{metric}_p": p for metric, p in self.p_values.items()}
        values |= {f"checks/{name}": value for name, value in answers.checks.items()}
        values |= {} if answers.perplexity is None else {"perplexity": answers.perplexity}
        return {metric_key(f"{answers.system}/{name}"): x for name, x in values.items() if not math.isnan(x)}


def metric_key(name: str) -> str:
    """Of the characters that MLflow allows."""
    return re.sub(r"[^\w./-]+", "_", name)


def score_all(systems: Sequence[Answers], vectors: Vectors | None) -> list[Scores]:
    """Paired tests need the same messages in the same order."""
    first = systems[0]
    pairs = [list(zip(own.messages, own.references, strict=True)) for own in systems]
    for own, theirs in zip(systems, pairs, strict=True):
        if theirs != pairs[0]:
            odd = Counter(pairs[0]) - Counter(theirs) or Counter(theirs) - Counter(pairs[0])
            where = f"they differ on the message {min(odd)[0]!r:.80}" if odd else "their order differs"
            raise UserError(f"{first.system} and {own.system} need the same messages and references; {where}")
    subset = _subset(systems)
    without: dict[str, list] = {"several_references": [], "several_responses": []}
    return [
        Scores(own if own.several_references == subset else own.model_copy(update=without), vectors)
        for own in systems
    ]


def _subset(systems: Sequence[Answers]) -> list[list[str]]:
    """The references of the one-to-many metrics. A system that answered other messages has no such scores."""
    return max(systems, key=lambda own: sum(map(len, own.several_responses))).several_references


def words_of(systems: Sequence[Answers]) -> set[str]:
    """Those that need a vector."""
    return {word for text in _texts(systems) for word in text.split()}


def _texts(systems: Sequence[Answers]) -> list[str]:
    groups = (
        group
        for own in systems
        for group in (own.references, own.responses, *own.several_references, *own.several_responses)
    )
    return [text for group in groups for text in group]


def basis(systems: Sequence[Answers], vectors: Vectors | None) -> Iterator[str]:
    """What the scores rest on, without which they cannot be compared with any others."""
    yield f"Responses of each system: {len(systems[0].responses):,}. ± is a 95% confidence interval."
    if empty := [f"{own.system} {count:,}" for own in systems if (count := own.responses.count(""))]:
        yield f"Empty responses, which count: {', '.join(empty)}."
    if not vectors:
        return
    yield f"Word vectors: {vectors.name}, which cover {vectors.coverage(_texts(systems)):.1%} of the tokens."
    if subset := _subset(systems):
        scored = [own for own in systems if own.several_references == subset]
        counts = [len(said) for own in scored for said in own.several_responses]
        each = " to ".join(map(str, sorted({min(counts), max(counts)})))
        yield (
            "A-prec, A-rec, E-prec and E-rec match several responses with several references, by Average and by "
            f"Extrema. Messages: {len(subset):,}, with {each} responses each."
            + " A system that did not answer just those has no such scores."
            * (len(scored) < len(systems))
        )
