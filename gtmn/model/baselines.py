"""The baselines of section 6.3: the same encoder, decoder and search, without the memory."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtmn.config import NetworkConfig
from gtmn.data.split import Batch, Split
from gtmn.errors import UserError
from gtmn.lexicon import Lexicon
from gtmn.model.encoder import Encoder
from gtmn.model.loss import Loss
from gtmn.model.network import Gtmes2s, Source, State
from gtmn.model.output import Features, FullSoftmax
from gtmn.model.recurrence import on_device
from gtmn.variables import Categorical, Real, Variable
from gtmn.variables.order import Order
from gtmn.variables.scheme import Scheme


class Seq2Seq(Gtmes2s):
    takes = "no variables"

    def __init__(self, scheme: Scheme, config: NetworkConfig, given_size: int = 0) -> None:
        plain = {"memory_size": 0, "exact_progress": False, "output": "full"}
        super().__init__(scheme, config.model_copy(update=plain), given_size)

    @staticmethod
    def accepts(variables: list[Variable]) -> bool:
        return not variables


class ConditionalTraining(Seq2Seq):
    """CT (See et al. 2019): an embedding of each control joins every decoder input."""

    takes = "at least one variable"
    WIDTH, BUCKETS = 10, 10
    bounds: Tensor

    def __init__(self, scheme: Scheme, config: NetworkConfig) -> None:
        variables = scheme.variables
        super().__init__(scheme, config, self.WIDTH * len(variables))
        groups = [
            [f"{v.name}={x}" for x in (range(self.BUCKETS) if isinstance(v, Real) else v.levels)] for v in variables
        ]
        self.row_names["controls"] = [name for names in groups for name in names]
        self.row_names["bounds"] = scheme.names
        self.first_rows = np.cumsum([0, *map(len, groups[:-1])])
        self.is_real = np.array([isinstance(variable, Real) for variable in variables])
        self.controls = nn.Embedding(len(self.row_names["controls"]), self.WIDTH)
        self.register_buffer("bounds", torch.zeros(len(variables), self.BUCKETS - 1))

    @staticmethod
    def accepts(variables: list[Variable]) -> bool:
        return bool(variables)

    def calibrate(self, train: Split) -> None:
        """Buckets of equal counts. Where bounds are equal, the buckets between them stay empty."""
        shares = np.arange(1, self.BUCKETS) / self.BUCKETS
        bounds = np.quantile(train.goals, shares, axis=0, method="inverted_cdf").T
        # The top bucket must not be empty when a tenth or more of the values are the highest.
        self.bounds.copy_(torch.from_numpy(np.minimum(bounds, train.goals.max(0)[:, None] - 1e-6)))

    def _given(self, order: Order, rows: np.ndarray, word: Tensor) -> Tensor:
        goals = on_device(order.goals, self.bounds)
        levels = torch.where(on_device(self.is_real, word), (goals[..., None] > self.bounds).sum(2), goals.long())
        controls = self.controls(levels + on_device(self.first_rows, word)).flatten(1)
        return torch.cat([word, controls.index_select(0, on_device(rows, word))], 1)


class ScSeq2Seq(Seq2Seq):
    """SC-Seq2Seq (Zhang et al. 2018): words whose learned usage is near the ordered specificity get a bonus."""

    takes = "one numeric variable"

    def __init__(self, scheme: Scheme, config: NetworkConfig) -> None:
        super().__init__(scheme, config)
        self.output = _KernelSoftmax(scheme.lexicon, config.size, config.dropout)

    @staticmethod
    def accepts(variables: list[Variable]) -> bool:
        return len(variables) == 1 and isinstance(variables[0], Real)

    def sample(self, order: Order, chances: np.ndarray) -> Order:
        return replace(order, goals=np.nan_to_num(order.goals, nan=0.5))  # section 6.5


class _KernelSoftmax(FullSoftmax):
    """a * logits + b * N(s; u(w), 1)"""

    USAGE_SIZE = 16
    UNIT = 50.0  # of b: on [0, 1] the density only runs from 0.24 to 0.40, and b must make up for that

    def __init__(self, lexicon: Lexicon, size: int, dropout: float) -> None:
        super().__init__(lexicon, size, False, dropout)
        self.row_names["usage"] = lexicon.response_words
        self.usage = nn.Parameter(0.01 * torch.randn(len(lexicon.response_words), self.USAGE_SIZE))
        self.to_specificity = nn.Linear(self.USAGE_SIZE, 1)
        self.a, self.b = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))

    def logits(self, features: Features, order: Order) -> Tensor:
        logits = super().logits(features, order).to(self.a.dtype)
        with torch.autocast(logits.device.type, enabled=False):
            gaps = on_device(order.goals, self.a) - self.to_specificity(self.usage).sigmoid().T
            bonus = (-(gaps**2) / 2).exp() * (self.b * self.UNIT / math.sqrt(2 * math.pi))
            return torch.addcmul(bonus.index_select(0, on_device(features.rows, logits)), self.a, logits)


class KgCvae(Seq2Seq):
    """kg-CVAE (Zhao et al. 2017). Its NLL includes the KL term, so its perplexity is an upper bound."""

    takes = "one categorical variable"
    latent_size = 200
    ACT_SIZE, HIDDEN = 30, 400

    def __init__(self, scheme: Scheme, config: NetworkConfig) -> None:
        super().__init__(scheme, config, self.ACT_SIZE)
        acts, words = list(map(str, scheme.variables[0].levels)), scheme.lexicon.response_words
        context = 2 * config.encoder_size
        seen = context + self.latent_size

        def mlp(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs, self.HIDDEN), nn.Tanh(), nn.Linear(self.HIDDEN, outputs))

        self.row_names |= {"act": acts, "to_act.2": acts, "to_words.2": words}
        self.act = nn.Embedding(len(acts), self.ACT_SIZE)
        self.response_encoder = Encoder(
            scheme.lexicon.message_words, config.size, config.encoder_size, config.dropout
        )
        self.prior = mlp(context, 2 * self.latent_size)
        self.recognition = nn.Linear(2 * context + self.ACT_SIZE, 2 * self.latent_size)
        self.to_act, self.to_words = mlp(seen, len(acts)), mlp(seen, len(words))
        self.from_latent = nn.Linear(self.latent_size + self.ACT_SIZE, config.size, bias=False)

    @staticmethod
    def accepts(variables: list[Variable]) -> bool:
        return len(variables) == 1 and isinstance(variables[0], Categorical)

    def _acts(self, order: Order) -> Tensor:
        return on_device(order.goals[:, 0].astype(np.int64), self.act.weight)

    def _given(self, order: Order, rows: np.ndarray, word: Tensor) -> Tensor:
        return torch.cat([word, self.act(self._acts(order[rows]))], 1)

    def _from_prior(self, order: Order, context: Tensor) -> Tensor:
        mean, log_variance = self.prior(context).chunk(2, 1)
        return mean if order.noise is None else mean + (log_variance / 2).exp() * on_device(order.noise, mean)

    def _state(self, order: Order, context: Tensor, latent: Tensor) -> State:
        given = self.from_latent(torch.cat([latent, self.act(self._acts(order))], 1))
        return State((self.first_state(context) + given).tanh(), None)

    def start(self, order: Order) -> tuple[Source, State]:
        source, context = self._encode(order)
        return source, self._state(order, context, self._from_prior(order, context))

    def sample(self, order: Order, chances: np.ndarray) -> Order:
        order, context = (
            replace(order, noise=torch.special.ndtri(torch.from_numpy(chances)).numpy()),
            self.encoder(order)[1],
        )
        acts = self.to_act(torch.cat([context, self._from_prior(order, context)], 1)).argmax(1, keepdim=True)
        return replace(order, goals=np.where(np.isnan(order.goals), acts.float().cpu().numpy(), order.goals))

    def forward(self, batch: Batch) -> Loss:
        batch = batch[np.argsort(-np.count_nonzero(batch.responses, axis=1), kind="stable")]
        order, responses = batch.order, batch.responses
        source, context = self._encode(order)
        known = [context, self.response_encoder(replace(order, messages=responses))[1], self.act(self._acts(order))]
        mean, log_variance = self.recognition(torch.cat(known, 1)).float().chunk(2, 1)
        prior_mean, prior_log_variance = self.prior(context).float().chunk(2, 1)
        ratio = log_variance - prior_log_variance
        kl = (ratio.exp() + (mean - prior_mean) ** 2 / prior_log_variance.exp() - ratio - 1).sum() / 2
        latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)

        forced, seen = (
            self._force(batch, source, self._state(order, context, latent)),
            torch.cat([context, latent], 1),
        )
        said = (
            self.to_words(seen)
            .float()
            .log_softmax(1)
            .gather(1, on_device(order.words.response_id[responses], seen))
        )
        bag_of_words = -(said * on_device(responses > 0, said)).sum()
        act = F.cross_entropy(self.to_act(seen).float(), self._acts(order), reduction="sum")
        nll = forced.nll.sum()
        return Loss(nll + bag_of_words + act, nll + kl, len(forced.rows), kl, annealed=kl)


class MmiBidi(Seq2Seq):
    """MMI-bidi (Li et al. 2016): log P(Y | X) + lambda log P(X | Y) + gamma |Y| reranks a wide beam."""

    reranks = 200
    weights: Tensor

    def __init__(self, scheme: Scheme, config: NetworkConfig) -> None:
        super().__init__(scheme, config)
        self.reverse = Seq2Seq(scheme, config)
        self.register_buffer("weights", torch.tensor([0.5, 0.0]))  # lambda and gamma, until they are tuned

    @staticmethod
    def _reversed(order: Order, responses: np.ndarray) -> Batch:
        return Batch(replace(order, messages=responses), order.messages[:, : order.max_tokens])

    def forward(self, batch: Batch) -> Loss:
        loss = super().forward(batch)
        if not self.training:
            return loss
        return loss._replace(
            objective=loss.objective + self.reverse(self._reversed(batch.order, batch.responses)).nll
        )

    def terms(self, order: Order, responses: np.ndarray) -> np.ndarray:
        """[B, 2] What lambda and gamma weigh."""
        backwards = self.reverse.log_likelihoods(self._reversed(order, responses))
        return np.stack([backwards, np.count_nonzero(responses, axis=1)], 1)

    def rerank(self, order: Order, responses: np.ndarray) -> np.ndarray:
        return self.terms(order, responses) @ self.weights.cpu().numpy()


BASELINES: dict[str, type[Seq2Seq]] = {
    "seq2seq": Seq2Seq,
    "mmi-bidi": MmiBidi,
    "sc-seq2seq": ScSeq2Seq,
    "kg-cvae": KgCvae,
    "ct": ConditionalTraining,
}


def require_fitting(variables: list[Variable], config: NetworkConfig) -> None:
    baseline = BASELINES.get(config.method)
    if baseline and not baseline.accepts(variables):
        raise UserError(f"variables: {config.method} takes {baseline.takes}")


def make_generator(scheme: Scheme, config: NetworkConfig) -> Gtmes2s:
    require_fitting(scheme.variables, config)
    return BASELINES.get(config.method, Gtmes2s)(scheme, config)
