"""OpenAI's chat completions in terms of gtmn's requests and results. Only the last user turn is answered."""

import json
import time
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, Field

from gtmn.errors import UserError
from gtmn.request import Controls, Request
from gtmn.responder import Result
from gtmn.text import detokenize, split


class Part(BaseModel):
    type: str
    text: str = ""


class Turn(BaseModel):
    role: str
    content: str | list[Part] | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Fields that are not listed, `model` among them, are ignored."""

    messages: list[Turn] = Field(description="The model is single-turn: it sees only the last user turn.")
    controls: Controls | None = Field(None, description="The variables to fix, as for /generate.")
    n: int | None = Field(None, description="How many different responses.")
    seed: int | None = Field(None, description="The same seed and message give the same responses.")
    temperature: float | None = Field(None, description="Above 0, sample instead of searching.")
    top_p: float | None = Field(None, description="Below 1, sample among the words with this much mass.")
    max_completion_tokens: int | None = Field(None, ge=1, description="Cuts a longer response; see `length`.")
    max_tokens: int | None = Field(None, ge=1, description="The older name of `max_completion_tokens`.")
    stream: bool | None = Field(None, description="Send server-sent events, each response in one piece.")
    stream_options: StreamOptions | None = Field(None, description="With `include_usage`, a last event has it.")

    def request(self) -> Request:
        turn = next((turn for turn in reversed(self.messages) if turn.role == "user"), None)
        if turn is None:
            raise UserError("messages holds no turn with the role user")
        parts = turn.content if isinstance(turn.content, list) else [Part(type="text", text=turn.content or "")]
        if any(part.type != "text" for part in parts):
            raise UserError("the model reads only text")
        fields = self.model_dump(include={"controls", "n", "seed"}, exclude_none=True)
        if self.temperature != 0:
            fields |= {"temperature": self.temperature, "top_p": None if self.top_p == 1 else self.top_p}
        return Request.checked(fields | {"message": " ".join(part.text for part in parts)})

    def completion(self, result: Result, model: str) -> dict[str, Any]:
        most = self.max_completion_tokens or self.max_tokens
        choices = []
        for index, response in enumerate(result["responses"]):
            is_cut = most is not None and len(response["tokens"]) > most
            text = detokenize(split(response["text"])[:most]) if is_cut else response["text"]
            choices.append(
                {
                    "index": index,
                    "message": {"role": "assistant", "content": text},
                    "finish_reason": "length" if is_cut else "stop",
                    # They describe the whole response.
                    **({} if is_cut else {name: response[name] for name in ("requested", "realized", "unmet")}),
                }
            )
        read, said = len(split(result["message"])), sum(len(own["tokens"][:most]) for own in result["responses"])
        return {
            "id": f"chatcmpl-{uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": choices,
            "usage": {"prompt_tokens": read, "completion_tokens": said, "total_tokens": read + said},
        }

    def events(self, completion: dict[str, Any]) -> str:
        """A beam's best response is known only at its end, so there is nothing to send earlier."""
        chunks: list[dict[str, Any]] = []
        for choice in completion["choices"]:
            rest = {name: value for name, value in choice.items() if name != "message"}
            chunks.append(
                {"choices": [{"index": choice["index"], "delta": choice["message"], "finish_reason": None}]}
            )
            chunks.append({"choices": [rest | {"delta": {}}]})
        if self.stream_options and self.stream_options.include_usage:
            chunks.append({"choices": [], "usage": completion["usage"]})
        frame = completion | {"object": "chat.completion.chunk", "usage": None}
        return "".join(f"data: {data}\n\n" for data in (*(json.dumps(frame | own) for own in chunks), "[DONE]"))
