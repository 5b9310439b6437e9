"""The bodies of the endpoint's own routes, for its OpenAPI document."""

from typing import Any

from pydantic import BaseModel, Field

from gtmn.variables.base import Value


class Response(BaseModel):
    text: str = Field(description="The response.")
    tokens: list[str] = Field(description="The same, as lower-cased tokens.")
    score: float = Field(description="Its log-probability, given the message and the meta-word.")
    requested: dict[str, Value] = Field(description="Your controls and the predictor's draws.")
    realized: dict[str, Value | None] = Field(description="Measured on the text; null if it cannot be.")
    unmet: list[str] = Field(description="The variables that were not met.")
    copied: list[str] = Field(description="The tokens that count as copied from the message.")
    distances: dict[str, list[float]] = Field({}, description="With `explain`: from each goal, at each token.")


class Generated(BaseModel):
    message: str = Field(description="As it was sent.")
    responses: list[Response] = Field(description="All different.")


class Described(BaseModel):
    name: str = Field(description="In MLflow's registry; `gtmn` for a folder.")
    version: int | None = Field(description="In MLflow's registry; null for a folder.")
    controls: dict[str, dict[str, Any]] = Field(description="Each variable's valid values, as JSON Schema.")
    explains: bool = Field(description="Whether the model has a goal tracking memory for `explain`.")
    state_loss_weight: float | None = Field(description="Lambda. At 0, the memory was not taught to reach goals.")
    terms: list[str] = Field(description="The credit and licence of the data behind the model.")


class Refusal(BaseModel):
    detail: str = Field(description="The reason, with the valid values where there are any.")
