"""The prepare stage on Ray Data: read, filter, split, count, annotate. Only counts come to the driver."""

import json
import logging
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import ray.data

from gtmn.config import Config, fingerprint
from gtmn.data import corpus, preparation, raw
from gtmn.data.corpus import Source
from gtmn.data.files import File
from gtmn.data.report import Report, distributions, report_lines
from gtmn.data.split import SPLITS
from gtmn.lexicon import Lexicon, WordCounts
from gtmn.tagger.acts import SHIPPED_TAGGER
from gtmn.variables.scheme import Scheme
from gtmn.workflows.console import say
from gtmn.workflows.project import Project
from gtmn.workflows.storage import Place

FORMAT = 1
_BUCKET_BYTES = 32 << 20  # of input files, which may be compressed
_BLOCK_BYTES = 16 << 20
_PROBLEMS_SHOWN = 5
_REPORT = "report.json"


def read_report(prepared: Place) -> Report:
    return json.loads((prepared / _REPORT).read())


def prepare(config: Config, project: Project, base: Scheme | None) -> Place:
    """The folder of prepared data, reused while the input and the settings stay the same."""
    sources = corpus.sources(config)
    taggers = [str(SHIPPED_TAGGER), *(variable.tagger for variable in config.variables if variable.tagger)]
    key = fingerprint(
        FORMAT,
        sorted(([file.digest() for file in source.files], source.split) for source in sources),
        [File(tagger).digest() for tagger in taggers],
        config.data.model_dump(exclude={"paths", "validation", "test", "terms"}),
        Scheme(config.variables, Lexicon(), config.data.max_words).definitions(),
        base and base.fingerprint(),
    )
    folder = project.folder / "data" / key
    if (folder / _REPORT).exists():
        say("Reusing the prepared data")
    else:
        say("Preparing the data" if config.data.paths else "Preparing the built-in corpus")
        with folder.building(_REPORT) as scratch:
            _build(config, sources, base, scratch)
    say("\n".join(report_lines(read_report(folder))))
    return folder


def _tokenize_into_buckets(config: Config, sources: list[Source], work: Place) -> list[Place]:
    buckets = 2 + sum(file.size() for source in sources for file in source.files) // _BUCKET_BYTES
    trees = [source for source in sources if raw.holds_posts(source, config)]
    readers = [partial(raw.read_batches, source, config) for source in sources if source not in trees]
    if trees:
        posts = _streamed([partial(raw.read_batches, source, config) for source in trees])
        _write_buckets(posts, partial(raw.in_both_roles, buckets=buckets), work / "posts")
        readers += [partial(_join, bucket) for bucket in (work / "posts").children()]
    tokenize = partial(preparation.tokenize_batch, data=config.data, buckets=buckets)
    _write_buckets(_streamed(readers), tokenize, work / "pairs")
    return (work / "pairs").children()


def _streamed(readers: Sequence[Callable[[], Iterator[pa.Table]]]) -> ray.data.Dataset:
    def read(numbers: dict[str, Any]) -> Iterator[pa.Table]:
        for number in numbers["id"]:
            yield from readers[number]()

    # Its own CPU share keeps reading apart from the next step, which then runs on every core even for one file.
    return ray.data.range(len(readers)).map_batches(read, batch_size=None, num_cpus=0.25)


def _write_buckets(tables: ray.data.Dataset, step: Callable[[pa.Table], pa.Table], folder: Place) -> None:
    stepped = tables.map_batches(step, batch_size=raw.BATCH, batch_format="pyarrow", num_cpus=0.75)
    stepped.write_parquet(
        folder.path, filesystem=folder.system, partition_cols=["bucket"], ray_remote_args={"num_cpus": 0.75}
    )


def _build(config: Config, sources: list[Source], base: Scheme | None, folder: Place) -> None:
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    ray.data.DataContext.get_current().target_max_block_size = _BLOCK_BYTES
    data, work = config.data, folder / "work"
    folders = _tokenize_into_buckets(config, sources, work)

    dropped: Counter[str] = Counter(dict.fromkeys(preparation.RULES, 0))
    total, problems = 0, []
    for kept, own_dropped, own_problems in _for_each(folders, partial(_filter, config)):
        total += kept
        dropped.update(own_dropped)
        problems += own_problems

    counts = WordCounts()
    sizes: Counter[str] = Counter()
    for own_counts, own_sizes in _for_each(folders if total else [], partial(_count, config, total)):
        counts.add(own_counts)
        sizes.update(own_sizes)
    preparation.require_pairs(sizes, dropped)
    earlier = base.lexicon if base else None
    lexicon = Lexicon.build(counts, data.vocabulary, data.min_count, data.frequent_words, data.specificity, earlier)

    scheme = Scheme(config.variables, lexicon, data.max_words)
    values: dict[str, Counter] = defaultdict(Counter)
    checksums: Counter[str] = Counter()
    for own_values, own_checksums in _for_each(folders, partial(_annotate, config, total, scheme, folder)):
        checksums.update(own_checksums)
        for name, counter in own_values.items():
            values[name].update(counter)
    scheme.fit(values, base)
    with folder.filled() as local:
        scheme.save(local)
    work.remove()
    sides = {
        "message": (lexicon.message_words, counts.in_messages),
        "response": (lexicon.response_words, counts.in_responses),
    }
    report = {
        "format": FORMAT,
        "files": sum(len(source.files) for source in sources),
        "read": total + dropped.total(),
        "dropped": dict(dropped),
        "problems": sorted(problems)[:_PROBLEMS_SHOWN],
        "pairs": {split: sizes[split] for split in SPLITS},
        "fingerprints": {split: f"{checksums[split] % 2**64:016x}" for split in SPLITS},
        "vocabulary": {
            side: {"words": len(words) - 2, "coverage": sum(seen[word] for word in words) / seen.total()}
            for side, (words, seen) in sides.items()
        },
        "variables": distributions(scheme, values),
    }
    (folder / _REPORT).write(json.dumps(report, indent=1).encode())


def _for_each(buckets: list[Place], function: Callable[[Place], Any]) -> Iterator[Any]:
    """Pickled only to pass through Ray Data's columns as they are."""
    if buckets:
        items = ray.data.range(len(buckets), override_num_blocks=len(buckets))
        results = items.map(lambda item: {"result": pickle.dumps(function(buckets[item["id"]]))})
        yield from (pickle.loads(row["result"]) for row in results.iter_rows())


def _read(file: Place) -> pd.DataFrame:
    with file.reader() as reader:
        return pq.read_table(reader).to_pandas()


def _write(frame: pd.DataFrame, file: Place) -> None:
    with file.writer() as writer:
        pq.write_table(pa.Table.from_pandas(frame), writer)


def _read_bucket(bucket: Place) -> pd.DataFrame:
    return pd.concat((_read(file) for file in bucket.children() if file.name != "kept"), ignore_index=True)


def _join(bucket: Place) -> Iterator[pa.Table]:
    yield raw.join_replies(_read_bucket(bucket))


def _filter(config: Config, bucket: Place) -> tuple[int, Counter[str], list[str]]:
    pairs = _read_bucket(bucket)
    kept, dropped = preparation.filter_bucket(pairs, config.data)
    _write(kept, bucket / "kept")
    return len(kept), dropped, sorted(pairs["problem"][pairs["problem"] != ""])[:_PROBLEMS_SHOWN]


def _kept(config: Config, total: int, bucket: Place) -> pd.DataFrame:
    return preparation.assign_splits(_read(bucket / "kept"), config.data, total)


def _count(config: Config, total: int, bucket: Place) -> tuple[WordCounts, dict[str, int]]:
    pairs = _kept(config, total, bucket)
    return preparation.count_words(pairs[pairs["split"] == "train"]), pairs["split"].value_counts().to_dict()


def _annotate(config: Config, total: int, scheme: Scheme, folder: Place, bucket: Place) -> tuple[dict, dict]:
    values, checksums = {}, {}
    for split, pairs in _kept(config, total, bucket).groupby("split"):
        annotated = preparation.annotate(pairs, scheme)
        _write(annotated, folder / split / f"{int(bucket.name.partition('=')[2]):06}.parquet")
        checksums[split] = int(pd.util.hash_pandas_object(annotated, index=False).sum())
        if split == "train":
            values = preparation.count_values(annotated, scheme)
    return values, checksums
