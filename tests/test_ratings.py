import csv
import math
import zipfile

import numpy as np
import pytest
from openpyxl import load_workbook

from gtmn.errors import UserError
from gtmn.scoring.answers import Answers
from gtmn.scoring.ratings import export_sheets, fleiss_kappa, table_4
from gtmn.scoring.sheets import read_sheet, write_sheet
from tests.commands import gtmn

FIRST_ROW = 7


def answers(system, responses):
    messages = [f"message {n}" for n in range(len(responses))]
    return Answers(system=system, messages=messages, references=["secret"] * len(messages), responses=responses)


def rows_of(path):
    return list(load_workbook(path).active.iter_rows(min_row=FIRST_ROW, values_only=True))


def test_kappa_matches_the_published_example():
    # The worked example of Wikipedia's "Fleiss' kappa": 14 raters, 10 subjects and 5 categories.
    by_category = [
        [0, 0, 0, 0, 2, 7, 3, 2, 6, 0],
        [0, 2, 0, 3, 2, 7, 2, 5, 5, 2],
        [0, 6, 3, 9, 8, 0, 6, 3, 2, 2],
        [0, 4, 5, 2, 1, 0, 3, 2, 1, 3],
        [14, 2, 6, 0, 1, 0, 0, 2, 0, 7],
    ]
    assert fleiss_kappa(np.array(by_category).T) == pytest.approx(0.210, abs=5e-4)


def test_kappa_at_its_limits():
    assert fleiss_kappa(np.array([[3, 0], [0, 3]])) == 1
    assert fleiss_kappa(np.array([[1, 1], [1, 1]])) == -1
    assert math.isnan(fleiss_kappa(np.array([[3, 0], [3, 0]])))
    assert math.isnan(fleiss_kappa(np.array([[1, 0], [0, 1]])))


def test_sheets_are_pooled_shuffled_and_blinded(tmp_path):
    ours, theirs = answers("zebra", ["same", *["ours"] * 19]), answers("quagga", ["same", "", *["theirs"] * 18])
    assert export_sheets([ours, theirs], tmp_path / "a", raters=2, messages=1000, seed=0) == 39
    first, second = (tmp_path / "a" / "sheets" / f"rater-{n}.xlsx" for n in (1, 2))
    assert rows_of(first) != rows_of(second) and sorted(rows_of(first)) == sorted(rows_of(second))
    assert ("Message 1", "(no response)", None) in [row[1:] for row in rows_of(first)]
    with zipfile.ZipFile(first) as book:
        content = b"".join(map(book.read, book.namelist())).lower()
    assert b"theirs" in content and not any(secret in content for secret in (b"zebra", b"quagga", b"secret"))
    # Neither a row's place nor its item tells whose it is.
    export_sheets([theirs, ours], tmp_path / "b", raters=1, messages=1000, seed=0)
    assert rows_of(tmp_path / "b" / "sheets" / "rater-1.xlsx") == rows_of(first)


def test_the_seed_draws_the_same_messages_for_every_system(tmp_path):
    systems, drawn = [answers("a", ["yes"] * 30), answers("b", ["no"] * 30)], []
    for seed in (0, 1):
        assert export_sheets(systems, tmp_path / str(seed), raters=1, messages=5, seed=seed) == 10
        drawn.append({row[1] for row in rows_of(tmp_path / str(seed) / "sheets" / "rater-1.xlsx")})
    assert drawn[0] != drawn[1] and len(drawn[0]) == 5


def test_export_refuses_other_messages_and_a_used_folder(tmp_path):
    with pytest.raises(UserError, match="only one of a and b answers 'message 1'"):
        export_sheets([answers("a", ["x"]), answers("b", ["x", "y"])], tmp_path, 1, 10, 0)
    export_sheets([answers("a", ["x"])], tmp_path, 1, 10, 0)
    with pytest.raises(UserError, match="not empty"):
        export_sheets([answers("a", ["x"])], tmp_path, 1, 10, 0)


def test_cells_stay_text(tmp_path):
    texts = ["=1+1", "+1", "-2", "@SUM(A1)", "007", "1/2", "#N/A", "TRUE"]
    write_sheet(tmp_path / "sheet.xlsx", [("i", text, "bell\x07") for text in texts])
    rows = list(load_workbook(tmp_path / "sheet.xlsx").active.iter_rows(min_row=FIRST_ROW))
    assert [(row[1].value, row[1].data_type, row[1].number_format) for row in rows] == [
        (t, "s", "@") for t in texts
    ]
    assert rows[0][2].value == "bell\ufffd"


def fill(path, ratings):
    book = load_workbook(path)
    for _, message, response, rating in book.active.iter_rows(min_row=FIRST_ROW):
        rating.value = ratings[message.value[-1] + response.value]
    book.save(path)


def test_from_responses_to_table_4(tmp_path):
    for name, said in (("ours", "Fine Same"), ("theirs", "Poor Same")):
        rows = (f"message {n},reference,{response}\n" for n, response in enumerate(said.split()))
        (tmp_path / f"{name}.csv").write_text("message,reference,response\n" + "".join(rows))
    gtmn(tmp_path, "ratings", "export", "ours.csv", "theirs.csv")
    sheets = sorted((tmp_path / "ratings" / "sheets").iterdir())
    assert "row 7: no rating" in gtmn(tmp_path, "ratings", "score", *sheets, fails=True).stderr
    for sheet, fine, same in zip(sheets, (2, "+2", 1.0), (1, " 1 ", "1,0"), strict=True):
        fill(sheet, {"0Fine": fine, "0Poor": 0, "1Same": same})
    # The last rater sorted the rows, and saved them as CSV in a European locale.
    rows = list(load_workbook(sheets.pop()).active.values)
    with (tmp_path / "third.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows[: FIRST_ROW - 1] + sorted(rows[FIRST_ROW - 1 :]))
    printed = gtmn(tmp_path, "ratings", "score", *sheets, "third.csv").stdout
    # Ours has the ratings 2 2 1 and 1 1 1: they agree on 2/3 of pairs, and by chance on 5/9.
    assert [" ".join(line.split()) for line in printed.splitlines()[2:4]] == [
        "| ours | 33.3% | 66.7% | 0.0% | 1.33 ± 4.24 | 0.25 |",
        "| theirs | 0.0% | 50.0% | 50.0% | 0.50 ± 6.35 | 1.00 |",
    ]
    with pytest.raises(UserError, match="given twice"):
        table_4([sheets[0], sheets[0]], tmp_path / "ratings" / "key.json")
    with pytest.raises(UserError, match="not a key"):
        table_4(sheets, tmp_path / "ours.csv")


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", "item,rating\nia,3\nib,1.5\n", "row 2: '3' is not 0, 1 or 2; row 3: '1.5' is not"),
        ("a.csv", "item,rating\nia,1\nia,2\n", "row 3: item ia comes twice; the row of item ib is missing"),
        ("a.tsv", "item\trating\nia\t1\nib\t1\nic\t1\n", "row 4: the key has no item 'ic'"),
        ("a.csv", "message,response\nhi,yo\n", "not a rating sheet"),
        ("a.xlsx", "item,rating\n", "not an XLSX workbook"),
    ],
)
def test_a_bad_sheet_is_explained(tmp_path, name, content, problem):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=problem):
        read_sheet(tmp_path / name, ["ia", "ib"])


def test_a_damaged_workbook_is_explained(tmp_path):
    write_sheet(tmp_path / "whole.xlsx", [("ia", "hi", "yo")])
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "cut.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: 900 if "sheet1" in name else None])
    with pytest.raises(UserError, match="damaged"):
        read_sheet(tmp_path / "cut.xlsx", ["ia"])
