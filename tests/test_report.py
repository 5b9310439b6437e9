import re

import numpy as np
import pytest
from matplotlib.image import imread

from gtmn.heat_map import Panel, save_panels
from gtmn.scoring.answers import Answers, Trace
from gtmn.scoring.report import write_report
from gtmn.scoring.vectors import Vectors

TEXTS = [f"east a{n} b{n} c{n}" for n in range(20)]


def answers(system, hits=None, **more):
    if hits is not None:
        met = [1.0] * hits + [0.0] * (20 - hits)
        more |= {
            "accuracy": {"act": met, "copy_ratio": met},
            "deviation": {"copy_ratio": [1 - hit for hit in met]},
            "by_class": {"act": hits / 25},
            "happened": {"copy_ratio": hits / 40},
        }
    return Answers(**{"system": system, "messages": TEXTS, "references": TEXTS, "responses": TEXTS} | more)


def section(page, heading):
    return page.split(f"## {heading}")[1].split("\n## ")[0]


def tables(text):
    """Each as its rows, by their first cell."""
    found = []
    for block in (block for block in text.split("\n\n") if block.startswith("|")):
        rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in block.splitlines())
        found.append({first: rest for first, *rest in rows if not first.startswith("---")})
    return found


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    trace = Trace(variable="copy_ratio", message="why ?", tokens=["$x^$", "😀"], distances=[2, 0])
    several = {"several_references": [["east", "north"]], "several_responses": [["east"] * 10]}
    systems = [
        answers("seq2seq", responses=["north | <b> [a](b)"] * 20),
        answers("kg-cvae", 0, responses=["north"] * 20, perplexity=61.234, checks={"KL per response, nats": 4.5}),
        answers("ct", 10, responses=[*TEXTS[:19], ""]),
        answers("gtmes2s", 11, traces=[trace], **several),
        answers("default", 20),
        answers("default-unsteered", 20),
        answers("default-same-orders", 1, responses=["north"] * 20),
    ]
    vectors = Vectors("plane.txt", {"east": [1, 0], "north": [0, 1]})
    table_5 = [([], 90), (["act"], 80), (["act", "copy_ratio"], 70.126)]
    metrics = write_report(folder, systems, table_5, vectors, {"Seeds": "data 3"})
    return (folder / "report.md").read_text("utf-8"), metrics, folder


def test_table_2_tests_against_the_best_baseline_and_names_its_vectors(report):
    text = section(report[0], "Table 2")
    (rows,) = tables(text)
    assert rows["System"][:6] == ["BLEU", "Average", "Extrema", "Greedy", "Distinct-1", "Distinct-2"]
    assert rows["CT"][1] == "0.9500 ± 0.1047"
    assert rows["GTMES2S"][:2] == ["100.00 ± 0.00", "1.0000 ± 0.0000"]  # far above Seq2Seq, but not above CT
    assert rows["GTMES2S"][6:] == ["1.0000", "0.5000", "1.0000", "0.5000"]
    assert rows["gtmn default, CT's meta-words"][:2] == ["0.00 ± 0.00 ▼", "0.0000 ± 0.0000 ▼"]
    assert "plane.txt" in text and "Responses of each system: 20." in text and "with 10 responses each" in text


def test_table_3_has_accuracy_or_deviation_and_says_who_shares_meta_words(report):
    text = section(report[0], "Table 3")
    rows, shares = tables(text)
    assert rows["System"] == ["act, accuracy", "copy ratio, squared deviation"]
    assert rows["gtmn default"] == ["100.0% ± 0.0% ▲", "0.0000 ± 0.0000 ▲"]
    assert {name: [cell[-1] for cell in row] for name, row in rows.items() if row[0][-1] in "▲▼"} == {
        "gtmn default": ["▲", "▲"],
        "gtmn default, CT's meta-words": ["▼", "▼"],
    }
    assert "Seq2Seq" not in rows and "joint predictor" in text
    assert (shares["System"], shares["CT"]) == (["act, by class", "copy ratio, happened"], ["40.0%", "25.0%"])


def test_perplexities_and_checks(report):
    page = report[0]
    lines = [" ".join(line.split()) for line in section(page, "Table 5").splitlines() if line.startswith("|")]
    assert lines[0] == "| act | copy ratio | Validation perplexity |"
    assert lines[2:] == ["| | | 90.00 |", "| ✓ | | 80.00 |", "| ✓ | ✓ | 70.13 |"]
    text = section(page, "Test perplexity")
    assert tables(text)[0]["kg-CVAE"] == ["61.23"] and "upper bound" in text
    assert tables(section(page, "Whether"))[0]["kg-CVAE"] == ["KL per response, nats", "4.5"]


def test_samples_stay_text(report):
    samples = tables(section(report[0], "Sample responses"))
    assert len(samples) == 5 and samples[0]["Seq2Seq"] == [r"North \| \<b\> \[a\](b)"]


def test_the_returned_figures_suit_mlflow(report):
    metrics = report[1]
    assert (metrics["ct/act/met"], metrics["table-5/none"], metrics["table-5/act"]) == (0.5, 90, 80)
    assert all(re.fullmatch(r"[\w./-]+", name) and np.isfinite(value) for name, value in metrics.items())


def test_the_figure_is_linked_and_an_earlier_one_is_not_kept(report, tmp_path):
    page, _, folder = report
    assert "](figure-2.png)" in page and imread(folder / "figure-2.png").std() > 0
    (tmp_path / "figure-2.png").touch()
    write_report(tmp_path, [answers("seq2seq")], [], None, {})
    assert [path.name for path in tmp_path.iterdir()] == ["report.md"]
    assert re.findall(r"## (\w+ \w+)", (tmp_path / "report.md").read_text("utf-8")) == [
        "Table 2",
        "Sample responses",
    ]


def test_a_normalised_panel_shows_shape_and_not_scale(tmp_path):
    def drawn(*distances):
        save_panels([Panel(["a", "b"], {"length": distances})], tmp_path / "map.png", normalised=True)
        return imread(tmp_path / "map.png")

    halved = drawn(2, 1)
    assert np.array_equal(halved, drawn(20, 10)) and not np.array_equal(halved, drawn(2, 0))
