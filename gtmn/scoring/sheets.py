"""The spreadsheet that a rater fills in, written and read back."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from openpyxl import Workbook, load_workbook
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.datavalidation import DataValidation

from gtmn.data.files import File
from gtmn.data.records import Record, column_key, read_records
from gtmn.errors import UserError

# The criteria of section 6.4.
_RUBRIC = (
    "Rate every response, on your own, as a reply to its message. You may sort the rows.",
    "2: relevant and natural, and also informative and interesting.",
    '1: usable as a reply, but maybe not informative enough, such as "Yes, I see".',
    "0: makes no sense, is irrelevant, or is grammatically broken.",
)
_WIDTHS = {"item": 15, "message": 60, "response": 60, "rating": 10}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_RATING = re.compile(r"\+?([012])(?:[.,]0+)?")
_PROBLEMS_SHOWN = 5


def write_sheet(path: Path, rows: Sequence[Sequence[str]]) -> None:
    """A row is an item, a message and a response."""
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "Ratings"
    for line in (*_RUBRIC, None):
        sheet.append([line])
    top, wrapped = len(_RUBRIC) + 2, Alignment(wrap_text=True, vertical="top")
    for column, (name, width) in enumerate(_WIDTHS.items(), 1):
        heading = sheet.cell(top, column, name)
        heading.font = Font(bold=True)
        sheet.column_dimensions[heading.column_letter].width = width
    for number, row in enumerate(rows, top + 1):
        for column, text in enumerate(row, 1):
            cell = sheet.cell(number, column, _NOT_IN_XML.sub("\ufffd", text))
            cell.data_type, cell.number_format, cell.alignment = "s", "@", wrapped  # `=1+1` is no formula
    choices = DataValidation(type="list", formula1='"0,1,2"', showErrorMessage=True, error="Rate 0, 1 or 2.")
    choices.add(f"D{top + 1}:D{top + len(rows)}")
    sheet.add_data_validation(choices)
    sheet.auto_filter.ref = f"A{top}:D{top + len(rows)}"
    sheet.freeze_panes = f"A{top + 1}"
    book.save(path)


def read_sheet(path: Path, items: Collection[str]) -> dict[str, int]:
    """The rating of each of these items, in whatever order the rows now are."""
    ratings: dict[str, int] = {}
    seen: set[str] = set()
    problems = []
    for record in _workbook(path) if path.suffix.lower() == ".xlsx" else read_records(File(str(path)), _is_header):
        if not (record.problem or "item" in record.values):
            raise _no_header(path)
        cells = (record.values.get(name) for name in ("item", "rating"))
        item, rating = ("" if cell is None else str(cell).strip() for cell in cells)
        if record.problem or item not in items:
            problems.append(f"row {record.line}: {record.problem or f'the key has no item {item!r:.30}'}")
        elif item in seen:
            problems.append(f"row {record.line}: item {item} comes twice")
        elif valid := _RATING.fullmatch(rating):
            ratings[item] = int(valid[1])
        else:
            problems.append(
                f"row {record.line}: " + (f"{rating!r:.30} is not 0, 1 or 2" if rating else "no rating")
            )
        seen.add(item)
    problems += [f"the row of item {item} is missing" for item in items if item not in seen]
    if problems:
        more = len(problems) - _PROBLEMS_SHOWN
        raise UserError(f"{path}: {'; '.join(problems[:_PROBLEMS_SHOWN])}" + f"; and {more:,} more" * (more > 0))
    return ratings


def _is_header(names: Collection[str]) -> bool:
    return "item" in names and "rating" in names


def _no_header(path: Path) -> UserError:
    return UserError(f"{path} is not a rating sheet: no row names the columns item and rating")


def _workbook(path: Path) -> Iterator[Record]:
    try:
        book = load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError):  # the last is broken XML
        raise UserError(f"{path} is not an XLSX workbook, or is damaged") from None
    for sheet in book.worksheets:
        rows = enumerate(sheet.values, 1)
        if names := next(filter(_is_header, ([column_key(str(cell)) for cell in row] for _, row in rows)), None):
            filled = ((number, row) for number, row in rows if any(cell is not None for cell in row))
            return (Record(number, dict(zip(names, row, strict=True))) for number, row in filled)
    raise _no_header(path)
