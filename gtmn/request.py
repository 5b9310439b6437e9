"""What a caller asks for, the same in Python, on the command line and over HTTP."""

from typing import Self

from pydantic import Field, model_validator

from gtmn.config import MAX_RESPONSES, Decoding, Seed

MAX_MESSAGE_CHARACTERS = 10_000
MAX_MESSAGE_TOKENS = 500

Controls = dict[str, str | bool | int | float | None]


class Request(Decoding):
    message: str = Field(max_length=MAX_MESSAGE_CHARACTERS, description="What to answer.")
    controls: Controls = Field({}, description="The variables to fix. The predictor samples the others.")
    n: int = Field(1, ge=1, le=MAX_RESPONSES, description="How many different responses.")
    seed: Seed | None = Field(None, description="The same seed and message give the same responses.")

    @model_validator(mode="after")
    def _beam_holds_the_n_best(self) -> Self:
        if self.n_best and self.n > self.beam:
            raise ValueError(f"the {self.n} best need a beam of at least {self.n}")
        return self

    @property
    def decoding(self) -> Decoding:
        return Decoding.model_construct(**{name: getattr(self, name) for name in Decoding.model_fields})
