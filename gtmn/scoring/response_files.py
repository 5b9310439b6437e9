"""A system's responses as a table with the columns message, reference and response."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from gtmn.data.files import File, locate
from gtmn.data.json_values import with_numbers
from gtmn.data.records import read_columns, read_records
from gtmn.errors import UserError
from gtmn.scoring.answers import Answers
from gtmn.text import detokenize, tokenize

_COLUMNS = ("message", "reference", "response")


def write_responses(answers: Answers, path: Path) -> None:
    """The top responses, as JSON lines."""
    rows = zip(answers.messages, answers.references, answers.responses, strict=True)
    records = (dict(zip(_COLUMNS, map(readable, row), strict=True)) for row in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")


def readable(text: str) -> str:
    return detokenize(text.split())


def read_systems(locations: Sequence[str]) -> list[Answers]:
    """Tables, named after their files, or `Answers` as JSON. Systems with one name go by their paths."""
    files = list(map(_file, locations))
    if len(set(map(str, files))) < len(files):
        raise UserError("a file of responses is given twice")
    systems = [_sorted(_stored(file) or _from_table(file)) for file in files]
    if len({own.system for own in systems}) < len(systems):
        for own, location in zip(systems, locations, strict=True):
            own.system = str(File(location))
    return systems


def _file(location: str) -> File:
    system, path = locate(location)
    return File("-") if location == "-" else File(path, system)


def _stored(file: File) -> Answers | None:
    record = next(read_records(file, lambda names: True), None) if file.suffix == ".json" else None
    if not (record and {"system", "responses"} <= record.values.keys()):
        return None
    try:
        answers = Answers.model_validate(with_numbers(record.values))
    except ValidationError as error:
        raise UserError(f"{file}: {UserError.from_validation(error)}") from None
    answers.messages[:] = map(_settled, answers.messages)
    answers.references[:] = map(_settled, answers.references)
    return answers


def _settled(text: str) -> str:
    """Cleaning twice can remove more, such as a leading `>`. Files pair up whether or not gtmn wrote them."""
    return " ".join(tokenize(readable(text)))


def _from_table(file: File) -> Answers:
    """A row is a test pair. One with a blank reference only adds a response to its message's several."""
    pairs: list[list[str]] = []
    references, responses = defaultdict[str, set[str]](set), defaultdict[str, list[str]](list)
    first_lines: dict[str, int] = {}
    for record, written in read_columns(file, [[name] for name in _COLUMNS]):
        message, reference, response = row = [_settled(" ".join(tokenize(text))) for text in written]
        first_lines.setdefault(message, record.line)
        responses[message].append(response)
        if written[1].strip():
            references[message].add(reference)
            pairs.append(row)
    if not responses:
        raise UserError(f"{file} holds no records")
    if lines := [line for message, line in first_lines.items() if message not in references]:
        raise UserError(f"{file}, line {lines[0]}: this message has no reference in any row")
    several = sorted(message for message, own in references.items() if len(own) > 1)
    return Answers(
        system=file.name.removesuffix(file.compression).rpartition(".")[0] or file.name,
        messages=[row[0] for row in pairs],
        references=[row[1] for row in pairs],
        responses=[row[2] for row in pairs],
        several_references=[sorted(references[message]) for message in several],
        several_responses=[responses[message] for message in several],
    )


def _sorted(answers: Answers) -> Answers:
    """So that files pair up whatever the order of their rows."""
    rows = sorted(range(len(answers.messages)), key=lambda row: (answers.messages[row], answers.references[row]))
    for column in answers.columns():
        column[:] = [column[row] for row in rows]
    return answers
