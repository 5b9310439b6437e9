"""GTMES2S (section 4): a biGRU encoder, an attentive GRU decoder and the goal tracking memory.

The decoder's state does not depend on the memory, so training runs one after the other over packed steps
(time-major, longest response first, no padding) and everything that does not recur runs once.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from gtmn.config import NetworkConfig
from gtmn.data.split import Batch
from gtmn.model.encoder import Embedding, Encoder, on_device
from gtmn.model.loss import Loss
from gtmn.model.memory import GoalMemory
from gtmn.model.output import BandedSoftmax, Features, FullSoftmax
from gtmn.model.progress import ExactProgress
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme


@dataclass(frozen=True)
class Source:
    """What stays the same for B messages while their responses are written."""

    encoded: Tensor  # H_X
    keys: Tensor  # W_h h + b_d
    padding: Tensor  # [B, S], -inf past a message's end
    prepared: tuple[Tensor, ...] = ()  # the output layer's

    def __getitem__(self, rows: Tensor | slice) -> "Source":
        prepared = tuple(part[rows] for part in self.prepared)
        return Source(self.encoded[rows], self.keys[rows], self.padding[rows], prepared)


@dataclass(frozen=True)
class State:
    decoder: Tensor  # s_t
    memory: Tensor | None  # M.v_t

    def __getitem__(self, rows: Tensor) -> "State":
        return State(self.decoder[rows], None if self.memory is None else self.memory[rows])


@dataclass(frozen=True)
class Forced:
    """The N steps of given responses, the ones that predict END included."""

    rows: np.ndarray  # in the batch
    steps: np.ndarray
    nll: Tensor
    memory: Tensor | None


class Gtmes2s(nn.Module):
    def __init__(self, scheme: Scheme, config: NetworkConfig, state_loss_weight: float = 0.0) -> None:
        super().__init__()
        self.state_loss_weight = state_loss_weight
        lexicon, variables, size = scheme.lexicon, scheme.variables, config.size
        context_size = 2 * config.encoder_size
        self.row_names = {"embedding": lexicon.response_words}
        self.encoder = Encoder(lexicon.message_words, size, config.encoder_size, config.dropout)
        self.first_state = nn.Linear(context_size, size)
        self.attend_state = nn.Linear(size, config.encoder_size, bias=False)  # W_s
        self.attend_message = nn.Linear(context_size, config.encoder_size)  # W_h, b_d
        self.attend = nn.Linear(config.encoder_size, 1, bias=False)  # U_d
        self.embedding = Embedding(len(lexicon.response_words), size)
        self.dropout = nn.Dropout(config.dropout)
        self.gru = nn.GRUCell(size + context_size, size)
        self.progress = ExactProgress(variables, size) if variables and config.exact_progress else None
        self.memory = GoalMemory(variables, config.memory_size, size) if variables and config.memory_size else None
        has_memory = self.memory is not None
        self.output = (
            FullSoftmax(lexicon, size, has_memory, config.dropout)
            if config.output == "full"
            else BandedSoftmax(scheme, self.embedding, has_memory, context_size, config.dropout)
        )

    def start(self, order: Order) -> tuple[Source, State]:
        encoded, last = self.encoder(order)
        padding = on_device(np.where(order.messages > 0, 0, -np.inf), self.embedding.weight)
        source = Source(encoded, self.attend_message(encoded), padding, self.output.prepare(order, encoded))
        values = self.memory.initial(len(order)) if self.memory else None
        return source, State(self.first_state(last).tanh(), values)

    def _embed(
        self, order: Order, rows: np.ndarray, previous: np.ndarray, needed: np.ndarray, doubts: np.ndarray | None
    ) -> Tensor:
        word = self.dropout(self.embedding(on_device(order.words.response_id[previous], self.embedding.weight)))
        return word + self.progress(order, rows, needed, doubts) if self.progress else word

    def _recur(self, source: Source, state: Tensor, word: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 8 and the GRU: s_t and C_t. Each message may have several states, in consecutive rows."""
        queries = self.attend_state(state).view(len(source.keys), -1, 1, source.keys.shape[2])
        energies = (queries + source.keys[:, None]).tanh_() @ self.attend.weight[0] + source.padding[:, None]
        context = (energies.softmax(2) @ source.encoded).flatten(0, 1)
        return self.gru(torch.cat([word, context], 1), state), context

    def _read(self, order: Order, rows: np.ndarray, states: Tensor, values: Tensor | None) -> Tensor | None:
        if self.memory is None or values is None:
            return None
        return self.memory.read(states, self.memory.represent(order.goals[rows]), values)

    def step(
        self, order: Order, source: Source, state: State, previous: np.ndarray, needed: np.ndarray
    ) -> tuple[Tensor, State]:
        """[n, V + S] Log-probabilities of the next word, for equally many hypotheses a message."""
        rows, slots = np.divmod(np.arange(len(previous)), len(previous) // len(order))
        word = self._embed(order, rows, previous, needed, None)
        decoder, context = self._recur(source, state.decoder, word)
        values = state.memory
        if self.memory and values is not None:
            values = self.memory.update(values, self.memory.drive(decoder))
        features = Features(word, decoder, context, self._read(order, rows, decoder, values), rows, slots)
        return self.output.log_probs(features, source.prepared, order), State(decoder, values)

    def force(self, batch: Batch) -> Forced:
        lengths = np.count_nonzero(batch.responses, axis=1)
        longest_first = np.argsort(-lengths, kind="stable")
        order, responses = batch.order[longest_first], batch.responses[longest_first]
        steps, rows = np.nonzero(np.arange(lengths.max() + 1)[:, None] <= lengths[longest_first])
        sizes = np.bincount(steps).tolist()
        framed = np.pad(responses, ((0, 0), (1, 1)))
        doubts = order.doubts(responses) if self.training and self.progress else None
        words = self._embed(order, rows, framed[rows, steps], order.tokens_needed(responses)[rows, steps], doubts)

        source, state = self.start(order)
        attended, decoder = Source(source.encoded, source.keys, source.padding), state.decoder
        recurred = []
        for word in words.split(sizes):
            if len(word) < len(decoder):
                attended, decoder = attended[: len(word)], decoder[: len(word)]
            decoder, context = self._recur(attended, decoder, word)
            recurred.append((decoder, context))
        states, contexts = map(torch.cat, zip(*recurred, strict=True))

        values = None
        if self.memory and state.memory is not None:
            updated = [state.memory]
            for drive in self.memory.drive(states).split(sizes):
                updated.append(self.memory.update(updated[-1][: len(drive)], drive))
            values = torch.cat(updated[1:])
        features = Features(words, states, contexts, self._read(order, rows, states, values), rows, steps)
        nll = self.output.nll(features, source.prepared, order, framed[rows, steps + 1])
        return Forced(longest_first[rows], steps, nll, values)

    def forward(self, batch: Batch) -> Loss:
        """Eq. 10 to 14, both terms as sums over pairs."""
        forced = self.force(batch)
        nll = forced.nll.sum()
        state_loss = nll.new_zeros(())
        if self.memory and forced.memory is not None:
            order, rows, steps = batch.order, forced.rows, forced.steps
            pairs = order.pairs(batch.responses)
            targets = order.goals[rows]
            tracked = np.array([variable.tracked for variable in order.variables])
            for cell in np.flatnonzero(tracked).tolist():
                progress = order.variables[cell].progress(pairs)
                targets[:, cell] = progress[rows, steps.clip(max=progress.shape[1] - 1)]
            words_after = (pairs.lengths[rows] - steps - 1)[:, None]
            counted = np.where(tracked, words_after >= 0, words_after == 0)
            state_loss = self.memory.state_update_loss(forced.memory, targets, counted).sum()
        return Loss(nll + self.state_loss_weight * state_loss, nll, len(forced.rows), state_loss)

    def log_likelihoods(self, batch: Batch) -> np.ndarray:
        """[B] log P(Y | X, M)."""
        forced = self.force(batch)
        return -np.bincount(forced.rows, forced.nll.detach().cpu().numpy())

    def goal_distances(self, batch: Batch) -> list[np.ndarray]:
        """Figure 2. For each response, [T, l]: how far each cell's value is from its goal at each token."""
        forced = self.force(batch)
        assert self.memory and forced.memory is not None
        gaps = forced.memory - self.memory.represent(batch.order.goals[forced.rows])
        distances = gaps.norm(dim=-1).detach().cpu().numpy()
        return [distances[forced.rows == row][:-1] for row in range(len(batch))]
