"""GTMES2S (section 4): a biGRU encoder, an attentive GRU decoder and the goal tracking memory.

The decoder's state does not depend on the memory, so training runs one after the other over packed steps
(time-major, longest response first, no padding) and everything that does not recur runs once.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtmn.config import NetworkConfig
from gtmn.data.split import Batch, Split
from gtmn.model.dropout import Dropout
from gtmn.model.encoder import Embedding, Encoder
from gtmn.model.loss import Loss
from gtmn.model.memory import GoalMemory
from gtmn.model.output import BandedSoftmax, Features, FullSoftmax
from gtmn.model.products import Linear, Repeated, Times, linear, pack
from gtmn.model.progress import ExactProgress
from gtmn.model.recurrence import Graphed, Packing, gru_step, on_device, padded_to
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme


@dataclass(frozen=True)
class Source:
    """What stays the same for B messages while their responses are written."""

    encoded: Tensor  # H_X
    keys: Tensor  # 2 (W_h h + b_d)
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
    """The baselines are this network without its memory. They differ in the methods that do nothing here."""

    latent_size = 0
    reranks = 0  # the beam whose hypotheses go to `rerank`

    def __init__(self, scheme: Scheme, config: NetworkConfig, given_size: int = 0) -> None:
        """`given_size` is the width of what `_given` joins to each decoder input."""
        super().__init__()
        self.state_loss_weight = 0.0
        self.graphs: dict[tuple[int, int], Graphed] = {}
        lexicon, variables, size = scheme.lexicon, scheme.variables, config.size
        context_size = 2 * config.encoder_size
        self.row_names = {"embedding": lexicon.response_words}
        self.encoder = Encoder(lexicon.message_words, size, config.encoder_size, config.dropout)
        self.first_state = Linear(context_size, size)
        self.attend_state = Linear(size, config.encoder_size, bias=False)  # W_s
        self.attend_message = Linear(context_size, config.encoder_size)  # W_h, b_d
        self.attend = nn.Linear(config.encoder_size, 1, bias=False)  # U_d
        self.embedding = Embedding(len(lexicon.response_words), size)
        self.dropout = Dropout(config.dropout)
        self.gru = nn.GRUCell(size + given_size + context_size, size)
        self.progress = ExactProgress(variables, size) if variables and config.exact_progress else None
        self.memory = GoalMemory(variables, config.memory_size, size) if variables and config.memory_size else None
        has_memory = self.memory is not None
        self.output: FullSoftmax | BandedSoftmax = (
            FullSoftmax(lexicon, size, has_memory, config.dropout)
            if config.output == "full"
            else BandedSoftmax(scheme, self.embedding, has_memory, context_size, config.dropout)
        )

    def calibrate(self, train: Split) -> None:
        """Take from the training pairs what is not learned by gradients."""

    def sample(self, order: Order, chances: np.ndarray) -> Order:
        """Without a predictor: fill what is open. `chances` is all the randomness."""
        return order

    def rerank(self, order: Order, responses: np.ndarray) -> np.ndarray:
        """[B] What to add to each response's log-probability."""
        return np.zeros(len(order))

    def pack_for_decoding(self) -> None:
        self.requires_grad_(False)
        for layer in self.modules():
            if isinstance(layer, Linear | nn.GRUCell | nn.GRU):
                list(map(pack, layer.parameters()))
            elif isinstance(layer, BandedSoftmax):
                layer.pack()

    def _given(self, order: Order, rows: np.ndarray, word: Tensor) -> Tensor:
        return word

    def _encode(self, order: Order) -> tuple[Source, Tensor]:
        encoded, last = self.encoder(order)
        padding = on_device(np.where(order.messages > 0, 0, -np.inf), self.embedding.weight)
        return Source(encoded, 2 * self.attend_message(encoded), padding, self.output.prepare(order, encoded)), last

    def start(self, order: Order) -> tuple[Source, State]:
        source, last = self._encode(order)
        values = self.memory.initial(len(order)) if self.memory else None
        return source, State(self.first_state(last).tanh(), values)

    def _embed(
        self, order: Order, rows: np.ndarray, previous: np.ndarray, needed: np.ndarray, doubts: np.ndarray | None
    ) -> Tensor:
        word = self.dropout(self.embedding(on_device(order.words.response_id[previous], self.embedding.weight)))
        return word + self.progress(order, rows, needed, doubts) if self.progress else word

    def _recur(self, source: Source, state: Tensor, word: Tensor, times: Times) -> tuple[Tensor, Tensor]:
        """Eq. 8 and the GRU: s_t and C_t. Each message may have several states, in consecutive rows."""
        queries = times(state, self.attend_state.weight, None).view(len(source.keys), -1, 1, source.keys.shape[2])
        # tanh(x) = 2 sigmoid(2x) - 1, which is three times as fast, and the softmax ignores the constant.
        halves = source.keys[:, None].add(queries, alpha=2).sigmoid_() @ self.attend.weight[0]
        context = (source.padding[:, None].add(halves, alpha=2).softmax(2) @ source.encoded).flatten(0, 1)
        from_input = times(torch.cat([word, context], 1), self.gru.weight_ih, self.gru.bias_ih)
        return gru_step(from_input, times(state, self.gru.weight_hh, self.gru.bias_hh), state), context

    def _unroll(self, sizes: list[int], words: Tensor, decoder: Tensor, *message: Tensor) -> tuple[Tensor, ...]:
        """s_t, C_t and, with a memory, M.v_t at packed steps. `message` is a Source's first three fields."""
        times, source, recurred = Repeated(), Source(message[0], message[1], message[2]), []
        for word in words.split(sizes):
            if len(word) < len(decoder):
                source, decoder = source[: len(word)], decoder[: len(word)]
            decoder, context = self._recur(source, decoder, word, times)
            recurred.append((decoder, context))
        states, contexts = map(torch.cat, zip(*recurred, strict=True))
        if not self.memory:
            return states, contexts
        values = [self.memory.initial(sizes[0])]
        for drive in self.memory.drive(states).split(sizes):
            before = values[-1] if len(drive) == len(values[-1]) else values[-1][: len(drive)]
            values.append(self.memory.update(before, drive, times))
        return states, contexts, torch.cat(values[1:])

    def _unroll_on_gpu(self, packing: Packing, width: int, tf32: bool, *inputs: Tensor) -> tuple[Tensor, ...]:
        """`_unroll` padded to one shape for all batches: a GPU does not mind padding, and can replay a graph."""
        words, decoder, encoded, keys, padding = inputs
        shape = next(
            (own for own in self.graphs if own[0] >= len(decoder) and own[1] >= width), (len(decoder), width)
        )
        rows, width = shape
        places = on_device(packing.steps * rows + packing.rows, words)
        padded = (
            words.new_zeros((width + 1) * rows, words.shape[1]).index_copy(0, places, words),
            padded_to(decoder, rows),
            padded_to(encoded, rows, width),
            padded_to(keys, rows, width),
            padded_to(F.pad(padding, (0, width - padding.shape[1]), value=-torch.inf), rows),
        )
        if shape not in self.graphs:
            unroll = partial(self._unroll, [rows] * (width + 1))
            recurring = ("attend_state.", "attend.", "gru.", "memory.from_")
            self.graphs = {shape: Graphed(self, unroll, recurring, padded, tf32)}
        return tuple(output.index_select(0, places) for output in self.graphs[shape](*padded))

    def _read(self, order: Order, rows: np.ndarray, states: Tensor, values: Tensor | None) -> Tensor | None:
        if self.memory is None or values is None:
            return None
        return self.memory.read(states, self.memory.represent(order.goals[rows]), values)

    def step(
        self, order: Order, source: Source, state: State, previous: np.ndarray, needed: np.ndarray, words: int
    ) -> tuple[Tensor, State]:
        """[n, words + S] Log-probabilities of the next word, for equally many hypotheses a message.

        `words` of the vocabulary are scored, a number that `output.enough` gave.
        """
        rows = np.arange(len(order)).repeat(len(previous) // len(order))
        word = self._embed(order, rows, previous, needed, None)
        decoder, context = self._recur(source, state.decoder, self._given(order, rows, word), linear)
        values = state.memory
        if self.memory and values is not None:
            values = self.memory.update(values, self.memory.drive(decoder))
        features = Features(word, decoder, context, self._read(order, rows, decoder, values), rows, None)
        return self.output.log_probs(features, source.prepared, order, words), State(decoder, values)

    def force(self, batch: Batch) -> Forced:
        longest_first = np.argsort(-np.count_nonzero(batch.responses, axis=1), kind="stable")
        batch = batch[longest_first]
        forced = self._force(batch, *self.start(batch.order))
        return replace(forced, rows=longest_first[forced.rows])

    def _force(self, batch: Batch, source: Source, state: State) -> Forced:
        """For a batch with its longest responses first."""
        order, responses = batch.order, batch.responses
        packing = Packing.of(np.count_nonzero(responses, axis=1) + 1)
        rows, steps = packing.rows, packing.steps
        framed = np.pad(responses, ((0, 0), (1, 1)))
        doubts = order.doubts(responses) if self.training and self.progress else None
        needed = order.tokens_needed(responses)[rows, steps] if self.progress else rows
        words = self._embed(order, rows, framed[rows, steps], needed, doubts)

        parts = self._given(order, rows, words), state.decoder, source.encoded, source.keys, source.padding
        inputs, mixed = [part.to(self.attend.weight.dtype) for part in parts], torch.is_autocast_enabled()
        with torch.autocast(words.device.type, enabled=False):  # states stay in fp32
            if words.is_cuda and self.training and torch.is_grad_enabled():
                width = max(order.max_tokens, order.messages.shape[1], responses.shape[1])
                states, contexts, *rest = self._unroll_on_gpu(packing, width, mixed, *inputs)
            else:
                states, contexts, *rest = self._unroll(packing.sizes, *inputs)
        values = rest[0] if rest else None
        features = Features(words, states, contexts, self._read(order, rows, states, values), rows, steps)
        return Forced(
            rows, steps, self.output.nll(features, source.prepared, order, framed[rows, steps + 1]), values
        )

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
