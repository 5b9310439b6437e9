"""Every setting, typed and checked before any work starts."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from gtmn.errors import UserError
from gtmn.lexicon import SpecificityScale
from gtmn.text import tokenize

Positive = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Size = Annotated[int, Field(ge=2, le=8192)]
Lambda = Annotated[float, Field(ge=0)]

MAX_BEAM = 64
MAX_RESPONSES = 32
BASELINE_VARIABLES = {"seq2seq": [], "mmi-bidi": [], "sc-seq2seq": ["specificity"], "kg-cvae": ["act"]}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Any) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError.from_validation(error) from None


class DataConfig(Settings):
    paths: list[str] = Field([], description="Files, folders, globs or URIs. Empty means the built-in corpus.")
    validation: list[str] = Field([], description="Your own validation files; otherwise split by hash.")
    test: list[str] = Field([], description="Your own test files; otherwise split by hash.")
    format: Literal["auto", "pairs", "aligned", "conversations", "replies"] = Field(
        "auto", description="`pairs`, `aligned`, `conversations` or `replies`; `auto` goes by each file."
    )
    message_column: str | None = Field(None, description="Default: message, prompt, context, question, ...")
    response_column: str | None = Field(None, description="Default: response, completion, reply, answer, ...")
    id_column: str | None = Field(None, description="In a reply tree, a post's id.")
    parent_column: str | None = Field(None, description="In a reply tree, the id of the post replied to.")
    text_column: str | None = Field(None, description="In a reply tree, a post's text.")
    max_words: int = Field(30, ge=1, le=100, description="Pairs with more tokens on a side are dropped.")
    max_responses: Positive = Field(20, description="Messages with more distinct responses are dropped.")
    held_out: Positive = Field(10_000, description="Pairs each for validation and test, at most 5% each.")
    vocabulary: Positive = Field(10_000, description="Words in each of the two vocabularies, at most.")
    min_count: Positive = Field(2, description="Rarer words stay out of the vocabularies.")
    frequent_words: int = Field(1000, ge=0, description="This many commonest words never count as copied.")
    specificity: SpecificityScale = Field("log", description="The scale of specificity.")
    terms: str = Field("", description="The corpus's credit and licence, stored with the model.")
    seed: Seed = Field(0, description="Salts the hash that splits the corpus.")


class VariableConfig(Settings):
    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$", description="The control's name.")
    column: str | None = Field(None, description="The corpus column that holds its values.")
    kind: Literal["categorical", "numeric"] = Field("categorical", description="What the column holds.")
    tagger: str | None = Field(None, description="A file made by `gtmn tagger` that measures it on text.")


class NetworkConfig(Settings):
    method: Literal["gtmes2s", "seq2seq", "mmi-bidi", "sc-seq2seq", "kg-cvae", "ct"] = Field(
        "gtmes2s", description="Or a baseline: `seq2seq`, `mmi-bidi`, `sc-seq2seq`, `kg-cvae`, `ct`."
    )
    size: Size = Field(192, description="d: word embeddings and the decoder's state.")
    encoder_size: Size = Field(96, description="The encoder's state, in each direction.")
    memory_size: int = Field(32, ge=0, le=8192, description="Vectors in the memory cells; 0 is no memory.")
    exact_progress: bool = Field(True, description="Tell the decoder what is still owed, from the prefix.")
    output: Literal["banded", "full"] = Field("banded", description="`full` is Eq. 9; `banded` can copy.")
    dropout: float = Field(0.1, ge=0, lt=1, description="On the embeddings and before the output layer.")

    @property
    def takes_a_predictor(self) -> bool:
        return self.method in ("gtmes2s", "ct")


class PredictorConfig(Settings):
    kind: Literal["joint", "independent"] = Field("joint", description="`independent` is section 5.2.")
    size: Size = Field(64, description="Word embeddings and the biGRU's state.")
    entropy_weight: float = Field(0.0, ge=0, lt=1, description="Weight of the entropy regulariser.")
    epochs: Positive = Field(2, description="At most this many; the rest follows `training`.")


class TrainingConfig(Settings):
    epochs: Positive = Field(4, description="At most this many.")
    patience: Positive = Field(2, description="Stop after this many epochs without a lower perplexity.")
    batch_size: Positive = Field(128, description="Pairs a step, over all workers together.")
    min_steps: Positive = Field(100, description="A small corpus is repeated to fill this many steps an epoch.")
    optimizer: Literal["adamw", "adadelta"] = Field("adamw", description="AdamW warms up and decays linearly.")
    learning_rate: float = Field(0.004, gt=0, description="The peak rate.")
    weight_decay: float = Field(0.1, ge=0, description="On matrices and embeddings.")
    clip_norm: float = Field(5.0, gt=0, description="Longer gradients are scaled to this norm.")
    state_loss_weight: Lambda = Field(0.03, description="Lambda of Eq. 14, for `gtmn train`.")
    precision: Literal["auto", "fp32", "bf16"] = Field("auto", description="`auto`: mixed where that is faster.")
    seed: Seed = Field(0, description="Initial weights, data order and dropout.")


class SweepConfig(Settings):
    lambdas: list[Lambda] = Field([0.03, 0.0], min_length=1, description="One trial for each.")
    grace_epochs: Positive = Field(1, description="ASHA stops no trial earlier.")
    messages: Positive = Field(500, description="Validation messages decoded each epoch to rank trials.")

    @field_validator("lambdas")
    @classmethod
    def _distinct(cls, lambdas: list[float]) -> list[float]:
        return list(dict.fromkeys(lambdas))


class ReproduceConfig(Settings):
    learning_rates: list[Annotated[float, Field(gt=0)]] = Field(
        [], description="Each system tries each. Default: training.learning_rate."
    )
    lambdas: list[Annotated[float, Field(gt=0)]] = Field([0.1], min_length=1, description="Those GTMES2S tries.")
    table_5: bool = Field(True, description="Also train GTMES2S with fewer variables.")


class ClusterConfig(Settings):
    address: str | None = Field(None, description="Default: $RAY_ADDRESS, or else a private local Ray.")
    workers: Positive | None = Field(None, description="DDP workers a training. Default: one a GPU, or 1.")
    gpu: bool | None = Field(None, description="Default: if the cluster has one now.")
    checkpoint_minutes: float = Field(5.0, ge=0, description="Between checkpoints within an epoch.")


class Config(Settings):
    name: str | None = Field(
        None, pattern=r"^[A-Za-z0-9][\w-]{0,79}$", description="The project. Default: after the data."
    )
    data: DataConfig = DataConfig()
    variables: list[VariableConfig] = Field(
        default=["length", "act", "multiple_utterances", "copy_ratio", "specificity"],
        validate_default=True,
        description="The controls: names, or mappings with the keys below.",
    )
    network: NetworkConfig = NetworkConfig()
    predictor: PredictorConfig = PredictorConfig()
    training: TrainingConfig = TrainingConfig()
    sweep: SweepConfig = SweepConfig()
    reproduce: ReproduceConfig = ReproduceConfig()
    cluster: ClusterConfig = ClusterConfig()
    start_from: str | None = Field(None, description="A model to fine-tune. Its sizes replace yours.")
    test_messages: Positive = Field(2000, description="Test messages that are answered and scored.")
    tracking_uri: str | None = Field(None, description="Default: $MLFLOW_TRACKING_URI, or SQLite in --out.")

    @property
    def takes_a_predictor(self) -> bool:
        return bool(self.variables) and self.network.takes_a_predictor

    @model_validator(mode="before")
    @classmethod
    def _baselines_have_their_own_variables(cls, values: Any) -> Any:
        network = values.get("network") if isinstance(values, dict) else None
        if isinstance(network, dict) and str(network.get("method")) in BASELINE_VARIABLES:
            return {"variables": BASELINE_VARIABLES[network["method"]]} | values
        return values

    @field_validator("variables", mode="before")
    @classmethod
    def _names_stand_for_mappings(cls, entries: Any) -> Any:
        if not isinstance(entries, list):
            return entries
        return [{"name": entry} if isinstance(entry, str) else entry for entry in entries]

    @field_validator("variables")
    @classmethod
    def _usable_names(cls, variables: list[VariableConfig]) -> list[VariableConfig]:
        names = ["message", "response", "id", "parent", *(variable.name for variable in variables)]
        if taken := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"the name {min(taken)!r} is taken")
        return variables


class Decoding(Settings):
    """How to search for responses."""

    beam: int = Field(5, ge=1, le=MAX_BEAM, description="Hypotheses kept at each step.")
    n_best: bool = Field(False, description="Return the n best for one meta-word, not one for each of n.")
    steer: bool = Field(True, description="Steer and rerank hypotheses by their measured meta-word.")
    no_repeat: int = Field(2, ge=0, le=10, description="No n-gram of this size comes twice; 0 allows all.")
    temperature: float | None = Field(None, ge=0.01, le=100, description="Sample at this temperature.")
    top_k: Positive | None = Field(None, description="Sample among the k likeliest words.")
    top_p: float | None = Field(None, gt=0, le=1, description="Sample among words with this much mass.")
    blocked: list[Annotated[str, Field(max_length=100)]] = Field(
        [], max_length=10_000, description="Words never to say."
    )
    explain: bool = Field(False, description="Add each memory cell's distance from its goal at each token.")

    @field_validator("blocked")
    @classmethod
    def _single_words(cls, blocked: list[str]) -> list[str]:
        tokens = [tokenize(word) for word in blocked]
        if phrases := [word for word, own in zip(blocked, tokens, strict=True) if len(own) > 1]:
            raise ValueError(f"{phrases[0]!r} is more than one word")
        return [word for own in tokens for word in own]

    @property
    def samples(self) -> bool:
        return (self.temperature, self.top_k, self.top_p) != (None, None, None)

    @model_validator(mode="after")
    def _one_way_to_vary(self) -> Self:
        if self.n_best and self.samples:
            raise ValueError("n_best ranks beam search; it does not go with temperature, top_k or top_p")
        return self


class _Loader(yaml.SafeLoader):
    """PyYAML follows YAML 1.1, which reads 1e-3 as text, and lets a repeated key replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"the key {key!r} is given twice")
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^\d+\.?\d*[eE][-+]?\d+$"), "0123456789")


def _parse(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def read_settings(path: Path) -> dict[str, Any]:
    values = _parse(path.read_bytes(), path) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold a mapping of settings")
    return values


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def with_overrides(values: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Apply `section.key=value` overrides, each value in YAML."""
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, got {override!r}")
        change = _parse(text, f"the value of {key}")
        for part in reversed(key.strip().split(".")):
            change = {part: change}
        values = merged(values, change)
    return values


def fingerprint(*parts: Any) -> str:
    """A short digest of settings and other JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=dict).encode()).hexdigest()[:12]
