"""Finding a corpus's files and reading raw pairs from them."""

import glob
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import chitchat_dataset

from gtmn.config import Config
from gtmn.data.records import Columns, Record, format_of, read_records
from gtmn.errors import UserError

BUILT_IN = Path(chitchat_dataset.__file__).with_name("dataset.json")
BUILT_IN_TERMS = "Trained on the BYU Chit-Chat dataset (Myers, Etchart and Fulda 2020), MIT licence."
_MESSAGE_NAMES = ("message", "prompt", "context", "question", "input", "source", "query")
_RESPONSE_NAMES = ("response", "completion", "reply", "answer", "output", "target")


def find_files(patterns: Sequence[str]) -> list[Path]:
    """Files, the readable files under folders, and the matches of globs, each once."""
    files: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if path.is_dir():
            visible = (file for file in path.rglob("[!.]*") if "/." not in f"/{file.relative_to(path)}")
            found = [file for file in visible if format_of(file) and file.suffix.lower() != ".txt"]
        else:
            found = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not (found := [file.absolute() for file in found if file.is_file()]):
            raise UserError(
                f"{pattern}: no {'CSV, TSV or JSON lines file in it' if path.is_dir() else 'such file'}"
            )
        files += sorted(found)
    return list(dict.fromkeys(files))


def sources(config: Config) -> list[tuple[Path, str]]:
    """Each file with its split. Pairs in `train` files are split by hash where no files are given."""
    data = config.data
    held_out = [(file, split) for split in ("validation", "test") for file in find_files(getattr(data, split))]
    files = find_files(data.paths) if data.paths else [BUILT_IN]
    training = [(file, "train") for file in files if file not in dict(held_out)]
    if not training:
        raise UserError("every file in data.paths is also a validation or test file")
    return training + held_out


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def columns(config: Config) -> Columns:
    data = config.data
    return {
        "message": [data.message_column] if data.message_column else _MESSAGE_NAMES,
        "response": [data.response_column] if data.response_column else _RESPONSE_NAMES,
    } | {variable.name: [variable.column] for variable in config.variables if variable.column}


def read_pairs(path: Path, wanted: Columns) -> Iterator[Record]:
    if path != BUILT_IN:
        return read_records(path, wanted)
    if len(wanted) > 2:
        raise UserError("the built-in corpus has no columns for variables; give --data")
    return _built_in_pairs()


def built_in_chats() -> Iterator[list[str]]:
    for chat in chitchat_dataset.Dataset().values():
        yield [_one_turn([bubble["text"].strip() for bubble in turn]) for turn in chat["messages"]]


def _built_in_pairs() -> Iterator[Record]:
    for number, turns in enumerate(built_in_chats(), 1):
        for message, response in itertools.pairwise(turns):
            yield Record(number, {"message": message, "response": response})


def _one_turn(bubbles: list[str]) -> str:
    """Sending a chat bubble ends a sentence, with or without a full stop."""
    return " ".join([bubble + "." if bubble[-1:].isalnum() else bubble for bubble in bubbles[:-1]] + bubbles[-1:])
