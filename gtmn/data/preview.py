"""Pairs as preparation would read them, without Ray."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from gtmn.config import Config
from gtmn.data import corpus, raw
from gtmn.errors import UserError
from gtmn.text import clean

_FIRST_LOOK = 20_000


def preview_pairs(config: Config, limit: int, say: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Cleaned and lower-cased, before the filters. Reading may stop once there are `limit` pairs."""
    posts: list[pa.Table] = []
    next_look = _FIRST_LOOK
    for source in corpus.sources(config):
        for batch in raw.read_batches(source, config, 2000):
            for problem in filter(None, batch["problem"].to_pylist()):
                say(f"skipped {problem}")
            if "_parent" not in batch.column_names:
                yield from _cleaned(batch)
                continue
            posts.append(raw.in_both_roles(batch, 1))
            if limit and sum(map(len, posts)) > next_look:  # a dump may be far too large to join whole
                next_look *= 4
                if len(pairs := _joined(posts)) >= limit:
                    yield from pairs
                    return
    if posts:
        if not (pairs := _joined(posts)):
            raise UserError("no post replies to another in these files; is data.parent_column needed?")
        yield from pairs


def _joined(posts: list[pa.Table]) -> list[dict[str, str]]:
    return list(_cleaned(raw.join_replies(pa.concat_tables(posts).to_pandas())))


def _cleaned(pairs: pa.Table) -> Iterator[dict[str, str]]:
    columns = (pairs[name].to_pylist() for name in ("dropped", "_message", "_response"))
    for dropped, message, response in zip(*columns, strict=True):
        if not dropped and (message := clean(message)) and (response := clean(response)):
            yield {"message": message.lower(), "response": response.lower()}
