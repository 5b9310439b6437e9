"""A bounded load on `gtmn serve`, with a model swap after a third of it and a killed replica after two thirds.

    python -m benchmarks.load MESSAGES.txt VERSION

Run it where the project was trained. VERSION is promoted during the load, and stays the champion.
"""

import asyncio
import contextlib
import itertools
import socket
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import typer

from benchmarks.watch import memory

GTMN = [sys.executable, "-m", "gtmn"]


async def _client(http: aiohttp.ClientSession, messages: Iterator[str], until: float) -> list[tuple[int, float]]:
    """Each request's status, 0 without an answer, and seconds."""
    outcomes = []
    while (started := time.monotonic()) < until:
        status = 0
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with http.post("/generate", json={"message": next(messages)}) as reply:
                await reply.read()
                status = reply.status
        outcomes.append((status, time.monotonic() - started))
    return outcomes


async def _phase(
    name: str, http: aiohttp.ClientSession, messages: Iterator[str], clients: int, seconds: float
) -> float:
    """Prints the outcomes, and returns the responses a second."""
    started = time.monotonic()
    outcomes = await asyncio.gather(*(_client(http, messages, started + seconds) for _ in range(clients)))
    statuses, waits = zip(*itertools.chain(*outcomes), strict=True)
    p50, p99, worst = 1000 * np.percentile(waits, [50, 99, 100])
    rate = statuses.count(200) / (time.monotonic() - started)
    version = (await (await http.get("/model")).json())["version"]
    print(f"{name}: {dict(Counter(statuses))}, {rate:.0f}/s, p50 {p50:.0f} ms, p99 {p99:.0f} ms, ", end="")
    print(f"worst {worst:.0f} ms, version {version} at its end", flush=True)
    return rate


@contextlib.asynccontextmanager
async def _serving(*options: str) -> AsyncIterator[tuple[psutil.Process, aiohttp.ClientSession]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with psutil.Popen([*GTMN, "serve", "--port", str(port), *options]) as server:
        try:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", timeout=aiohttp.ClientTimeout(60)) as http:
                while server.poll() is None:
                    with contextlib.suppress(aiohttp.ClientError):
                        if (await http.get("/ready")).ok:
                            break
                    await asyncio.sleep(0.3)
                yield server, http
        finally:
            server.terminate()


async def served_rate(model: Path, lines: list[str], clients: int, seconds: int) -> float:
    messages = itertools.cycle(lines)
    async with _serving("--model", str(model)) as (_, http):
        await _phase("  one client", http, messages, 1, 5)
        return await _phase(f"  {clients} clients", http, messages, clients, seconds)


async def _drive(lines: list[str], version: int, clients: int, seconds: int) -> None:
    def report_memory(when: str) -> None:
        print(f"Memory at the {when}: {sum(map(memory, [server, *server.children(True)])) / 1e9:.2f} GB")

    messages = itertools.cycle(lines)
    async with _serving() as (server, http):
        await _phase("one client", http, messages, 1, 10)
        report_memory("start")
        await _phase("steady", http, messages, clients, seconds / 3)
        promotion = await asyncio.create_subprocess_exec(*GTMN, "promote", str(version))
        await _phase("model swap", http, messages, clients, seconds / 3)
        await promotion.wait()
        replica = next(own for own in server.children(True) if own.name().startswith("ray::ServeRepl"))
        asyncio.get_running_loop().call_later(5, replica.kill)
        await _phase("killed replica", http, messages, clients, seconds / 3)
        report_memory("end")


def main(messages: Path, version: int, clients: int = 32, seconds: int = 600) -> None:
    lines = [line for line in messages.read_text(encoding="utf-8").splitlines() if line.strip()]
    asyncio.run(_drive(lines, version, clients, seconds))


if __name__ == "__main__":
    typer.run(main)
