"""A corpus's meta-word scheme: its variables, with the word statistics that they are measured by."""

import copy
import inspect
import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np

from gtmn.config import VariableConfig, fingerprint
from gtmn.errors import UserError
from gtmn.lexicon import Lexicon
from gtmn.pairs import Pairs, Words
from gtmn.tagger.classifier import Tagger
from gtmn.text import tokenize
from gtmn.variables.base import Value, Variable
from gtmn.variables.builtin import BUILT_IN
from gtmn.variables.columns import CategoricalColumn, NumericColumn
from gtmn.variables.order import Order

ENTRY_POINT_GROUP = "gtmn.variables"
MetaWord = dict[str, Value | None]


def make_variable(config: VariableConfig, folder: Path = Path()) -> Variable:
    """Classes come from this package or from an installed entry point, never from a model's folder."""
    if config.column and config.kind == "numeric" and config.tagger:
        raise UserError(f"variables: {config.name} is numeric, and a tagger predicts labels")
    tagger = Tagger.load(folder / config.tagger) if config.tagger else None
    if config.column:
        return (NumericColumn if config.kind == "numeric" else CategoricalColumn)(config.name, tagger)
    if config.name in BUILT_IN:
        return BUILT_IN[config.name](config.name, tagger)
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if config.name not in installed.names:
        raise UserError(
            f"variables: {config.name!r} is none of {', '.join([*BUILT_IN, *sorted(installed.names)])}; "
            "give it a `column`, or install the package that defines it"
        )
    kind = installed[config.name].load()
    if not (isinstance(kind, type) and issubclass(kind, Variable)):
        raise UserError(f"the entry point {config.name!r} must be a subclass of Categorical or Real")
    return kind(config.name, tagger)


def _plug_in_source(variable: Variable) -> str:
    module = sys.modules[type(variable).__module__]
    return "" if module.__name__.startswith("gtmn.") else inspect.getsource(module)


class Scheme:
    def __init__(
        self, configs: Sequence[VariableConfig], lexicon: Lexicon, max_tokens: int, folder: Path = Path()
    ) -> None:
        self.configs = list(configs)
        self.variables = [make_variable(config, folder) for config in configs]
        self.lexicon = lexicon
        self.max_tokens = max_tokens
        self.states: dict[str, dict[str, Any]] = {}

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    def fit(self, counts: Mapping[str, Counter[Value]], base: "Scheme | None" = None) -> None:
        earlier = base.states if base else {}
        self._restore({v.name: v.fit(counts[v.name], earlier.get(v.name)) for v in self.variables})

    def _restore(self, states: dict[str, dict[str, Any]]) -> None:
        self.states = states
        for variable in self.variables:
            variable.restore(states[variable.name])

    def subset(self, names: Sequence[str]) -> "Scheme":
        kept = copy.copy(self)
        kept.configs = [config for config in self.configs if config.name in names]
        kept.variables = [variable for variable in self.variables if variable.name in names]
        kept.states = {name: self.states[name] for name in kept.names}
        return kept

    @cached_property
    def vocabulary(self) -> Words:
        return Words.of(self.lexicon.response_words, self.lexicon)

    def pairs(self, messages: Sequence[Sequence[str]], responses: Sequence[Sequence[str]]) -> Pairs:
        return Pairs.of(messages, responses, self.lexicon, self.vocabulary)

    def order(self, pairs: Pairs, goals: np.ndarray) -> Order:
        return Order(self.variables, pairs.words, pairs.messages, goals, self.max_tokens)

    def parse(self, controls: Mapping[str, object]) -> dict[str, Value]:
        """Check a caller's controls. None leaves one open."""
        for name in controls:
            if name not in self.names:
                raise UserError(f"unknown control {name!r:.60}; this model has: {', '.join(self.names) or 'none'}")
        return {v.name: v.parse(controls[v.name]) for v in self.variables if controls.get(v.name) is not None}

    def measure(self, pairs: Pairs) -> list[MetaWord]:
        columns = {v.name: v.measure_all(pairs) if v.measurable else [None] * len(pairs) for v in self.variables}
        return [{name: values[row] for name, values in columns.items()} for row in range(len(pairs))]

    def annotate(self, messages: Sequence[str], responses: Sequence[str]) -> list[MetaWord]:
        """The meta-words of raw text."""
        return self.measure(self.pairs(list(map(tokenize, messages)), list(map(tokenize, responses))))

    def definitions(self) -> list[Any]:
        """What annotations depend on besides the corpus: each variable's settings and a plug-in's source."""
        return [
            [config.model_dump(exclude={"tagger"}), _plug_in_source(variable)]
            for config, variable in zip(self.configs, self.variables, strict=True)
        ]

    def fingerprint(self) -> str:
        return fingerprint(self.names, self.states, asdict(self.lexicon))

    def save(self, folder: Path) -> None:
        configs = []
        for config, variable in zip(self.configs, self.variables, strict=True):
            tagger = f"tagger-{variable.name}.safetensors" if variable.tagger else None
            if variable.tagger:
                variable.tagger.save(folder / str(tagger))
            configs.append(config.model_dump() | {"tagger": tagger})
        described = {"variables": configs, "states": self.states, "max_tokens": self.max_tokens}
        (folder / "variables.json").write_text(json.dumps(described, indent=1))
        (folder / "lexicon.json").write_text(json.dumps(asdict(self.lexicon)))

    @classmethod
    def load(cls, folder: Path) -> "Scheme":
        described = json.loads((folder / "variables.json").read_text())
        lexicon = Lexicon(**json.loads((folder / "lexicon.json").read_text()))
        configs = list(map(VariableConfig.checked, described["variables"]))
        if any(config.tagger and Path(config.tagger).name != config.tagger for config in configs):
            raise UserError(f"{folder / 'variables.json'} names a tagger outside its folder")
        scheme = cls(configs, lexicon, described["max_tokens"], folder)
        scheme._restore(described["states"])
        return scheme
