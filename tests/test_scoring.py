import csv
import gzip
import itertools
import json
import math

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gtmn.errors import UserError
from gtmn.scoring.answers import Answers
from gtmn.scoring.comparison import print_scores
from gtmn.scoring.ngrams import Bleu, Distinct
from gtmn.scoring.response_files import read_systems, write_responses
from gtmn.scoring.significance import Mean
from gtmn.scoring.similarity import one_to_many, similarities
from gtmn.scoring.vectors import Vectors
from tests.commands import gtmn

VECTORS = Vectors("plane", {"east": [1, 0], "north": [0, 1], "west": [-2, 0], "slope": [3, 4]})
TEXT = st.lists(st.sampled_from(["east", "north", "west", "slope", "zork"]), max_size=7)
ROWS = st.lists(st.tuples(TEXT, TEXT, TEXT), min_size=2, max_size=6)  # two systems' responses, and a reference


def words(*texts):
    return [text.split() for text in texts]


def corpus_bleu(responses, references):
    said, true = ([" ".join(text) for text in texts] for texts in (responses, references))
    return sacrebleu.corpus_bleu(said, [true], tokenize="none", force=True).score


def distinct_2(responses, references):
    pairs = [pair for text in responses for pair in itertools.pairwise(text)]
    return len(set(pairs)) / len(pairs) if pairs else 0


CORPUS_SCORES = pytest.mark.parametrize(
    ("score", "plainly"), [(Bleu, corpus_bleu), (lambda said, true: Distinct(said, 2), distinct_2)]
)


def test_bleu_by_hand_where_an_empty_response_costs_brevity():
    precisions = 4 / 5 * 3 / 4 * 2 / 3 * 1 / 2
    bleu = Bleu(words("a b c d x", ""), words("a b c d e", "f g"))
    assert bleu.value == pytest.approx(100 * precisions**0.25 * math.exp(1 - 7 / 5))


def test_distinct_by_hand_counts_no_pair_across_responses():
    said = words("a b a b", "b", "", "a c")
    assert (Distinct(said, 1).value, Distinct(said, 2).value) == (3 / 7, 3 / 4)


def test_a_system_that_says_nothing_scores_zero_and_equals_itself():
    for score in (Bleu([[], []], words("a", "b")), Distinct([[], []], 1)):
        assert (score.value, score.margin, score.p_value(score)) == (0, 0, 1)


@CORPUS_SCORES
@settings(max_examples=50)
@given(rows=ROWS, trades=st.lists(st.integers(0, 1), min_size=6, max_size=6))
def test_counts_give_what_scoring_anew_gives(score, plainly, rows, trades):
    ours, theirs, true = map(list, zip(*rows, strict=True))
    own = score(ours, true)
    assert own.value == pytest.approx(plainly(ours, true))
    without = [plainly(ours[:n] + ours[n + 1 :], true[:n] + true[n + 1 :]) for n in range(len(rows))]
    assert own.left_out() == pytest.approx(without)
    trades = trades[: len(rows)]
    (difference,) = own.swapped(score(theirs, true), iter([np.array(trades)[:, None]]))
    assert difference == pytest.approx([traded(plainly, rows, trades)])


def traded(plainly, rows, trades):
    ours, theirs = ([row[trade ^ side] for row, trade in zip(rows, trades, strict=True)] for side in (0, 1))
    true = [row[2] for row in rows]
    return plainly(ours, true) - plainly(theirs, true)


@CORPUS_SCORES
def test_randomisation_comes_close_to_trying_every_trade(score, plainly):
    true = words(*(f"{n} b{n} c{n} d{n} e{n}" for n in range(6)))
    dull = ["i", "do", "not", "know"]
    ours, theirs = [*true[:5], dull], [*[dull] * 5, true[5]]
    rows = list(zip(ours, theirs, true, strict=True))
    differences = np.abs([traded(plainly, rows, trades) for trades in itertools.product((0, 1), repeat=6)])
    exact = np.mean(differences >= differences[0] - 1e-9)
    assert exact == 14 / 64
    assert score(ours, true).p_value(score(theirs, true)) == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize("size", [2, 5, 200])
def test_a_mean_has_students_interval_and_the_paired_t_test(size):
    ours, theirs = np.random.default_rng(size).normal([[0], [0.3]], size=(2, size))
    assert Mean(ours).p_value(Mean(theirs)) == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)
    interval = stats.ttest_1samp(ours, 0).confidence_interval(0.95)
    assert Mean(ours).margin == pytest.approx((interval.high - interval.low) / 2)


def test_means_without_spread():
    assert Mean([1, 0]).p_value(Mean([1, 0])) == Mean([1]).p_value(Mean([0])) == 1
    assert Mean([1, 1, 1]).p_value(Mean([0, 0, 0])) == 0
    assert Mean([0.5]).text(".1f") == "0.5"


def test_embedding_metrics_by_hand():
    # The response sums to (-1, 1) and its extrema are (-2, 1). Its words' cosines with (3, 4) are 0.6, 0.8, -0.6.
    expected = (1 / (5 * 2**0.5), -2 / (5 * 5**0.5), (0.8 / 3 + 0.8) / 2)
    assert similarities("east north zork west", "slope", VECTORS) == pytest.approx(expected)


def test_a_text_without_a_direction_scores_zero():
    assert similarities("", "east", VECTORS) == similarities("east", "zork", VECTORS) == (0, 0, 0)
    assert similarities("east east west", "east", VECTORS)[0] == 0


def test_precision_is_over_responses_and_recall_over_references():
    # By Average, "east west slope" is (2, 4); by Extrema, (3, 4).
    scores = one_to_many(["east", "east west slope", ""], ["east", "north"], VECTORS)
    assert scores == pytest.approx([(1 + 2 / 5**0.5 + 0) / 3, (1 + 2 / 5**0.5) / 2, (1 + 0.8 + 0) / 3, 0.9])


@given(TEXT, TEXT)
def test_embedding_metrics_are_symmetric_cosines_that_ignore_word_order(said, true):
    scores = similarities(" ".join(said), " ".join(true), VECTORS)
    assert similarities(" ".join(true), " ".join(said[::-1]), VECTORS) == pytest.approx(scores, abs=1e-6)
    assert np.abs(scores).max() <= 1 + 1e-6


def controlled(system, hits):
    met = [1.0] * hits + [0.0] * (20 - hits)
    texts = [f"text {n}" for n in range(20)]
    return Answers(
        system=system,
        messages=texts,
        references=texts,
        responses=texts,
        accuracy={"multiple_utterances": met, "copy_ratio": met},
        deviation={"copy_ratio": [(1 - hit) / 4 for hit in met]},
        by_class={"multiple_utterances": hits / 25},
        happened={"copy_ratio": hits / 40},
    )


def rows_of(printed):
    cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in printed.splitlines() if "|" in line)
    return {title: rest for title, *rest in cells}


def test_printed_scores_name_each_measure_and_download_nothing(capsys, monkeypatch):
    monkeypatch.delattr("gtmn.scoring.vectors._encoder_files")
    scores = print_scores([controlled("steered", 20), controlled("unsteered", 10)], "none")
    rows = rows_of(capsys.readouterr().out)
    assert rows["multiple utterances, accuracy"] == ["100.0% ± 0.0%", "50.0% ± 24.0% ▼", "<0.001"]
    assert rows["multiple utterances, by class"] == ["80.0%", "40.0%", ""]
    assert rows["copy ratio, squared deviation"] == ["0.0000 ± 0.0000", "0.1250 ± 0.0600 ▼", "<0.001"]
    assert rows["copy ratio, happened"] == ["50.0%", "25.0%", ""]
    assert (scores["unsteered/copy_ratio/met"], scores["unsteered/copy_ratio/happened_when_asked"]) == (0.5, 0.25)


def test_many_systems_fit_the_terminal(capsys):
    print_scores([controlled(f"system-{n}", n) for n in range(5)], "none")
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 100
    assert all(f"| system-{n} " in printed for n in range(5))


def write_csv(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("Message", "Reference", "Response"), *rows])
    return str(path)


def test_every_kind_of_file_gives_the_same_answers(tmp_path):
    answers = Answers(
        system="stored",
        messages=["> are you sure ?", "hi , café !"],  # cleaning it again would drop the `>`
        references=["3.10", "null"],
        responses=["", "i'm here ."],
    )
    (tmp_path / "any.json").write_text(answers.model_dump_json(indent=1), "utf-8")
    write_responses(answers, tmp_path / "written.jsonl")
    rows = [("Hi, café!", "NULL", "I’m\nhere."), (">> Are you sure?", "3.10", "")]
    write_csv(tmp_path / "v1.2.CSV", rows, ";")
    records = [dict(zip(("message", "reference", "response"), row, strict=True)) for row in rows]
    (tmp_path / "packed.json.gz").write_bytes(gzip.compress(json.dumps(records).encode()))
    systems = read_systems([str(path) for path in sorted(tmp_path.iterdir())])
    assert [own.system for own in systems] == ["stored", "packed", "v1.2", "written"]
    for own in systems:
        assert own.columns() == [["are you sure ?", "hi , café !"], answers.references, answers.responses]


def test_one_to_many_is_scored_on_one_set_of_messages(tmp_path, capsys):
    pairs = [("m", "east", "east"), ("m", "north", "east"), ("n", "east", "")]
    many = write_csv(tmp_path / "many.csv", [*pairs, ("m", "", "slope")])
    few, many = read_systems([write_csv(tmp_path / "few.csv", pairs), many])
    assert (many.several_references, many.several_responses) == ([["east", "north"]], [["east", "east", "slope"]])
    assert many.responses == ["east", "east", ""]
    few.several_references = [["east", "west"]]
    (tmp_path / "plane.txt").write_text("east 1 0\nnorth 0 1\nslope 3 4\n")
    scores = print_scores([few, many], str(tmp_path / "plane.txt"))
    assert (scores["many/a_precision"], scores["many/a_recall"]) == pytest.approx((2.8 / 3, 0.9))
    assert "few/a_precision" not in scores and "no such scores" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", "", "holds no records"),
        ("a.csv", "message,response\nhi,yo\n", "no column 'reference'"),
        ("a.csv", "message,reference,response\nhi,yo,a\nho,,b\n", "line 3: this message has no reference"),
        ("a.jsonl", '{"message": "a", "reference": "b", "response": ["c"]}', "line 1: 'response' is not text"),
        ("a.json", '{"system": "a", "messages": ["b"], "references": [], "responses": []}', "one reference"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, content, problem):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=problem):
        read_systems([str(tmp_path / name)])


def test_the_command_compares_files_only_on_the_same_messages(tmp_path):
    rows = [("Where?", "East", "East"), ("And then?", "North", "")]
    for folder, own in (("a", rows), ("b", rows[::-1]), ("c", rows[:1])):
        (tmp_path / folder).mkdir()
        write_csv(tmp_path / folder / "out.csv", own)
    (tmp_path / "plane.txt").write_text("east 1 0\nnorth 0 1\n")
    command = ["evaluate", "--vectors", "plane.txt", "--responses", "a/out.csv", "--responses"]
    printed = gtmn(tmp_path, *command, "b/out.csv").stdout
    assert rows_of(printed)["Average"] == ["0.5000 ± 6.3531", "0.5000 ± 6.3531", "1.000"]
    assert "plane.txt" in printed and "Empty responses, which count: a/out.csv 1, b/out.csv 1." in printed
    assert "differ on the message 'and then ?'" in gtmn(tmp_path, *command, "c/out.csv", fails=True).stderr
