"""The paper's Tables 2, 3 and 5 and its Figure 2, as a Markdown page."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gtmn.heat_map import Panel, save_panels
from gtmn.scoring.answers import Answers
from gtmn.scoring.response_files import readable
from gtmn.scoring.scores import (
    ACCURACY,
    BY_CLASS,
    DEVIATION,
    HAPPENED,
    TITLES,
    Scores,
    basis,
    metric_key,
    score_all,
    title,
)
from gtmn.scoring.significance import LEVEL
from gtmn.scoring.tables import escaped, table
from gtmn.scoring.vectors import Vectors

_BASELINES = {
    "seq2seq": "Seq2Seq",
    "mmi-bidi": "MMI-bidi",
    "sc-seq2seq": "SC-Seq2Seq",
    "kg-cvae": "kg-CVAE",
    "ct": "CT",
}
_NAMES = _BASELINES | {
    "gtmes2s-no-su": "GTMES2S w/o SU",
    "gtmes2s": "GTMES2S",
    "default": "gtmn default",
    "default-unsteered": "gtmn default, unsteered",
    "default-same-orders": "gtmn default, CT's meta-words",
}
_TESTED = ("gtmes2s", "default", "default-same-orders")
_TRACED = ("gtmes2s", "gtmes2s-no-su")
_FIGURE = "figure-2.png"
_SAMPLES = 5
_MARKS = f"▲ better and ▼ worse than the best baseline on that metric, in a paired test at p < {LEVEL}."
_OTHER_ORDERS = (
    "CT, both GTMES2S rows and *gtmn default, CT's meta-words* answer the same meta-words, so compare those. "
    "*gtmn default* and *gtmn default, unsteered* answer other meta-words, drawn by their own joint predictor."
)
_LEAK = (
    "Perplexity given the true meta-word is not comparable with a plain model's: the meta-word leaks the "
    "response's length and more. A lower figure does not mean better language."
)


def write_report(
    folder: Path,
    systems: list[Answers],
    perplexities: list[tuple[list[str], float]],
    vectors: Vectors | None,
    about: dict[str, str],
) -> dict[str, float]:
    """Write report.md and its figure, and return the figures as "system/metric": value.

    `perplexities` has the rows of Table 5, each its variables and its validation perplexity.
    """
    scored = score_all(systems, vectors)
    for own in scored:
        if own.answers.system in _TESTED:
            own.test_against([rival for rival in scored if rival.answers.system in _BASELINES])
    folder.mkdir(parents=True, exist_ok=True)
    blocks = [
        "# Results",
        "\n".join(f"- {escaped(name)}: {escaped(value)}" for name, value in about.items()),
        *_table_2(scored, vectors),
        *_table_3(scored),
        *_table_5(perplexities),
        *_checks(systems),
        *_figure_2(systems, folder / _FIGURE),
        *_samples(systems),
    ]
    (folder / "report.md").write_text("\n\n".join(filter(None, blocks)) + "\n", "utf-8")
    metrics = {name: value for own in scored for name, value in own.flat().items()}
    return metrics | {metric_key(f"table-5/{'-'.join(own) or 'none'}"): value for own, value in perplexities}


def _name(answers: Answers) -> str:
    return _NAMES.get(answers.system, escaped(answers.system))


def _grid(scored: Sequence[Scores], metrics: Iterable[str]) -> str:
    """A row a system, without the rows and columns that would be blank."""
    metrics = [metric for metric in metrics if any(own.cell(metric) for own in scored)]
    rows = [[_name(own.answers), *map(own.cell, metrics)] for own in scored]
    header = ["System", *(escaped(title(metric)) for metric in metrics)]
    return table(header, [row for row in rows if any(row[1:])]) if metrics else ""


def _table_2(scored: Sequence[Scores], vectors: Vectors | None) -> Iterator[str]:
    yield "## Table 2: relevance, diversity and one-to-many modelling"
    yield _grid(scored, TITLES)
    yield " ".join([_MARKS, *map(escaped, basis([own.answers for own in scored], vectors))])
    yield (
        "Intervals and tests cover the choice of test messages, not of training seeds. The paper names neither "
        "its vectors nor a public corpus, so compare orderings with it, not values. It gives Distinct in percent."
    )


def _table_3(scored: Sequence[Scores]) -> Iterator[str]:
    real = dict.fromkeys(name for own in scored for name in own.answers.deviation)
    categorical = dict.fromkeys(name for own in scored for name in own.answers.accuracy if name not in real)
    if not (categorical or real):
        return
    yield "## Table 3: meta-word expression"
    yield _grid(scored, [*(name + ACCURACY for name in categorical), *(name + DEVIATION for name in real)])
    yield f"{_MARKS} A cell is blank where the system does not control the variable."
    yield _OTHER_ORDERS * any(own.answers.system in ("default", "default-unsteered") for own in scored)
    if shares := _grid(scored, [*(name + BY_CLASS for name in categorical), *(name + HAPPENED for name in real)]):
        yield (
            "Averages hide failure on what is rarely ordered: a system that never copies has a small deviation. "
            "*By class* is accuracy averaged over the classes. *Happened* is how often a goal above the lowest "
            "value had any effect."
        )
        yield shares


def _table_5(perplexities: Sequence[tuple[list[str], float]]) -> Iterator[str]:
    if perplexities:
        variables = dict.fromkeys(name for own, _ in perplexities for name in own)
        rows = [[*("✓" * (name in own) for name in variables), f"{value:.2f}"] for own, value in perplexities]
        yield "## Table 5: contribution of the variables"
        yield table([*(escaped(name.replace("_", " ")) for name in variables), "Validation perplexity"], rows)
        yield _LEAK


def _checks(systems: Sequence[Answers]) -> Iterator[str]:
    if rows := [[_name(own), f"{own.perplexity:.2f}"] for own in systems if own.perplexity is not None]:
        yield "## Test perplexity"
        yield table(["System", "Perplexity, given the true meta-word where the system has one"], rows)
        yield _LEAK
        if any(own.system == "kg-cvae" for own in systems):
            yield "kg-CVAE's perplexity is an upper bound: it includes the KL divergence."
    checks = [[_name(own), escaped(name), f"{value:.4g}"] for own in systems for name, value in own.checks.items()]
    if checks:
        yield "## Whether each system's own mechanism works"
        yield table(["System", "Check", "Value"], checks)


def _figure_2(systems: Sequence[Answers], path: Path) -> Iterator[str]:
    examples: dict[tuple[str, str], list[Panel]] = {}
    for own in (own for name in _TRACED for own in systems if own.system == name):
        for trace in (trace for trace in own.traces if trace.tokens):
            message = textwrap.shorten(readable(trace.message), 60, placeholder=" …")
            heading = f"{_name(own)}, answering: {message}"
            panel = Panel(trace.tokens, {trace.variable.replace("_", " "): trace.distances}, heading)
            examples.setdefault((trace.variable, trace.message), []).append(panel)
    path.unlink(missing_ok=True)  # an earlier report's
    if examples:
        save_panels([panel for panels in examples.values() for panel in panels], path, normalised=True)
        yield "## Figure 2: goal tracking"
        yield f"![Heat maps of the distance between a memory cell and its goal]({path.name})"
        yield "The distance between a memory cell's value and its goal at each token, over its largest in that row."


def _samples(systems: Sequence[Answers]) -> Iterator[str]:
    first = systems[0]
    yield "## Sample responses"
    yield "To evenly spaced test messages, whatever the responses. The text is the corpus's, unfiltered."
    for row in range(0, len(first.messages), max(len(first.messages) // _SAMPLES, 1))[:_SAMPLES]:
        texts = [("Reference", first.references[row]), *((_name(own), own.responses[row]) for own in systems)]
        header = ["Message", escaped(readable(first.messages[row]))]
        yield table(header, [[name, escaped(readable(text))] for name, text in texts])
