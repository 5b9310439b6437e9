"""What `gtmn evaluate` prints: one column a system, each tested against the first."""

import textwrap
from collections.abc import Iterator, Sequence

from gtmn.scoring.answers import FEWEST_IN_A_CLASS, Answers
from gtmn.scoring.scores import OF_A_VARIABLE, TITLES, Scores, basis, score_all, title, words_of
from gtmn.scoring.significance import LEVEL
from gtmn.scoring.tables import table
from gtmn.scoring.vectors import load_vectors

_WIDTH = 100
# Each is shown if a row's title has its first word.
_MEANINGS = (
    "BLEU, from 0 to 100: word overlap with the true response. Distinct: how varied words and pairs are.",
    "Average, Extrema and Greedy, up to 1: closeness in meaning to the true response.",
    "accuracy: how often the order was met. by class: its mean over the values ordered "
    f"{FEWEST_IN_A_CLASS} times or more.",
    "squared deviation: from the ordered value; lower is better. happened: how often an order above the "
    "lowest value had any effect.",
)

Column = list[str]  # its heading, then its cells


def print_scores(systems: Sequence[Answers], vector_source: str | None) -> dict[str, float]:
    """Returns the same figures as "system/metric": value. `load_vectors` explains the source."""
    vectors = load_vectors(vector_source, words_of(systems))
    first, *others = scored = score_all(systems, vectors)
    for own in others:
        own.test_against([first])
    variables = dict.fromkeys(name for own in systems for name in (*own.accuracy, *own.deviation))
    possible = [*TITLES, *(name + suffix for name in variables for suffix in OF_A_VARIABLE)]
    metrics = [metric for metric in possible if any(own.cell(metric) for own in scored)]
    titles = list(map(title, metrics))
    print(*_tables(["Metric", *titles], [_columns(own, metrics) for own in scored]), sep="\n\n", end="\n\n")
    for note in (*_legend(systems, titles), *basis(systems, vectors)):
        print(textwrap.fill(note, _WIDTH))
    return {name: value for own in scored for name, value in own.flat().items()}


def _columns(own: Scores, metrics: Sequence[str]) -> list[Column]:
    values = [own.answers.system, *map(own.cell, metrics)]
    return [values, ["p", *(_p_cell(own.p_values.get(m)) for m in metrics)]] if own.p_values else [values]


def _p_cell(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _tables(titles: Column, systems: Sequence[list[Column]]) -> Iterator[str]:
    """As many systems side by side as fit the terminal."""

    def drawn(columns: list[Column]) -> str:
        header, *rows = zip(titles, *columns, strict=True)
        return table(header, [row for row in rows if any(row[1:])])

    columns, *others = systems
    for own in others:
        if drawn(columns + own).index("\n") > _WIDTH:
            yield drawn(columns)
            columns = []
        columns = columns + own
    yield drawn(columns)


def _legend(systems: Sequence[Answers], titles: Sequence[str]) -> Iterator[str]:
    words = {word for own in titles for word in own.split()}
    yield from (meaning for meaning in _MEANINGS if meaning.split()[0].rstrip(",:") in words)
    if any(own.system == "unsteered" for own in systems):
        yield "steered: the search enforces the order, as it does by default. unsteered: the network alone."
    if len(systems) > 1:
        yield f"▲ better and ▼ worse than {systems[0].system} in a paired test, at p < {LEVEL}."
