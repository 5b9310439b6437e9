"""`gtmn serve` behind an API key, over real HTTP. The tests share one server, in the order written."""

import asyncio
import contextlib
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from gtmn.config import Config
from gtmn.serve.schema import Generated
from gtmn.workflows import registry
from gtmn.workflows.project import Project
from gtmn.workflows.tracking import Run, open_experiment
from tests.commands import descendants, gtmn, serving, wait_until

KEY = "a-key-for-these-tests"
MESSAGE = "Have you been to Xanadu?"
ORDER = {"message": MESSAGE, "controls": {"length": 6}, "n": 2, "seed": 0}
TURNS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": [{"type": "text", "text": MESSAGE}]},
]


def registered(folder, model_folders):
    """The project `chats` as if it had been run in `folder`, with the first model as its champion."""
    with contextlib.chdir(folder):
        project = Project.create(Config(name="chats", tracking_uri=f"sqlite:///{folder}/mlflow.db"), "runs")
        with Run.start(open_experiment(project), "training") as run:
            for model_folder in model_folders:
                registry.register(project, run, model_folder, {})
        registry.promote(project, 1)
        project.remember()


@pytest.fixture(scope="module")
def project(tmp_path_factory, model_folder):
    """Versions 1 and 3 work; 2 has a changed byte."""
    folder = tmp_path_factory.mktemp("served")
    registered(folder, [model_folder] * 3)
    weights = sorted(folder.glob("runs/**/generator.safetensors"), key=lambda file: file.stat().st_ctime_ns)[1]
    content = weights.read_bytes()
    weights.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    return folder


@pytest.fixture(scope="module")
def http(project):
    with serving(project, "serve", ready="/ready", GTMN_API_KEY=KEY) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


@pytest.fixture(scope="module")
def official(http):
    own = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{http.base_url}/v1", api_key=KEY, max_retries=0, http_client=own)


def test_another_address_needs_a_key_that_is_long_enough(project):
    assert "set GTMN_API_KEY" in gtmn(project, "serve", "--host", "0.0.0.0", fails=True).stderr
    assert "at least 16" in gtmn(project, "serve", fails=True, GTMN_API_KEY="secret").stderr


def test_only_the_key_opens_the_model(http):
    for key in ("", KEY, f"Bearer {KEY}x", "Bearer é".encode()):
        for method, route in (("POST", "/generate"), ("GET", "/model"), ("GET", "/metrics"), ("GET", "/v1/models")):
            assert http.request(method, route, json=ORDER, headers={"Authorization": key}).status_code == 401
    assert all(http.get(route, headers={"Authorization": ""}).is_success for route in ("/ready", "/-/healthz"))


def test_a_seed_gives_the_same_answer_whatever_bad_or_cancelled_requests_share_the_batch(http, responder):
    bad = [ORDER | change for change in ({"controls": {"length": 0}}, {"n": 33}, {"beam": 65}, {"beams": 2})]
    bad += [{"message": ""}, {"message": "a " * 501}, {"message": "a" * 10_001}, {"message": "\ud83d"}, []]
    bodies = [*map(json.dumps, bad), "{", "", "[" * 100_000]

    def cancel(_):
        with contextlib.suppress(httpx.TimeoutException):
            http.post("/generate", json=ORDER | {"n": 32, "seed": None}, timeout=0.01)

    with ThreadPoolExecutor(30) as pool:
        pool.map(cancel, range(5))
        good = pool.map(lambda _: http.post("/generate", json=ORDER), range(10))
        refused = list(pool.map(lambda body: http.post("/generate", content=body), bodies))
    assert {reply.status_code for reply in refused} <= {400, 422}
    assert refused[0].status_code == 422 and "valid values: 1 to 25" in refused[0].json()["detail"]
    assert http.post("/generate", content=b" " * (2 << 20)).status_code == 413
    expected = [
        own | {"score": pytest.approx(own["score"], abs=1e-3)} for own in responder.respond(**ORDER)["responses"]
    ]
    assert all(reply.json()["responses"] == expected for reply in good)


def test_the_openapi_examples_work_and_the_schema_fits_the_answer(http):
    paths = http.get("/openapi.json").json()["paths"]
    for route in ("/generate", "/v1/chat/completions"):
        (example,) = paths[route]["post"]["requestBody"]["content"]["application/json"]["schema"]["examples"]
        assert http.post(route, json=example).is_success
    result = http.post("/generate", json=ORDER | {"explain": True}).json()
    assert Generated.model_validate(result).model_dump() == result


def test_the_official_openai_client_gets_the_last_user_turn_answered(official, responder):
    assert [model.id for model in official.models.list()] == ["chats"]
    texts = [response["text"] for response in responder.respond(**ORDER)["responses"]]
    asked = {"model": "chats", "messages": TURNS, "n": 2, "seed": 0, "extra_body": {"controls": {"length": 6}}}
    completion = official.chat.completions.create(**asked, temperature=0)
    assert [choice.message.content for choice in completion.choices] == texts
    assert completion.choices[0].realized["length"] == 6 and completion.usage.completion_tokens == 12
    with official.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    assert [choice.message.content for choice in streamed.choices] == texts and streamed.usage.prompt_tokens == 6
    cut = official.chat.completions.create(**asked, max_completion_tokens=1).choices[0]
    assert cut.finish_reason == "length" and cut.message.content == texts[0].split()[0]
    with pytest.raises(openai.UnprocessableEntityError, match="no turn with the role user"):
        official.chat.completions.create(model="chats", messages=TURNS[:1])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_playground_shows_orders_copies_and_heat_and_keeps_markup_as_text(http):
    message = "<script>document.title='run'</script> <img src=x> Have you been to Xanadu?"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(str(http.base_url))
        page.get_by_label("API key").fill(KEY)
        page.get_by_label("Message").fill(message)
        page.get_by_role("button").click()
        expect(page.locator("#answered")).to_have_text(f"To: {message}", timeout=60_000)
        assert page.title() != "run" and not page.locator("img").count()

        page.get_by_label("Message").fill(MESSAGE)
        page.locator("[name=length]").select_option("4")
        page.locator("[name=copy_ratio]").fill("0.25")
        page.get_by_role("button").click()
        first = page.locator("article").first
        expect(first.locator("mark")).to_have_text("Xanadu", timeout=60_000)
        expect(first.locator("tbody tr").first.locator("td")).to_have_text(["4", "4", "", "", "", ""])

        page.locator("[name=multiple_utterances]").select_option("true")
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_contain_text("cannot be met", timeout=60_000)
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("responses[].realized")).to_be_visible(timeout=60_000)
    assert all(url.startswith(str(http.base_url)) for url in fetched)


def test_overload_gets_429_with_retry_after(http):
    async def burst():
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(headers=http.headers, limits=limits, trust_env=False, timeout=120) as client:
            heavy = {"message": MESSAGE, "n": 32, "beam": 64}
            # In waves until one is refused, however fast this machine sends and answers.
            calls, refused = [], []
            while not refused and (len(calls) < 1000 or not all(call.done() for call in calls)):
                wave = range(min(50, 1000 - len(calls)))
                calls += [asyncio.create_task(client.post(f"{http.base_url}/generate", json=heavy)) for _ in wave]
                await asyncio.sleep(0.3)
                refused = [call.result() for call in calls if call.done() and not call.result().is_success]
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)
            return refused

    reply, *_ = asyncio.run(burst())
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
    wait_until(lambda: http.post("/generate", json=ORDER).is_success)


def test_metrics_count_requests_and_logs_hold_no_message(http, project):
    def counted():
        families = text_string_to_metric_families(http.get("/metrics").text)
        return {sample.name for family in families for sample in family.samples if sample.value > 0}

    wait_until(lambda: counted() >= {"ray_gtmn_responses_total", "ray_serve_num_http_requests_total"}, 60)
    (replica,) = descendants(http.process, "ray::ServeReplica")
    logs = [file for file in Path(replica.environ()["HOME"]).glob("session_latest/logs/**/*") if file.is_file()]
    assert logs and not any(b"anadu" in file.read_bytes() for file in (*logs, project / "log.txt"))


def test_under_load_a_broken_champion_is_passed_over_and_a_good_one_drops_no_request(http, project):
    done, statuses = threading.Event(), []

    def load():
        while not done.wait(0.1):
            statuses.append(http.post("/generate", json=ORDER).status_code)

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(load) for _ in range(2)]
        try:
            gtmn(project, "promote", 2)
            wait_until(
                lambda: "generator.safetensors is missing or has changed" in (project / "log.txt").read_text()
            )
            assert http.get("/model").json()["version"] == 1
            gtmn(project, "promote", 3)
            wait_until(lambda: http.get("/model").json()["version"] == 3)
            wait_until(lambda: len(descendants(http.process, "ray::ServeReplica")) == 1)
        finally:
            done.set()
    assert [client.result() for client in clients] == [None] * 2 and set(statuses) == {200}


def test_sigterm_stops_every_process_and_removes_the_temporary_folder(http):
    children = psutil.Process(http.process.pid).children(recursive=True)
    home = descendants(http.process, "ray::ServeReplica")[0].environ()["HOME"]
    http.process.terminate()
    http.process.wait(90)
    assert not psutil.wait_procs(children, 30)[1] and not Path(home).exists()
