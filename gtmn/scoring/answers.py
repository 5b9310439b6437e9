"""What a system said, which is all that scoring needs: no model, and no corpus."""

from typing import Self

from pydantic import BaseModel, model_validator

FEWEST_IN_A_CLASS = 10  # orders, for a class to count in `by_class`


class Trace(BaseModel):
    """A row of Figure 2: the distance between a variable's state and its goal at each token."""

    variable: str
    message: str
    tokens: list[str]
    distances: list[float]


class Answers(BaseModel):
    """What one system said on a test split. Texts are lower-cased tokens joined by single spaces."""

    system: str
    messages: list[str]
    references: list[str]  # one a message
    responses: list[str]  # the top response, one a message
    several_references: list[list[str]] = []  # the one-to-many subset: each message's references
    several_responses: list[list[str]] = []  # and this system's 10 responses to it
    accuracy: dict[str, list[float]] = {}  # variable it controls -> 1 a message if the goal was met, else 0
    deviation: dict[str, list[float]] = {}  # real variable -> squared deviation a message
    happened: dict[str, float] = {}  # real variable -> how often a goal above its lowest had any effect
    by_class: dict[str, float] = {}  # categorical variable -> accuracy averaged over its classes
    perplexity: float | None = None  # given the true meta-word, where the system has one
    checks: dict[str, float] = {}  # that its own mechanism works, such as "KL per response"
    traces: list[Trace] = []

    def columns(self) -> list[list]:
        """The lists with one entry a message."""
        return [self.messages, self.references, self.responses, *self.accuracy.values(), *self.deviation.values()]

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        if not self.messages or any(len(column) != len(self.messages) for column in self.columns()):
            raise ValueError("there must be messages, each with one reference, one response and one of each score")
        several = self.several_references, self.several_responses
        if len(several[0]) != len(several[1]) or not all(map(all, several)):
            raise ValueError("each message of the one-to-many subset must have references and responses")
        return self
