"""Finding a corpus's files, and reading pairs and posts from them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import chitchat_dataset

from gtmn.config import Config
from gtmn.data.files import File, matches
from gtmn.data.layouts import Layout, as_one_turn, layouts
from gtmn.data.records import DELIMITED, END_OF_TURN, JSON_LINES, Record, mostly_readable, opening, read_records
from gtmn.errors import UserError

BUILT_IN = File(str(Path(chitchat_dataset.__file__).with_name("dataset.json")))
BUILT_IN_TERMS = "Trained on the BYU Chit-Chat dataset (Myers, Etchart and Fulda 2020), MIT licence."
_TABLES = (*JSON_LINES, *DELIMITED, ".json", ".parquet")
_CONVOKIT_OTHERS = ("speakers.json", "users.json", "conversations.json", "corpus.json", "index.json")
_SIDES = {"src": "tgt", "source": "target", "sources": "targets", "from": "to", "input": "output"}


@dataclass(frozen=True)
class Source:
    file: File
    targets: File | None = None  # with aligned text files, the responses to the lines of `file`
    split: str = "train"  # pairs in `train` files are split by hash where no held-out files are given

    @property
    def files(self) -> list[File]:
        return [self.file, self.targets] if self.targets else [self.file]


def sources(config: Config) -> list[Source]:
    data = config.data
    held_out = [
        replace(source, split=split)
        for split in ("validation", "test")
        for source in _find(getattr(data, split), data.format == "aligned")
    ]
    found = _find(data.paths, data.format == "aligned") if data.paths else [Source(BUILT_IN)]
    training = [source for source in found if all(source.file != other.file for other in held_out)]
    if not training:
        raise UserError("every file in data.paths is also a validation or test file")
    return training + held_out


def _find(locations: Sequence[str], aligned: bool) -> list[Source]:
    if aligned:
        files = [file for location in locations for file in _existing(location)[0]]
        if len(files) % 2:
            raise UserError("with data.format=aligned, give each file of messages and then its file of responses")
        return [Source(*pair) for pair in zip(files[::2], files[1::2], strict=True)]
    found: list[Source] = []
    for location in locations:
        files, in_folder = _existing(location)
        own = [_with_partner(file) for file in files]
        if in_folder and not (own := [source for source in own if source.targets or _is_corpus(source.file)]):
            raise UserError(f"{File(location)}: no corpus file in this folder")
        found += own
    return list(dict.fromkeys(found))


def _existing(location: str) -> tuple[list[File], bool]:
    files, in_folder = matches(location)
    if not files:
        raise UserError(f"{File(location)}: {'the folder is empty' if in_folder else 'no such file'}")
    return files, in_folder


def _beside(file: File, name: str) -> File | None:
    other = replace(file, path=file.path.removesuffix(file.name) + name)
    return other if file.system.isfile(other.path) else None


def _with_partner(file: File) -> Source:
    """Aligned files differ in one word of their names, as train.src and train.tgt do. Either stands for both."""
    if file.suffix not in _TABLES:
        for source, target in _SIDES.items():
            for own, other in ((source, target), (target, source)):
                name = re.sub(rf"(?<![A-Za-z]){own}(?![A-Za-z])", other, file.name, count=1)
                if name != file.name and (partner := _beside(file, name)):
                    return Source(file, partner) if own == source else Source(partner, file)
    return Source(file)


def _is_corpus(file: File) -> bool:
    """A folder may also hold a README, a licence, labels or ConvoKit's other files."""
    if file.name in _CONVOKIT_OTHERS and (_beside(file, "utterances.jsonl") or _beside(file, "utterances.json")):
        return False
    if file.suffix in _TABLES or (file.compression and file.suffix != ".txt"):
        return True
    if file.suffix not in ("", ".txt"):
        return False
    start = opening(file)
    return END_OF_TURN in start or start.startswith('{"') or "\t" in start.partition("\n")[0].strip()


def read_source(source: Source, config: Config) -> Iterator[Record]:
    """Pairs or posts, as `layouts` describes them, and the lines that are broken."""
    if source.file == BUILT_IN or source.targets:
        if any(variable.column for variable in config.variables):
            raise UserError("a variable needs a column, and the built-in corpus and aligned files have none")
        return _aligned_pairs(source.file, source.targets) if source.targets else _built_in_pairs()
    return mostly_readable(source.file, _laid_out(source.file, layouts(config)))


def _laid_out(file: File, candidates: list[Layout]) -> Iterator[Record]:
    """The first record that fits a layout decides it for the file."""
    layout = None
    for record in read_records(file, lambda names: any(own.fits(names) for own in candidates)):
        layout = layout or next((own for own in candidates if own.fits(record.values)), None)
        try:
            for fields in [{}] if record.problem else (layout or candidates[0]).read(record.values):
                yield Record(record.line, fields, record.problem)
        except UserError as error:
            advice = "; name yours with --set data.message_column=NAME --set data.response_column=NAME"
            yield Record(record.line, {}, str(error) if layout else f"{error}{advice}")


def _aligned_pairs(messages: File, responses: File) -> Iterator[Record]:
    lines = itertools.zip_longest(messages.lines(newline="\n"), responses.lines(newline="\n"))
    for number, (message, response) in enumerate(lines, 1):
        if message is not None and response is not None:
            yield Record(number, {"message": message, "response": response})
        elif (message or response).strip():
            shorter, longer = (messages, responses) if message is None else (responses, messages)
            raise UserError(f"{shorter} and {longer} are not aligned: the first has no line {number}")


def built_in_chats() -> Iterator[list[str]]:
    for chat in chitchat_dataset.Dataset().values():
        yield [as_one_turn([bubble["text"] for bubble in turn]) for turn in chat["messages"]]


def _built_in_pairs() -> Iterator[Record]:
    for number, turns in enumerate(built_in_chats(), 1):
        for message, response in itertools.pairwise(turns):
            yield Record(number, {"message": message, "response": response})
