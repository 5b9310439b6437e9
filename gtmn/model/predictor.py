"""Meta-word prediction: the paper's independent distributions (section 5.2), and a joint one."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from gtmn.config import PredictorConfig
from gtmn.data.split import Batch
from gtmn.model.encoder import Encoder
from gtmn.model.loss import Loss
from gtmn.model.recurrence import on_device
from gtmn.variables import Real, Variable
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme

_SEEN_TO_BE_LEARNED = 40


class Predictor(nn.Module, ABC):
    def __init__(self, scheme: Scheme, config: PredictorConfig, width: int) -> None:
        super().__init__()
        self.entropy_weight = config.entropy_weight
        self.encoder = Encoder(scheme.lexicon.message_words, config.size, config.size, 0.0)
        outputs = [[f"{v.name}={output}" for output in self._outputs(v)] for v in scheme.variables]
        self.sizes = list(map(len, outputs))
        self.row_names = {"heads": [name for names in outputs for name in names]}
        self.heads = nn.Linear(width, sum(self.sizes))

    def _outputs(self, variable: Variable) -> list:
        return variable.levels

    @abstractmethod
    def sample(self, order: Order, chances: np.ndarray) -> Order:
        """Fill the open goals. `chances`, [B, l] in (0, 1), is all the randomness."""

    def _loss(self, nll: Tensor, entropy: Tensor, counted: np.ndarray) -> Loss:
        weights = on_device(counted, nll)
        nll, entropy = (nll * weights).sum(), (entropy * weights).sum()
        return Loss(nll - self.entropy_weight * entropy, nll, float(counted.sum()), entropy)


def _multinomial(logits: Tensor, levels: np.ndarray) -> Tensor:
    """[2, B] The negative log-likelihood of `levels`, and the entropy."""
    log_probs = logits.float().log_softmax(1)
    nll = -log_probs.gather(1, on_device(levels[:, None], logits))[:, 0]
    return torch.stack([nll, -(log_probs.exp() * log_probs).sum(1)])


def _draw(variable: Variable, logits: Tensor, chances: np.ndarray, allowed: np.ndarray | bool = True) -> np.ndarray:
    mass = np.cumsum((logits.double().softmax(1).cpu().numpy() + 1e-30) * allowed, axis=1)
    return variable.goals(variable.levels)[(mass < chances[:, None] * mass[:, -1:]).sum(1)]


def _with_drawn(order: Order, variable: Variable, drawn: np.ndarray) -> Order:
    return order.with_goal(variable, np.where(np.isnan(order.goal(variable)), drawn, order.goal(variable)))


class IndependentPredictor(Predictor):
    """A multinomial for each categorical variable and a normal distribution for each real one."""

    def __init__(self, scheme: Scheme, config: PredictorConfig) -> None:
        super().__init__(scheme, config, 2 * config.size)

    def _outputs(self, variable: Variable) -> list:
        return ["mean", "log variance"] if isinstance(variable, Real) else variable.levels

    def _distributions(self, order: Order) -> list[tuple[Variable, Tensor]]:
        outputs = self.heads(self.encoder(order)[1]).float().split(self.sizes, 1)
        return list(zip(order.variables, outputs, strict=True))

    def forward(self, batch: Batch) -> Loss:
        terms = []
        for variable, output in self._distributions(batch.order):
            goals = batch.order.goal(variable)
            if isinstance(variable, Real):
                # Without a floor, a variable that is mostly 0 drives the variance to nothing.
                mean, log_variance = output[:, 0], output[:, 1].clamp(min=-9)
                spread = log_variance + math.log(2 * math.pi)
                error = (on_device(goals, mean) - mean) ** 2 / log_variance.exp()
                terms.append(torch.stack([spread + error, spread + 1]) / 2)
            else:
                terms.append(_multinomial(output, variable.level_of(goals)))
        nll, entropy = torch.stack(terms, 2)
        return self._loss(nll, entropy, np.ones(batch.order.goals.shape, bool))

    def sample(self, order: Order, chances: np.ndarray) -> Order:
        for (variable, output), chance in zip(self._distributions(order), chances.T, strict=True):
            if isinstance(variable, Real):
                noise = torch.special.ndtri(on_device(chance, output))
                drawn = (output[:, 0] + noise * (output[:, 1].clamp(min=-9) / 2).exp()).clamp(0, 1).cpu().numpy()
            else:
                drawn = _draw(variable, output, chance)
            order = _with_drawn(order, variable, drawn)
        return order


class JointPredictor(Predictor):
    """Predicts each variable from the message and from any of the others, so it can fill them in turn.

    Training hides a random subset. Sampling rules out levels that no response could meet.
    """

    def __init__(self, scheme: Scheme, config: PredictorConfig) -> None:
        width = 4 * config.size
        super().__init__(scheme, config, width)
        self.row_names["known"] = [*self.row_names["heads"], *(f"{name} is open" for name in scheme.names)]
        self.known = nn.EmbeddingBag(len(self.row_names["known"]), width, mode="sum")
        nn.init.normal_(self.known.weight, std=0.1)
        self.from_message = nn.Linear(2 * config.size, width)
        self.layers = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.GELU())

    def _logits(self, message: Tensor, order: Order, is_open: np.ndarray) -> list[Tensor]:
        levels = np.stack([v.level_of(np.nan_to_num(order.goal(v))) for v in order.variables], 1)
        ends = np.cumsum(self.sizes)
        rows = np.where(is_open, ends[-1] + np.arange(len(ends)), ends - self.sizes + levels)
        hidden = self.from_message(message) + self.known(on_device(rows, message))
        return self.heads(self.layers(hidden)).split(self.sizes, 1)

    def forward(self, batch: Batch) -> Loss:
        order = batch.order
        ranks = torch.rand(order.goals.shape).argsort(1).numpy()
        hidden = ranks <= torch.randint(ranks.shape[1], (len(order), 1)).numpy()
        logits = self._logits(self.encoder(order)[1], order, hidden)
        terms = [
            _multinomial(own, v.level_of(order.goal(v))) for v, own in zip(order.variables, logits, strict=True)
        ]
        nll, entropy = torch.stack(terms, 2)
        picks_words = [variable.has_word_classes for variable in order.variables]
        return self._loss(nll, entropy, hidden * np.where(picks_words, _within_reach(batch)[:, None], 1))

    def sample(self, order: Order, chances: np.ndarray) -> Order:
        message = self.encoder(order)[1]
        for index in np.argsort([-variable.priority for variable in order.variables], kind="stable"):
            variable, is_open = order.variables[index], np.isnan(order.goals)
            if is_open[:, index].any():
                possible = order.possible_levels(variable)
                possible &= [level not in variable.only_on_request for level in variable.levels]
                allowed = possible | ~possible.any(1, keepdims=True)
                drawn = _draw(variable, self._logits(message, order, is_open)[index], chances[:, index], allowed)
                order = _with_drawn(order, variable, drawn)
        return order


def _within_reach(batch: Batch) -> np.ndarray:
    """[B] Low for a response with a word that the generator has hardly seen and cannot copy.

    Such responses would teach orders that the generator can only fill with a rare word picked at random.
    They are mostly long, so only the variables that pick words learn less from them.
    """
    order, said = batch.order, batch.responses
    seen = order.words.seen[said] * (order.words.response_id[said] == said)
    at_hand = (said == 0) | (said[:, :, None] == order.messages[:, None]).any(2)
    return np.where(at_hand, 1, seen / _SEEN_TO_BE_LEARNED).min(1).clip(0.02, 1)


def make_predictor(scheme: Scheme, config: PredictorConfig) -> Predictor:
    return (JointPredictor if config.kind == "joint" else IndependentPredictor)(scheme, config)
