"""The data report: what was read, what each rule dropped, and what the corpus is like."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gtmn.variables.base import Value, as_text
from gtmn.variables.scheme import Scheme

Report = dict[str, Any]
_LABELS_SHOWN = 8
_BARS = "▁▂▃▄▅▆▇█"


def distributions(scheme: Scheme, counts: Mapping[str, Counter[Value]]) -> dict[str, list[tuple[Value, int]]]:
    """For each variable, the training pairs at each of its levels."""
    found = {}
    for variable in scheme.variables:
        own = counts[variable.name]
        pairs = np.bincount(variable.level_of(variable.goals(list(own))), list(own.values()), len(variable.levels))
        found[variable.name] = list(zip(variable.levels, pairs.astype(int).tolist(), strict=True))
    return found


def report_lines(report: Report) -> Iterator[str]:
    kept = ", ".join(f"{count:,} {split}" for split, count in report["pairs"].items())
    dropped = ", ".join(f"{count:,} {rule.replace('_', ' ')}" for rule, count in report["dropped"].items() if count)
    vocabularies = (
        f"{own['words']:,} {side} words cover {own['coverage']:.1%}" for side, own in report["vocabulary"].items()
    )
    rows = [("read", f"{report['read']:,} pairs from {report['files']} file(s)"), ("dropped", dropped or "none")]
    rows += [("skipped", problem) for problem in report["problems"]]
    rows += [("kept", kept), ("vocabulary", "; ".join(vocabularies))]
    rows += [(name, _distribution(levels)) for name, levels in report["variables"].items()]
    width = max(len(name) for name, _ in rows)
    return (f"  {name:<{width}}  {text}" for name, text in rows)


def _distribution(levels: list[tuple[Value, int]]) -> str:
    counts = Counter(dict(levels))
    if len(levels) > _LABELS_SHOWN and not isinstance(levels[0][0], str):
        level, most = counts.most_common(1)[0]
        bars = "".join(_BARS[round(count / most * (len(_BARS) - 1))] for _, count in levels)
        return f"{levels[0][0]:g} {bars} {levels[-1][0]:g}, most often {level:g} ({most / counts.total():.0%})"
    shown = (f"{as_text(level)} {count / counts.total():.0%}" for level, count in counts.most_common(_LABELS_SHOWN))
    return ", ".join(shown)
