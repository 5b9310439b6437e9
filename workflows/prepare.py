"""The prepare stage on Ray Data: read, filter, split, count, annotate. Only counts come to the driver."""

import json
import logging
import pickle
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import ray.data

from gtmn.config import Config, fingerprint
from gtmn.data import corpus, preparation
from gtmn.data.split import SPLITS
from gtmn.lexicon import Lexicon, WordCounts
from gtmn.tagger.acts import SHIPPED_TAGGER
from gtmn.variables.scheme import Scheme
from gtmn.workflows.console import say
from gtmn.workflows.project import Project, building

FORMAT = 1
_BUCKET_BYTES = 32 << 20  # of input files, which may be compressed
_PROBLEMS_SHOWN = 5


def read_report(prepared: Path) -> dict[str, Any]:
    return json.loads((prepared / "report.json").read_text())


def prepare(config: Config, project: Project, base: Scheme | None) -> Path:
    """The folder of prepared data, reused while the input and the settings stay the same."""
    sources = corpus.sources(config)
    taggers = [SHIPPED_TAGGER, *(Path(variable.tagger) for variable in config.variables if variable.tagger)]
    key = fingerprint(
        FORMAT,
        sorted((corpus.digest(path), split) for path, split in sources),
        list(map(corpus.digest, taggers)),
        config.data.model_dump(exclude={"paths", "validation", "test", "terms"}),
        Scheme(config.variables, Lexicon(), config.data.max_words).definitions(),
        base and base.fingerprint(),
    )
    folder = project.folder / "data" / key
    if not folder.exists():
        say(f"Preparing {len(sources)} file(s)" if config.data.paths else "Preparing the built-in corpus")
        with building(folder) as scratch:
            _build(config, sources, base, scratch)
    report = read_report(folder)
    sizes = ", ".join(f"{report['pairs'][split]:,} {split}" for split in SPLITS)
    dropped = ", ".join(f"{count:,} {rule.replace('_', ' ')}" for rule, count in report["dropped"].items() if count)
    say(f"Data: {report['read']:,} pairs read; kept {sizes}; dropped {dropped or 'none'}")
    for problem in report["problems"]:
        say(f"  skipped {problem}")
    return folder


def _build(config: Config, sources: list[tuple[Path, str]], base: Scheme | None, folder: Path) -> None:
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    data, work = config.data, folder / "work"
    buckets = 2 + sum(path.stat().st_size for path, _ in sources) // _BUCKET_BYTES
    (
        ray.data.from_items([{"path": str(path), "split": split} for path, split in sources])
        # Half a CPU keeps reading apart from tokenising, so that even one file is tokenised on every core.
        .map_batches(partial(_read, config), batch_size=None, num_cpus=0.5)
        .map_batches(
            partial(preparation.tokenize_batch, data=data, buckets=buckets),
            batch_size=preparation.BATCH,
            batch_format="pyarrow",
            num_cpus=0.75,
        )
        .write_parquet(str(work), partition_cols=["bucket"])
    )
    folders = sorted(work.glob("bucket=*"))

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
    lexicon = Lexicon.build(
        counts, data.vocabulary, data.min_count, data.frequent_words, data.specificity, base and base.lexicon
    )

    scheme = Scheme(config.variables, lexicon, data.max_words)
    values: dict[str, Counter] = defaultdict(Counter)
    checksums: Counter[str] = Counter()
    for own_values, own_checksums in _for_each(folders, partial(_annotate, config, total, scheme, folder)):
        checksums.update(own_checksums)
        for name, counter in own_values.items():
            values[name].update(counter)
    scheme.fit(values, base)
    scheme.save(folder)
    shutil.rmtree(work)
    said = counts.in_responses
    report = {
        "format": FORMAT,
        "read": total + dropped.total(),
        "dropped": dict(dropped),
        "problems": sorted(problems)[:_PROBLEMS_SHOWN],
        "pairs": {split: sizes[split] for split in SPLITS},
        "fingerprints": {split: f"{checksums[split] % 2**64:016x}" for split in SPLITS},
        "response_words": len(lexicon.response_words) - 2,
        "response_coverage": round(sum(said[word] for word in lexicon.response_words) / said.total(), 4),
    }
    (folder / "report.json").write_text(json.dumps(report, indent=1))


def _for_each(buckets: list[Path], function: Callable[[Path], Any]) -> Iterator[Any]:
    """Pickled only to pass through Ray Data's columns as they are."""
    if buckets:
        items = ray.data.from_items(
            [{"bucket": str(bucket)} for bucket in buckets], override_num_blocks=len(buckets)
        )
        results = items.map(lambda item: {"result": pickle.dumps(function(Path(item["bucket"])))})
        yield from (pickle.loads(row["result"]) for row in results.iter_rows())


def _read(config: Config, files: dict[str, Any]) -> Iterator[pa.Table]:
    for path, split in zip(files["path"], files["split"], strict=True):
        yield from preparation.read_batches(Path(path), str(split), config)


def _filter(config: Config, bucket: Path) -> tuple[int, Counter[str], list[str]]:
    raw = pd.concat(map(pd.read_parquet, bucket.glob("*.parquet")), ignore_index=True)
    kept, dropped = preparation.filter_bucket(raw, config.data)
    kept.to_parquet(bucket / "kept")
    return len(kept), dropped, sorted(raw["problem"][raw["problem"] != ""])[:_PROBLEMS_SHOWN]


def _kept(config: Config, total: int, bucket: Path) -> pd.DataFrame:
    return preparation.assign_splits(pd.read_parquet(bucket / "kept"), config.data, total)


def _count(config: Config, total: int, bucket: Path) -> tuple[WordCounts, dict[str, int]]:
    pairs = _kept(config, total, bucket)
    return preparation.count_words(pairs[pairs["split"] == "train"]), pairs["split"].value_counts().to_dict()


def _annotate(config: Config, total: int, scheme: Scheme, folder: Path, bucket: Path) -> tuple[dict, dict]:
    values, checksums = {}, {}
    for split, pairs in _kept(config, total, bucket).groupby("split"):
        annotated = preparation.annotate(pairs, scheme)
        (folder / split).mkdir(exist_ok=True)
        annotated.to_parquet(folder / split / f"{int(bucket.name.partition('=')[2]):06}.parquet")
        checksums[split] = int(pd.util.hash_pandas_object(annotated, index=False).sum())
        if split == "train":
            values = preparation.count_values(annotated, scheme)
    return values, checksums
