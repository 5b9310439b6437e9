"""Messages together with the meta-words ordered for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gtmn.errors import UserError
from gtmn.pairs import Pairs, Words
from gtmn.variables.base import Variable


@dataclass(frozen=True)
class Order:
    variables: Sequence[Variable]
    words: Words
    messages: np.ndarray  # [B, S]
    goals: np.ndarray  # [B, l], NaN where open
    max_tokens: int
    noise: np.ndarray | None = None  # [B, k] standard normal, for a network with a latent variable

    def __len__(self) -> int:
        return len(self.goals)

    def __getitem__(self, rows: np.ndarray | slice) -> "Order":
        noise = None if self.noise is None else self.noise[rows]
        taken = Order(self.variables, self.words, self.messages[rows], self.goals[rows], self.max_tokens, noise)
        for name in ("copy_sources", "usable_copies"):  # costly, and the same for a row wherever it goes
            vars(taken)[name] = getattr(self, name)[rows]
        return taken

    def trimmed(self) -> "Order":
        """Without the padding that only other messages needed."""
        return replace(self, messages=self.messages[:, : np.count_nonzero(self.messages, axis=1).max()])

    def goal(self, variable: Variable) -> np.ndarray:
        return self.goals[:, self.variables.index(variable)]

    def with_goal(self, variable: Variable, goal: np.ndarray) -> "Order":
        goals = self.goals.copy()
        goals[:, self.variables.index(variable)] = goal
        changed = replace(self, goals=goals)
        vars(changed)["copy_sources"] = self.copy_sources
        return changed

    def pairs(self, responses: np.ndarray) -> Pairs:
        return Pairs(self.words, self.messages, responses)

    @cached_property
    def length_range(self) -> tuple[np.ndarray, np.ndarray]:
        """[B] The fewest tokens (NaN if that is open) and the most."""
        for variable in self.variables:
            if bounds := variable.length_range(self.goal(variable)):
                return bounds[0], np.fmin(bounds[1], self.max_tokens)
        return np.full(len(self), np.nan), np.full(len(self), self.max_tokens)

    def word_classes(self, words: np.ndarray) -> np.ndarray:
        """[B, K, 2, M] For each of K variables with word classes: serves its goal, rules it out."""
        variables = [variable for variable in self.variables if variable.has_word_classes]
        classes = np.zeros((len(self), len(variables), 2, words.shape[1]), bool)
        for k, variable in enumerate(variables):
            classes[:, k, 0], classes[:, k, 1] = variable.word_classes(self, words)
        return classes

    @cached_property
    def copy_sources(self) -> np.ndarray:
        return self.pairs(self.messages).copy_sources()

    @cached_property
    def usable_copies(self) -> np.ndarray:
        """[B] How many of a message's words could be copied without ruling out a goal."""
        return (self.copy_sources & ~self.word_classes(self.messages)[:, :, 1].any(1)).sum(1)

    def tokens_needed(self, responses: np.ndarray) -> np.ndarray:
        """[B, T + 1, l] See `Variable.tokens_needed`."""
        needed = np.zeros((len(self), responses.shape[1] + 1, len(self.variables)), np.int64)
        for index, variable in enumerate(self.variables):
            needed[..., index] = variable.tokens_needed(self, responses)
        return needed * ~np.isnan(self.goals)[:, None]

    def doubts(self, responses: np.ndarray) -> np.ndarray:
        """[B, l] See `Variable.doubt`."""
        return np.stack([variable.doubt(self.pairs(responses)) for variable in self.variables], 1)

    def met(self, responses: np.ndarray) -> np.ndarray:
        """[B, l] Whether each goal is met. What cannot be measured counts as met."""
        met = np.ones(self.goals.shape, bool)
        for index, variable in enumerate(self.variables):
            if variable.measurable:
                met[:, index] = variable.met(self, self.pairs(responses))
        return met

    def impossible(self) -> np.ndarray:
        """[B, l] The goals that no response can meet."""
        return self.tokens_needed(np.zeros((len(self), 1), np.int64))[:, 0] > self.length_range[1][:, None]

    def possible_levels(self, variable: Variable) -> np.ndarray:
        """[B, levels] The levels that `variable` could take beside the other goals."""
        levels = variable.goals(variable.levels)
        trials = self[np.repeat(np.arange(len(self)), len(levels))].with_goal(variable, np.tile(levels, len(self)))
        return ~trials.impossible().any(1).reshape(len(self), len(levels))

    def refusals(self) -> list[UserError | None]:
        """For each row that cannot be met, the reason and the values that could be."""
        refusals: list[UserError | None] = [None] * len(self)
        for row, index in zip(*np.nonzero(self.impossible()), strict=True):
            one, variable = self[row : row + 1], self.variables[index]
            possible = [variable.levels[level] for level in np.flatnonzero(one.possible_levels(variable)[0])]
            advice = f"; valid values here: {variable.span(possible)}" if possible else ""
            ordered = f"{variable.name}={variable.span([variable.value(self.goals[row, index])]).split(',')[0]}"
            refusals[row] = UserError(f"{ordered} cannot be met: {variable.obstacle(one)}{advice}")
        return refusals
