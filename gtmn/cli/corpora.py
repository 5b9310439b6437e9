"""The commands that look at text without training a generator."""

import itertools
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
    paths: Annotated[list[str], Argument(help="Files, folders, globs or URIs.")],
    limit: Annotated[int, Option(min=0, help="How many pairs; 0 is all.")] = 20,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as data.message_column=body.")
    ] = None,
) -> None:
    """Print pairs as they would be read: cleaned and lower-cased, before the filters."""
    from gtmn.config import Config, with_overrides
    from gtmn.data.preview import preview_pairs

    config = Config.checked(with_overrides({"data": {"paths": paths}}, settings or ()))
    pair = None
    for pair in itertools.islice(preview_pairs(config, limit, say), limit or None):
        print(as_json_line(pair))
    if pair is None:
        raise UserError("no pair in these files has both a message and a response")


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
        meta_words = scheme.annotate([pair[0] for pair, _ in batch], [pair[1] for pair, _ in batch])
        for (_, whole), meta_word in zip(batch, meta_words, strict=True):
            print(as_json_line(whole | {"meta_word": meta_word}))


def _batches_to_annotate(path: Path) -> Iterator[list[tuple[list[str], dict[str, Any]]]]:
    """Each pair with everything that its record held."""
    from gtmn.config import Config
    from gtmn.data.files import File
    from gtmn.data.json_values import with_numbers
    from gtmn.data.layouts import PairTable
    from gtmn.data.records import read_columns
    from gtmn.request import MAX_MESSAGE_CHARACTERS

    batch: list[tuple[list[str], dict[str, Any]]] = []
    longest, table = 0, PairTable(Config())
    for record, pair in read_columns(File(str(path)), [table.message, table.response]):
        if (size := max(map(len, pair))) > MAX_MESSAGE_CHARACTERS:
            raise UserError(f"{path}, line {record.line}: a text of over {MAX_MESSAGE_CHARACTERS:,} characters")
        longest = max(longest, size)
        if batch and len(batch) * longest > _CHARACTERS_AT_ONCE:
            yield batch
            batch, longest = [], size
        batch.append((pair, with_numbers(record.written or record.values)))
    if batch:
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
