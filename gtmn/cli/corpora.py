"""The commands that look at text without training a generator."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from gtmn.cli.common import ModelOption, as_json_line, say
from gtmn.errors import UserError
from gtmn.locate import model_folder

app = Typer()
_CHARACTERS_AT_ONCE = 300_000  # with padding


@app.command()
def preview(
    paths: Annotated[list[str], Argument(help="Files, folders or globs.")],
    limit: Annotated[int, Option(min=0, help="How many pairs; 0 is all.")] = 20,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as data.message_column=body.")
    ] = None,
) -> None:
    """Print pairs as they would be read: cleaned and lower-cased, before the filters."""
    from gtmn.config import Config, with_overrides
    from gtmn.data import corpus
    from gtmn.text import clean

    columns = corpus.columns(Config.checked(with_overrides({}, settings or ())))

    def pairs() -> Iterator[dict[str, str]]:
        for path in corpus.find_files(paths):
            for record in corpus.read_pairs(path, columns):
                if record.problem:
                    say(f"skipped {path}, line {record.line}: {record.problem}")
                    continue
                pair = {side: clean(record.fields[side]).lower() for side in ("message", "response")}
                if all(pair.values()):
                    yield pair

    for pair in itertools.islice(pairs(), limit or None):
        print(as_json_line(pair))


@app.command()
def annotate(
    input: Annotated[Path, Option(help="Pairs as JSON lines, CSV or TSV, or - for JSON lines on standard input.")],
    model: ModelOption = None,
) -> None:
    """Add to each pair its meta-word, as a model measures it."""
    from gtmn.model.folder import Model

    with model_folder(model, say) as folder:
        scheme = Model.load(folder).scheme
    for batch in _batches_to_annotate(input):
        meta_words = scheme.annotate(*([pair[side] for pair, _ in batch] for side in ("message", "response")))
        for (_, whole), meta_word in zip(batch, meta_words, strict=True):
            print(as_json_line(whole | {"meta_word": meta_word}))


def _batches_to_annotate(path: Path) -> Iterator[list[tuple[dict[str, str], dict[str, Any]]]]:
    """Each pair with everything that its line held."""
    from gtmn.config import Config
    from gtmn.data import corpus
    from gtmn.request import MAX_MESSAGE_CHARACTERS

    batch: list[tuple[dict[str, str], dict[str, Any]]] = []
    longest = 0
    for record in corpus.read_pairs(path, corpus.columns(Config())):
        size = max(map(len, record.fields.values()), default=0)
        if record.problem or size > MAX_MESSAGE_CHARACTERS:
            problem = record.problem or f"a text of over {MAX_MESSAGE_CHARACTERS:,} characters"
            raise UserError(f"{path}, line {record.line}: {problem}")
        longest = max(longest, size)
        if batch and len(batch) * longest > _CHARACTERS_AT_ONCE:
            yield batch
            batch, longest = [], size
        batch.append((record.fields, json.loads(record.json, strict=False) if record.json else record.fields))
    yield batch


@app.command()
def tagger(
    corpus: Annotated[Path, Argument(help="swda.zip, or your own labelled CSV, TSV or JSON lines file.")],
    out: Annotated[Path, Option(help="The tagger file to write.")] = Path("tagger.safetensors"),
    text: Annotated[str, Option(help="The column of texts.")] = "text",
    label: Annotated[str, Option(help="The column of labels.")] = "label",
) -> None:
    """Train the classifier that measures dialogue acts, or any labelled column."""
    from gtmn.tagger.build import build_tagger

    print(as_json_line(build_tagger(corpus, out, text, label, say)))
