"""The Ray Serve application."""

import asyncio
import os
from pathlib import Path
from typing import Any

import fastapi
import torch
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from ray import serve
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from gtmn.errors import UserError
from gtmn.request import Request
from gtmn.responder import Responder, Result
from gtmn.training import keep_freed_memory

MAX_BODY_BYTES = 1 << 20
_BATCH = 32

api = fastapi.FastAPI(title="gtmn", docs_url=None, redoc_url=None)  # those pages load scripts from a CDN
api.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
_BODY = {"required": True, "content": {"application/json": {"schema": Request.model_json_schema()}}}


@serve.deployment(
    max_ongoing_requests=2 * _BATCH,  # below the batch size, this would cap the batch
    logging_config={"enable_access_log": False},
)
@serve.ingress(api)
class Endpoint:
    def __init__(self, folder: str) -> None:
        keep_freed_memory()
        torch.set_num_threads(max(1, min(4, (os.cpu_count() or 1) - 1)))  # the proxy needs a core too
        self.responder = Responder.open(Path(folder))

    # No wait: requests that arrive while a batch runs make up the next one.
    @serve.batch(max_batch_size=_BATCH, batch_wait_timeout_s=0)
    async def answer(self, requests: list[Request]) -> list[Result | str]:
        answers = await asyncio.to_thread(self.responder.answer, requests)
        return [answer if isinstance(answer, dict) else str(answer) for answer in answers]

    @api.post("/generate", openapi_extra={"requestBody": _BODY})
    async def generate(self, http: fastapi.Request) -> JSONResponse:
        """Answer a message. A refused request gets 422, with the reason under `detail`."""
        try:
            answer: Any = await self.answer(Request.model_validate_json(await http.body()))
        except ValidationError as error:
            answer = str(UserError.from_validation(error))
        return JSONResponse({"detail": answer}, 422) if isinstance(answer, str) else JSONResponse(answer)

    @api.get("/model")
    async def model(self) -> JSONResponse:
        """The controls with their valid values, and the terms of the data behind the model."""
        return JSONResponse({"controls": self.responder.controls, "terms": self.responder.model.about.terms})
