"""The Ray Serve application: replicas that answer in batches."""

import asyncio
import logging
import traceback
from concurrent.futures import ThreadPoolExecutor

import torch
from fastapi import FastAPI
from pydantic import Field
from ray import serve
from ray.serve import metrics
from ray.serve.config import BackpressureConfig

from gtmn.config import Positive, Settings
from gtmn.errors import UserError
from gtmn.request import Request
from gtmn.responder import Result
from gtmn.serve.access import api_key
from gtmn.serve.api import make_api
from gtmn.serve.release import Release
from gtmn.training import keep_freed_memory

_BATCH = 32
MAX_WAITING = 256


class Arguments(Settings):
    model: str = Field(description="A model folder or an MLflow URI.")
    tracking_uri: str | None = Field(None, description="Default: $MLFLOW_TRACKING_URI.")
    threads: Positive = Field(1, description="Of each replica.")


def build(arguments: Arguments) -> serve.Application:
    """A model that cannot answer is refused here, before it displaces one that can."""
    api_key()
    release = Release.of(arguments.model, arguments.tracking_uri)
    release.open()
    return Endpoint.bind(release, arguments.threads)  # type: ignore[attr-defined]


@serve.deployment(
    max_ongoing_requests=2 * _BATCH,  # below the batch size, this would cap the batch
    max_queued_requests=MAX_WAITING,
    backpressure_config=BackpressureConfig(status_code=429, retry_after_s=1),
    max_surge_percent=100,  # new replicas are ready before old ones stop
    health_check_period_s=1,
    logging_config={"enable_access_log": False},
)
@serve.ingress()
class Endpoint:
    def __init__(self, release: Release, threads: int) -> None:
        keep_freed_memory()
        # One thread does all of torch's work. Each gets an OpenMP team, and several teams sleep between operations.
        self.thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads,))
        self.release, self.responder = release, self.thread.submit(release.open).result()
        self.responses = metrics.Counter("gtmn_responses", "Responses, by whether they met their order.", ("met",))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return make_api(self.release, self.responder, self.respond)

    async def respond(self, request: Request) -> Result:
        answer = await self.answer(request)
        if isinstance(answer, Exception):
            raise answer
        for response in answer["responses"]:
            self.responses.inc(tags={"met": "no" if response["unmet"] else "yes"})
        return answer

    # No wait: requests that arrive while a batch runs make up the next one.
    @serve.batch(max_batch_size=_BATCH, batch_wait_timeout_s=0)
    async def answer(self, requests: list[Request]) -> list[Result | Exception]:
        return await asyncio.wrap_future(self.thread.submit(self._isolated, requests))

    def _isolated(self, requests: list[Request]) -> list[Result | Exception]:
        """A request that hits a fault, in a plug-in for one, fails alone."""
        try:
            return list(self.responder.answer(requests))
        except Exception as error:
            if len(requests) > 1:
                return [answer for request in requests for answer in self._isolated([request])]
            if isinstance(error, UserError):
                return [error]
            # Without the error's text, which may quote the user.
            logging.getLogger("ray.serve").error("".join(traceback.format_tb(error.__traceback__)))
            return [RuntimeError(f"answering raised {type(error).__name__}")]
